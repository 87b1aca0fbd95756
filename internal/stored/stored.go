// Package stored finds the bytes of a copy on its volume, whether they are loose or in a pack.
package stored

import (
	"context"
	"sync"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/tiers"
)

// Object returns a copy as tiers.Stat, ReadAt, Sum and Copy take it.
func Object(c namespace.Copy) tiers.Object {
	return tiers.Object{ID: c.Object, Handle: c.Handle, In: tiers.Extent(c.Extent), Origin: tiers.Origin(c.Origin)}
}

// Survey looks at many copies, and asks about each pack only once. The zero value is ready.
type Survey struct {
	packs sync.Map // of func() (tiers.Info, error), by id
}

// Stat is tiers.Stat.
func (s *Survey) Stat(ctx context.Context, v tiers.Volume, obj tiers.Object) (tiers.Info, error) {
	if obj.In.Pack == 0 {
		return v.Stat(ctx, obj)
	}
	ask, _ := s.packs.LoadOrStore(obj.In.Pack, sync.OnceValues(func() (tiers.Info, error) {
		return v.Stat(ctx, tiers.Object{ID: obj.In.Pack})
	}))
	pack, err := ask.(func() (tiers.Info, error))()
	return tiers.Info{Object: obj, Size: obj.In.Held(pack.Size), Mtime: pack.Mtime}, err
}
