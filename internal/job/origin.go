package job

import "github.com/terracefs/terrace/internal/tiers"

// Origin finds a file in an adopted source. Its fields are not strings, because JSON would spoil them.
type Origin struct {
	Path   []byte `json:"path"`
	Stamp  []byte `json:"stamp"`
	Handle []byte `json:"handle,omitempty"`
}

// OriginOf returns nil for an object that was not adopted.
func OriginOf(obj tiers.Object) *Origin {
	if obj.Origin.Stamp == "" {
		return nil
	}
	return &Origin{Path: []byte(obj.Origin.Path), Stamp: []byte(obj.Origin.Stamp), Handle: []byte(obj.Handle)}
}

// Object returns the object to read. The Origin may be nil.
func (o *Origin) Object(id uint64, in tiers.Extent) tiers.Object {
	obj := tiers.Object{ID: id, In: in}
	if o != nil {
		obj.Handle, obj.Origin = string(o.Handle), tiers.Origin{Path: string(o.Path), Stamp: string(o.Stamp)}
	}
	return obj
}
