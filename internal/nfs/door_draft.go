package nfs

import (
	"context"

	"github.com/terracefs/terrace/internal/door"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/data"
	"github.com/terracefs/terrace/internal/nfs4"
)

// draft is a visitor's file with no name.
type draft struct {
	visitor *visitor
	root    namespace.ID
	*data.Draft
}

func (v *visitor) Draft(ctx context.Context, share namespace.ShareID, path string, size int64) (door.Draft, error) {
	d := &draft{visitor: v, root: share.Root()}
	err := v.do(ctx, nfs4.OpOpen, d.root, func(c *compound) error {
		_, err := c.mutable()
		d.Draft = c.data.Draft(c.actor(), share, path, size)
		return err
	})
	if err != nil {
		return nil, err
	}
	return d, nil
}

func (d *draft) WriteAt(ctx context.Context, p []byte, offset int64) error {
	return d.visitor.do(ctx, nfs4.OpWrite, d.root, func(*compound) error {
		if err := checkRange(p, offset); err != nil {
			return err
		}
		return d.Draft.WriteAt(p, offset)
	})
}

func (d *draft) ReadAt(ctx context.Context, p []byte, offset int64) (n int, err error) {
	err = d.visitor.do(ctx, nfs4.OpRead, d.root, func(*compound) (err error) {
		n, err = d.Draft.ReadAt(p, int64(min(uint64(offset), maxFileSize)))
		return err
	})
	return n, err
}

func (d *draft) Publish(ctx context.Context, at namespace.Place, attrs namespace.Changes, finish door.Finish) (ino *namespace.Inode, err error) {
	err = d.visitor.do(ctx, nfs4.OpRename, at.Dir, func(c *compound) error {
		if err := c.mayName(at.Name); err != nil {
			return err
		}
		if err := d.Sync(); err != nil { // first, since others wait to open the old file once its name is cleared
			return err
		}
		replaced, done, err := c.clearName(at)
		if err != nil {
			return err
		}
		defer done()
		ino, err = d.Draft.Publish(at, attrs, func(tx *namespace.Tx, fresh, old *namespace.Inode) error {
			switch {
			case old != nil && old.ID != replaced:
				return errReplaced
			case finish == nil:
				return nil
			}
			return own(finish(tx, fresh, old))
		})
		return err
	})
	return ino, err
}
