package tiers

import (
	"context"
	"io"

	"github.com/terracefs/terrace/internal/xdr"
)

// Fetch writes an object to w. It fails with ErrCorrupt, before the last bytes are written, unless the
// object has that size, and that checksum if one is known. Like Copy, it gives up when nothing moves.
func Fetch(ctx context.Context, w io.Writer, v Volume, obj Object, size int64, want Checksum) error {
	r := &checkedReader{volume: v, obj: obj, size: size, want: want}
	if err := r.open(ctx); err != nil {
		return err
	}
	defer r.close()
	buf := xdr.GetBuffer(int(min(size, cachedChunk)))
	defer xdr.PutBuffer(buf)
	for r.offset < size {
		n, err := r.Read(buf)
		if err == nil {
			err = r.watchdog.excuse(func() error {
				_, err := w.Write(buf[:n])
				return err
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Path returns where the object's bytes are on its volume, for someone who has to find them by hand.
func (o Object) Path() string {
	switch {
	case o.Origin.Stamp != "":
		return o.Origin.Path
	case o.packed():
		return objectPath(o.In.Pack)
	}
	return objectPath(o.ID)
}
