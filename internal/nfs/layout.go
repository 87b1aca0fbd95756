package nfs

import (
	"cmp"
	"errors"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

// layoutGet sends a client to a file's copies, for the whole file (RFC 8881, section 18.43).
func (c *compound) layoutGet() error {
	c.r.Bool() // whether to signal when one is available
	kind, mode := c.r.Uint32(), nfs4.IOMode(c.r.Uint32())
	offset, length, minLength := c.r.Uint64(), c.r.Uint64(), c.r.Uint64()
	sid, maxCount := c.readStateID(), int(c.r.Uint32())
	write := mode == nfs4.IOReadWrite
	ino, err := c.inode()
	switch {
	case err != nil:
		return err
	case ino.Type != namespace.Regular:
		return nfs4.ErrWrongType
	case kind != nfs4.LayoutFlexFiles:
		return nfs4.ErrUnknownLayoutType
	case mode != nfs4.IORead && !write:
		return nfs4.ErrBadIOMode
	case length < minLength || length != nfs4.ToEnd && offset+length < offset:
		return nfs4.ErrInval
	}
	if err = c.state.CheckLayoutGet(c.client, ino.ID, sid, write); err == nil {
		// If the grant has recalled the client's own layout, that cannot come back until this is answered.
		if err = c.grantLayout(ino, sid, write, maxCount); later.Is(err) {
			err = cmp.Or(c.state.CheckLayoutGet(c.client, ino.ID, sid, write), err)
		}
	}
	// Along with an OPEN a layout is only a wish, and the open must not wait for it.
	if c.opened && later.Is(err) {
		return &detailedError{nfs4.ErrLayoutTryLater, func(w *xdr.Writer) { w.Bool(false) }}
	}
	return err
}

func (c *compound) grantLayout(ino *namespace.Inode, sid nfs4.StateID, write bool, maxCount int) error {
	register := func(copies []namespace.Copy) error {
		var body xdr.Writer
		defer body.Release()
		c.writeFlexLayout(&body, copies, write)
		const framing = 56
		if body.Len()+framing > maxCount {
			return nfs4.ErrTooSmall
		}
		if err := c.fits(body.Len() + framing); err != nil {
			return err
		}
		granted, err := c.state.GrantLayout(c.request, ino.ID, sid, write, copies)
		if err != nil {
			return err
		}
		mode := nfs4.IORead
		if write {
			mode = nfs4.IOReadWrite
		}
		c.w.Bool(granted.ReturnOnClose)
		granted.StateID.Write(c.w) // a CLOSE may follow, so the open's stays the current one
		c.w.Uint32(1)
		c.w.Uint64(0)
		c.w.Uint64(nfs4.ToEnd)
		c.w.Uint32(uint32(mode))
		c.w.Uint32(nfs4.LayoutFlexFiles)
		c.w.Opaque(body.Bytes())
		return nil
	}
	if !write {
		c.used(ino.ID)
		return c.data.GrantRead(c.actor(), ino.ID, register)
	}
	if _, err := c.mutable(); err != nil {
		return err
	}
	return c.data.GrantWrite(c.actor(), ino.ID, c.opened, register)
}

// layoutCommit is told that a client has written through its layout (section 18.42).
func (c *compound) layoutCommit() error {
	c.r.Fixed(16) // the range
	reclaim, sid := c.r.Bool(), c.readStateID()
	var end uint64
	if c.r.Bool() {
		end = c.r.Uint64() + 1
	}
	if c.r.Bool() { // the mtime: the volume knows better
		nfs4.ReadTime(c.r)
	}
	kind, _ := c.r.Uint32(), c.r.Opaque(rpc.MaxRecord)
	before, err := c.regular()
	if err == nil && kind != nfs4.LayoutFlexFiles {
		err = nfs4.ErrUnknownLayoutType
	}
	if err == nil {
		err = c.mayCommitLayout(before, sid, reclaim)
	}
	if err != nil {
		return err
	}
	after, err := c.committed(before.ID)
	c.knowsSize = after != nil && end > 0 && end == uint64(after.Size) && !c.data.LagsBehindOthers(after, c.client)
	grew := after != nil && after.Size != before.Size
	if c.w.Bool(grew); grew {
		c.w.Uint64(uint64(after.Size))
	}
	return err
}

// committed records a client's writes. Under a delegation nobody else has read between two of them,
// so the object's word is enough. A late LAYOUTCOMMIT then does not change the file under a reader.
func (c *compound) committed(id namespace.ID) (*namespace.Inode, error) {
	if _, unseen := c.state.UnseenWriter(id); unseen {
		if ino, err := c.data.Refresh(id); err == nil {
			return ino, nil
		}
	}
	return c.data.Committed(id)
}

func (c *compound) mayCommitLayout(ino *namespace.Inode, sid nfs4.StateID, reclaim bool) error {
	if reclaim {
		return errors.Join(c.state.Admit(c.client, true), c.mayUse(ino, nfs4.ShareWrite))
	}
	write, err := c.state.CheckLayout(c.client, ino.ID, sid)
	switch {
	case err != nil && c.state.InGrace():
		return nfs4.ErrGrace
	case err != nil, !write:
		// Linux takes this calmly. The size is learnt from the volume in any case.
		return nfs4.ErrBadLayout
	}
	return nil
}

// layoutReturn takes layouts back, with what the client has to report of them (section 18.44).
func (c *compound) layoutReturn() error {
	reclaim, kind, mode := c.r.Bool(), c.r.Uint32(), nfs4.IOMode(c.r.Enum(uint32(nfs4.IOAny)))
	scope := c.r.Enum(nfs4.LayoutsAll)
	var sid nfs4.StateID
	var whole bool
	var faults []deviceError
	var body *xdr.Reader
	if scope == nfs4.LayoutsOfFile {
		whole = c.r.Uint64() == 0
		whole = c.r.Uint64() == nfs4.ToEnd && whole
		sid, body = c.readStateID(), xdr.NewReader(c.r.Opaque(rpc.MaxRecord))
		faults = readReturnErrors(body)
	}
	id, err := c.file()
	if scope == nfs4.LayoutsAll {
		id, err = 0, c.decoded()
	}
	var remaining *nfs4.StateID
	switch {
	case err != nil:
	case kind != nfs4.LayoutFlexFiles:
		err = nfs4.ErrUnknownLayoutType
	case mode == 0 || scope == 0:
		err = nfs4.ErrInval
	case scope != nfs4.LayoutsOfFile:
		c.state.ReturnLayouts(c.client, id.Share(), mode)
	case reclaim || sid == nfs4.AnonymousStateID: // a layout from before the restart (RFC 9737)
		err = c.state.Admit(c.client, true)
	default:
		c.countIO(id, sid, readReturnProgress(body)...)
		if remaining, err = c.state.ReturnLayout(c.client, id, sid, mode, whole); err == nil {
			c.report(id, faults, true)
		}
	}
	if c.w.Bool(remaining != nil); remaining != nil {
		remaining.Write(c.w)
	}
	return err
}

// layoutError hears of errors on a layout that the client keeps (RFC 7862, section 15.6).
func (c *compound) layoutError() error {
	c.r.Fixed(16) // the range
	sid, faults := c.readStateID(), readDeviceErrors(c.r)
	id, err := c.file()
	if err == nil {
		_, err = c.state.CheckLayout(c.client, id, sid)
	}
	if err == nil && len(faults) > 0 {
		c.report(id, faults, false)
	}
	return err
}

// layoutStats hears how much a layout has been used (RFC 7862, section 15.7).
func (c *compound) layoutStats() error {
	c.r.Fixed(16) // the range
	sid, totals := c.readStateID(), readProgress(c.r)
	c.r.Uint32() // the layout type
	c.r.Opaque(rpc.MaxRecord)
	id, err := c.file()
	if err == nil {
		_, err = c.state.CheckLayout(c.client, id, sid)
	}
	if err == nil {
		c.used(id)
		c.countIO(id, sid, totals)
	}
	return err
}
