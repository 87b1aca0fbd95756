package tiers

import (
	"context"
	"io"
)

// Extent is the place of a member in a pack.
type Extent struct {
	Pack   uint64 `json:"pack"`
	Offset int64  `json:"offset"`
	Length int64  `json:"length"`
}

func (o Object) packed() bool { return o.In.Pack != 0 }

// within cuts a range of the member down to what it has, and returns that as a range of the pack.
func (e Extent) within(offset, length int64) (int64, int64) {
	offset = min(offset, e.Length)
	return e.Offset + offset, min(length, e.Length-offset)
}

// Held returns how many of the member's bytes a pack of some size holds.
func (e Extent) Held(packSize int64) int64 { return min(max(packSize-e.Offset, 0), e.Length) }

// Stat is Volume.Stat for an object that may be a member of a pack.
func Stat(ctx context.Context, v Volume, obj Object) (Info, error) {
	if !obj.packed() {
		return v.Stat(ctx, obj)
	}
	pack, err := v.Stat(ctx, Object{ID: obj.In.Pack})
	return Info{Object: obj, Size: obj.In.Held(pack.Size), Mtime: pack.Mtime}, err
}

// ReadAt is Volume.ReadAt for an object that may be a member of a pack.
func ReadAt(ctx context.Context, v Volume, obj Object, p []byte, offset int64) (int, error) {
	if !obj.packed() || offset < 0 {
		return v.ReadAt(ctx, obj, p, offset)
	}
	offset, length := obj.In.within(offset, int64(len(p)))
	if f, ok := v.(*folder); ok && f.readPack(ctx, obj.In.Pack, p[:length], offset) {
		return int(length), nil
	}
	return v.ReadAt(ctx, Object{ID: obj.In.Pack}, p[:length], offset)
}

func get(ctx context.Context, v Volume, obj Object, offset, length int64) (io.ReadCloser, error) {
	if !obj.packed() {
		return v.Get(ctx, obj, offset, length)
	}
	offset, length = obj.In.within(offset, length)
	return v.Get(ctx, Object{ID: obj.In.Pack}, offset, length)
}
