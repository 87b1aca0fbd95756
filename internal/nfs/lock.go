package nfs

import (
	"errors"

	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/xdr"
)

func (c *compound) readLockType() (write, wait bool) {
	kind := c.r.Enum(nfs4.LockWriteWait)
	if kind == 0 {
		c.r.Fail(xdr.ErrValue)
	}
	return kind == nfs4.LockWrite || kind == nfs4.LockWriteWait, kind >= nfs4.LockReadWait
}

// readRange decodes an offset and a length, and reports whether they make a range.
func (c *compound) readRange(write bool) (state.Range, bool) {
	offset, length := c.r.Uint64(), c.r.Uint64()
	if length == nfs4.ToEnd {
		return state.Range{First: offset, Last: nfs4.ToEnd, Write: write}, true
	}
	return state.Range{First: offset, Last: offset + length - 1, Write: write}, length > 0 && offset+length > offset
}

func (c *compound) readLockOwner() string {
	c.r.Uint64() // the session says which client
	return c.r.String(nfs4.MaxOpaque)
}

// lockable checks what the three lock operations have in common.
func (c *compound) lockable(validRange bool) error {
	if _, err := c.regular(); err != nil {
		return err
	}
	if !validRange {
		return nfs4.ErrInval
	}
	return nil
}

// lock takes a byte-range lock (RFC 8881, section 18.10).
func (c *compound) lock() error {
	write, wait := c.readLockType()
	req := state.LockRequest{File: c.current.id, Wait: wait, Reclaim: c.r.Bool()}
	var valid bool
	req.Range, valid = c.readRange(write)
	if req.NewOwner = c.r.Bool(); req.NewOwner {
		_, req.StateID, _, req.Owner = c.r.Uint32(), c.readStateID(), c.r.Uint32(), c.readLockOwner()
	} else {
		req.StateID, _ = c.readStateID(), c.r.Uint32()
	}
	if err := c.lockable(valid); err != nil {
		return err
	}
	sid, err := c.state.Lock(c.client, req)
	if err != nil {
		return describeDenial(err)
	}
	c.writeStateID(sid)
	return nil
}

// lockTest looks for a lock that is in the way (section 18.11).
func (c *compound) lockTest() error {
	write, _ := c.readLockType()
	r, valid := c.readRange(write)
	owner := c.readLockOwner()
	if err := c.lockable(valid); err != nil {
		return err
	}
	return describeDenial(c.state.TestLock(c.client, c.current.id, owner, r))
}

// unlock frees a range (section 18.12).
func (c *compound) unlock() error {
	c.readLockType()
	_, sid := c.r.Uint32(), c.readStateID()
	r, valid := c.readRange(false)
	err := c.lockable(valid)
	if err == nil {
		sid, err = c.state.Unlock(c.client, c.current.id, sid, r)
	}
	c.writeStateID(sid)
	return err
}

func describeDenial(err error) error {
	denied, ok := errors.AsType[*state.DeniedError](err)
	if !ok {
		return err
	}
	length, kind := uint64(nfs4.ToEnd), uint32(nfs4.LockRead)
	if denied.Last != nfs4.ToEnd {
		length = denied.Last - denied.First + 1
	}
	if denied.Write {
		kind = nfs4.LockWrite
	}
	return &detailedError{nfs4.ErrDenied, func(w *xdr.Writer) {
		w.Uint64(denied.First)
		w.Uint64(length)
		w.Uint32(kind)
		w.Uint64(denied.ClientID)
		w.String(denied.Owner)
	}}
}
