package nfs

import (
	"math"
	"strconv"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

// newAttrs is a fattr4 that a client wants set.
type newAttrs struct {
	namespace.Changes
	size *int64
	set  nfs4.Bitmap
	// err is a fault in the values. It is reported after any fault in the operation around them.
	err error
}

func (c *compound) readNewAttrs() newAttrs { return c.readAttrsAmong(settableAttrs) }

func (c *compound) readAttrsAmong(allowed nfs4.Bitmap) newAttrs {
	a := newAttrs{set: nfs4.ReadBitmap(c.r)}
	r := xdr.NewReader(c.r.Opaque(rpc.MaxRecord))
	switch {
	case !a.set.Without(c.supported(c.minor)).Empty():
		a.err = nfs4.ErrAttrNotSupp
	case !a.set.Without(allowed).Empty():
		a.err = nfs4.ErrInval
	default:
		for attr := range a.set.All() {
			a.read(r, attr)
		}
		if r.Err() != nil || r.Len() > 0 {
			a.err = nfs4.ErrBadXDR
		}
	}
	return a
}

func (a *newAttrs) read(r *xdr.Reader, attr nfs4.Attr) {
	switch attr {
	case nfs4.AttrSize:
		size := r.Uint64()
		if a.size = new(int64(size)); size > maxFileSize {
			a.err = nfs4.ErrFBig
		}
	case nfs4.AttrMode:
		a.Mode = new(r.Uint32())
	case nfs4.AttrOwner:
		a.UID = a.readID(r)
	case nfs4.AttrOwnerGroup:
		a.GID = a.readID(r)
	case nfs4.AttrTimeAccessSet:
		a.Atime = a.readNewTime(r)
	case nfs4.AttrTimeModifySet:
		a.Mtime = a.readNewTime(r)
	case nfs4.AttrTimeDelegAccess:
		a.Atime = a.readTime(r)
	case nfs4.AttrTimeDelegModify:
		a.Mtime = a.readTime(r)
	}
}

// readID takes only decimal owners. Linux sends those unless told to map names.
func (a *newAttrs) readID(r *xdr.Reader) *uint32 {
	id, err := strconv.ParseUint(r.String(nfs4.MaxOpaque), 10, 32)
	if err != nil || id == math.MaxUint32 {
		a.err = nfs4.ErrBadOwner
	}
	return new(uint32(id))
}

func (a *newAttrs) readNewTime(r *xdr.Reader) *namespace.NewTime {
	if clients := r.Bool(); !clients {
		return &namespace.NewTime{Now: true}
	}
	return a.readTime(r)
}

func (a *newAttrs) readTime(r *xdr.Reader) *namespace.NewTime {
	t, ok := nfs4.ReadTime(r)
	if !ok {
		a.err = nfs4.ErrInval
	}
	return &namespace.NewTime{At: t}
}

// setAttr changes a file's attributes (RFC 8881, section 18.30).
func (c *compound) setAttr() error {
	sid, attrs := c.readStateID(), c.readAttrsAmong(settableAttrs.Or(delegatedAttrs))
	id, err := c.mutable()
	if err != nil {
		return err
	}
	ino, err := c.ns.Inode(id)
	if err == nil {
		err = attrs.err
	}
	if err == nil && !attrs.set.And(delegatedAttrs).Empty() {
		return c.setDelegatedTimes(ino, sid, &attrs)
	}
	if err == nil {
		err = c.applyAttrs(ino, sid, &attrs)
	}
	attrs.set.Write(c.w)
	return err
}

func (c *compound) applyAttrs(ino *namespace.Inode, sid nfs4.StateID, attrs *newAttrs) error {
	if err := c.permitSetAttr(ino, sid, attrs); err != nil {
		return err
	}
	done, err := c.beginChange(ino)
	if err != nil {
		return err
	}
	defer done()
	if attrs.size != nil {
		defer c.data.Idle(ino.ID) // no CLOSE may follow
		if err := c.data.Truncate(c.actor(), ino.ID, *attrs.size); err != nil {
			return err
		}
	}
	if attrs.Changes == (namespace.Changes{}) {
		return nil
	}
	return c.data.SetAttr(c.cred(), ino.ID, attrs.Changes)
}

func (c *compound) permitSetAttr(ino *namespace.Inode, sid nfs4.StateID, attrs *newAttrs) error {
	if attrs.size != nil {
		if ino.Type == namespace.Symlink {
			return nfs4.ErrInval
		}
		if err := requireRegular(ino); err != nil {
			return err
		}
		if err := c.checkIO(ino, sid, nfs4.ShareWrite); err != nil {
			return err
		}
		if attrs.Mtime != nil && attrs.Mtime.Now { // the truncation does that, with no more right than to write
			attrs.Mtime = nil
		}
	}
	return attrs.Permit(c.cred(), ino)
}

// beginChange recalls other clients' delegations on a file, and keeps new ones off until done.
func (c *compound) beginChange(ino *namespace.Inode) (done func(), err error) {
	if ino.Type != namespace.Regular {
		return func() {}, nil
	}
	return c.state.BeginChange(c.client, ino.ID)
}

// beginChangeOf is beginChange for a file that has not been read yet.
func (c *compound) beginChangeOf(id namespace.ID) (done func(), err error) {
	ino, err := c.ns.Inode(id)
	if err != nil {
		return nil, err
	}
	return c.beginChange(ino)
}
