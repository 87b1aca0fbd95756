package stored

import (
	"context"
	"slices"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/tiers"
)

// Source is what an adopted volume can do with its files.
type Source interface {
	// MayDelete says why files could not be deleted from the source, if that is plain beforehand.
	MayDelete(ctx context.Context) error
	// Delete removes a file under all its names, if the source is taken over and the file is unchanged.
	Delete(ctx context.Context, file tiers.Origin) error
}

// Export is an adopted volume that layouts can name.
type Export interface {
	Endpoint() tiers.Endpoint
	// Expose returns the handle of a file that anyone may read there, and "" for any other.
	Expose(ctx context.Context, obj tiers.Object) (handle string, err error)
}

// Remove deletes what is on the deletion queue from its volume.
func Remove(ctx context.Context, v tiers.Volume, g namespace.Garbage) error {
	if s, ok := v.(Source); ok && g.Origin.Stamp != "" {
		return s.Delete(ctx, tiers.Origin(g.Origin))
	}
	return v.Remove(ctx, g.Object)
}

// Hollow reports whether a file is empty, and has a copy only to say where it lies in a source.
func Hollow(ino *namespace.Inode) bool {
	return ino.Size == 0 && len(ino.Copies) > 0 && !slices.ContainsFunc(ino.Copies, func(c namespace.Copy) bool { return !c.Adopted() })
}
