package nfs

import (
	"bytes"
	"context"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

// holderWait is how long a stat waits for the holder of a write delegation.
const holderWait = 2 * time.Second

// getAttr returns a file's attributes (RFC 8881, section 18.7).
func (c *compound) getAttr() error {
	s, attrs, err := c.currentSubject(nfs4.ReadBitmap(c.r))
	if err != nil {
		return err
	}
	// Linux goes on writing during LAYOUTCOMMIT and SETXATTR, yet takes the size that follows them for newer than
	// its writes. With the change attribute alone, it takes its own size for confirmed.
	switch {
	case c.previous == nfs4.OpLayoutCommit && c.knowsSize:
		attrs = attrs.Without(nfs4.NewBitmap(nfs4.AttrSize))
	case c.previous == nfs4.OpLayoutCommit,
		// Beside another writer it needs the size more: SETXATTR makes it ignore a GETATTR that is under way.
		c.previous == nfs4.OpSetXattr && c.data.Lags(s.Inode) && !c.data.LagsBehindOthers(s.Inode, c.client):
		attrs = attrs.Without(contentAttrs)
	default:
		if s.Inode, attrs, err = c.upToDate(s.Inode, attrs); err != nil {
			return err
		}
	}
	s.write(c.w, attrs)
	return nil
}

// currentSubject is subjectFor, with the current file's record.
func (c *compound) currentSubject(want nfs4.Bitmap) (*subject, nfs4.Bitmap, error) {
	if c.current.absent != nil && c.decoded() == nil {
		return c.absentSubject(c.current.absent, want)
	}
	ino, err := c.inode()
	if err != nil {
		return nil, want, err
	}
	s, attrs, err := c.subjectFor(want)
	if err == nil {
		s.Inode = ino
	}
	return s, attrs, err
}

// upToDate adds to a file's record the writes that the server has not seen, and returns the attributes
// that may be reported. The client's own writes count too: Linux adopts a smaller size even while it
// owes a LAYOUTCOMMIT, and appends there.
func (c *compound) upToDate(ino *namespace.Inode, attrs nfs4.Bitmap) (*namespace.Inode, nfs4.Bitmap, error) {
	if ino.Type != namespace.Regular || attrs.And(contentAttrs).Empty() && (!c.opts.DelegateTimes || !attrs.Has(nfs4.AttrTimeAccess)) {
		return ino, attrs, nil
	}
	if c.data.Lags(ino) {
		switch fresh, err := c.data.Refresh(ino.ID); {
		case err == nil:
			ino = fresh
		case !c.state.HasOpen(c.client, ino.ID): // so it only looks, and its OPEN would wait
			if !later.Is(err) {
				c.opts.Log.Warn("reporting a size that may be out of date", "file", ino.ID, "error", err)
			}
		case c.previous != nfs4.OpPutFH || c.index < c.count-1: // a CLOSE or the like must not wait
			attrs = attrs.Without(contentAttrs)
		case later.Is(err):
			// Given no size, it would append at its old one. It would also ignore a reply that was held back here, and overtaken.
			return nil, attrs, nfs4.ErrDelay
		default:
			return nil, attrs, err
		}
	}
	ino, err := c.withHoldersCache(ino)
	return ino, attrs, err
}

// withHoldersCache adds what only the holder of a write delegation knows. That sets the size and the
// times for good when it arrives.
func (c *compound) withHoldersCache(ino *namespace.Inode) (*namespace.Inode, error) {
	ctx, cancel := context.WithTimeout(c.ctx, holderWait)
	defer cancel()
	cached, err := c.state.AskHolder(ctx, c.client, ino.ID)
	if cached == nil {
		return ino, err
	}
	if cached.Changed || cached.Size > uint64(ino.Size) {
		ino, err = c.ns.Change(ino.ID, func(tx *namespace.Tx, ino *namespace.Inode) error {
			ino.Touch(tx.Now)
			return nil
		})
		if err != nil {
			return nil, err
		}
		ino.Size, ino.Mtime = int64(min(cached.Size, maxFileSize)), ino.Ctime
	}
	if cached.HasTimes {
		ino.Atime, ino.Mtime = clampTime(cached.Atime, ino.Atime), clampTime(cached.Mtime, ino.Mtime)
	}
	return ino, nil
}

// verify goes on only if some attributes have the given values (section 18.31).
func (c *compound) verify() error {
	same, err := c.sameAttrs()
	if err == nil && !same {
		return nfs4.ErrNotSame
	}
	return err
}

// nverify goes on only if they do not (section 18.15).
func (c *compound) nverify() error {
	same, err := c.sameAttrs()
	if err == nil && same {
		return nfs4.ErrSame
	}
	return err
}

func (c *compound) sameAttrs() (bool, error) {
	want, values := nfs4.ReadBitmap(c.r), c.r.Opaque(rpc.MaxRecord)
	s, attrs, err := c.currentSubject(want)
	switch {
	case err != nil:
		return false, err
	case attrs != want && c.current.absent != nil:
		return false, nfs4.ErrMoved
	case attrs != want:
		return false, nfs4.ErrAttrNotSupp
	case want.Has(nfs4.AttrRdAttrError):
		return false, nfs4.ErrInval
	}
	if s.Inode, attrs, err = c.upToDate(s.Inode, attrs); err != nil {
		return false, err
	}
	var ours xdr.Writer
	defer ours.Release()
	s.writeValues(&ours, attrs)
	return bytes.Equal(ours.Bytes(), values), nil
}

// readLink returns a symlink's target (section 18.24).
func (c *compound) readLink() error {
	ino, err := c.inode()
	if err != nil {
		return err
	}
	if ino.Type != namespace.Symlink {
		return nfs4.ErrWrongType
	}
	c.w.String(ino.Target)
	return nil
}
