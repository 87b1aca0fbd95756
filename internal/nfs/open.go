package nfs

import (
	"errors"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/nfs4"
)

// openArgs are the arguments of OPEN.
type openArgs struct {
	access, deny nfs4.Share
	want         uint32 // of delegations
	times        bool   // the client would keep the file's times
	xor          bool   // a delegation would do in place of the open
	owner        string

	create   bool
	how      uint32
	attrs    newAttrs
	verifier uint64

	claim      uint32
	name       string
	delegation nfs4.StateID    // under which the file is already open at the client
	reclaimed  nfs4.Delegation // that it held before the restart
}

func (c *compound) readOpenArgs() (a openArgs) {
	c.r.Uint32() // sessions have replaced the owner's sequence number
	access := c.r.Uint32()
	a.access, a.want, a.deny = nfs4.Share(access&0xff), access&nfs4.WantMask, nfs4.Share(c.r.Uint32())
	a.times = c.minor > 1 && access&nfs4.WantTimes != 0
	a.xor = c.minor > 1 && access&nfs4.WantOpenXorDelegation != 0
	c.r.Uint64() // and its client id
	a.owner = c.r.String(nfs4.MaxOpaque)
	if a.create = c.r.Bool(); a.create {
		a.how = c.r.Enum(nfs4.CreateExclusive41)
		if a.exclusive() {
			a.verifier = max(c.r.Uint64(), 1) // zero is stored as none
		}
		if a.how != nfs4.CreateExclusive {
			a.attrs = c.readNewAttrs()
		}
	}
	switch a.claim = c.r.Enum(nfs4.ClaimDelegPrevFH); a.claim {
	case nfs4.ClaimNull, nfs4.ClaimDelegatePrev:
		a.name = c.readName()
	case nfs4.ClaimPrevious:
		a.reclaimed = nfs4.Delegation(c.r.Enum(uint32(nfs4.DelegateWriteTimes)))
	case nfs4.ClaimDelegateCur:
		a.delegation, a.name = c.readStateID(), c.readName()
	case nfs4.ClaimDelegCurFH:
		a.delegation = c.readStateID()
	}
	return a
}

func (a *openArgs) exclusive() bool { return a.how >= nfs4.CreateExclusive }
func (a *openArgs) reclaim() bool   { return a.claim == nfs4.ClaimPrevious }
func (a *openArgs) writes() bool    { return a.access&nfs4.ShareWrite != 0 }

func (a *openArgs) delegated() bool {
	return a.claim == nfs4.ClaimDelegateCur || a.claim == nfs4.ClaimDelegCurFH
}

func (a *openArgs) check() error {
	switch {
	case a.access == 0 || a.access > nfs4.ShareBoth || a.deny > nfs4.ShareBoth || a.want > nfs4.WantCancel,
		a.create && a.claim != nfs4.ClaimNull:
		return nfs4.ErrInval
	case a.claim == nfs4.ClaimDelegatePrev || a.claim == nfs4.ClaimDelegPrevFH:
		return nfs4.ErrNotSupp
	}
	return a.attrs.err
}

// opening is the file that an OPEN has found or made.
type opening struct {
	ino     *namespace.Inode
	created bool
	written bool // and sealed, with the bytes of the WRITE that follows
	change  namespace.FolderChange
	set     nfs4.Bitmap
	size    *int64 // that it has yet to be given
}

// open opens, and perhaps creates, a regular file (RFC 8881, section 18.16).
func (c *compound) open() error {
	a := c.readOpenArgs()
	_, err := c.file()
	if err == nil {
		err = a.check()
	}
	if err == nil && a.writes() {
		_, err = c.mutable()
	}
	if err == nil && !a.delegated() {
		err = c.state.Admit(c.client, a.reclaim())
	}
	if err != nil {
		return err
	}
	if c.current.word != 0 || c.namesStatus(a.name) {
		return c.openStatus(&a)
	}
	o, err := c.findOpening(&a)
	if err == nil && !o.created {
		err = c.permitOpen(&a, o.ino)
	}
	if err != nil {
		return err
	}
	if o.written { // only its CLOSE is to come, which has nothing to recall or to seal
		a.access = 0
	}
	sid, undo, err := c.state.Open(c.client, state.OpenRequest{
		File: o.ino.ID, Owner: a.owner, Access: a.access, Deny: a.deny, Reclaim: a.reclaim(), Delegated: a.delegated(),
	})
	if err != nil {
		return err
	}
	if err := c.prepareOpening(&a, &o); err != nil {
		if undo(); errors.Is(err, namespace.ErrStale) && a.claim == nfs4.ClaimNull && !o.created {
			return errReplaced
		}
		return err
	}

	if a.access&nfs4.ShareRead != 0 && !o.created {
		c.used(o.ino.ID)
	}
	c.current, c.written = cursor{id: o.ino.ID}, o.written
	d := c.delegate(&a, &o, sid)
	c.writeOpened(sid, &o, d)
	c.writeDelegation(&a, d)
	return nil
}

// writeOpened encodes the results of OPEN that come before the delegation.
func (c *compound) writeOpened(sid nfs4.StateID, o *opening, d state.Offer) {
	const locksArePOSIX, mayNotifyLock = 0x04, 0x20
	flags := uint32(locksArePOSIX | mayNotifyLock)
	c.opened = true
	if d.Alone { // the LAYOUTGET that follows names the current stateid
		flags, c.current.stateID = flags|nfs4.OpenNoStateID, d.StateID
		nfs4.AnonymousStateID.Write(c.w)
	} else {
		c.writeStateID(sid)
	}
	c.writeChange(o.change)
	c.w.Uint32(flags)
	o.set.Write(c.w)
}

func (c *compound) findOpening(a *openArgs) (o opening, err error) {
	if c.made != nil { // by an earlier run of this operation
		return *c.made, nil
	}
	if a.claim != nfs4.ClaimNull && a.claim != nfs4.ClaimDelegateCur {
		o.ino, err = c.inode()
		return o, err
	}
	dir, err := c.inode()
	switch {
	case err != nil:
		return o, err
	case dir.ID == pseudoRoot && a.create:
		return o, nfs4.ErrROFS
	case dir.ID == pseudoRoot:
		if err := c.orAbsent(c.lookupShare(a.name)); err != nil {
			return o, err
		}
		return o, nfs4.ErrIsDir
	}
	o.change = namespace.FolderChange{Before: dir.Change(), After: dir.Change()}
	o.ino, err = c.find(dir.ID, a.name)
	switch {
	case !a.create:
	case errors.Is(err, namespace.ErrNotFound):
		return c.createOpening(a)
	case err != nil:
	case a.exclusive() && o.ino.Verifier == a.verifier && o.ino.UID == c.cred().UID:
		o.created, o.set = true, a.attrs.set // by this very request, before a restart
	case a.how != nfs4.CreateUnchecked:
		err = nfs4.ErrExist
	case a.attrs.size != nil && *a.attrs.size == 0:
		if o.size, o.set = a.attrs.size, nfs4.NewBitmap(nfs4.AttrSize); !a.writes() {
			err = nfs4.ErrInval
		}
	}
	return o, err
}

func (c *compound) createOpening(a *openArgs) (o opening, err error) {
	dir, err := c.mutable()
	if err != nil {
		return o, err
	}
	if whole, done := c.createWhole(a, dir); done {
		c.made = &whole
		return whole, nil
	}
	spec := namespace.NewFile{Type: namespace.Regular, Changes: a.attrs.Changes, Verifier: a.verifier}
	o.ino, o.change, err = c.data.Create(c.actor(), namespace.Place{Dir: dir, Name: a.name}, spec, a.writes())
	if errors.Is(err, namespace.ErrExists) {
		return o, errReplaced
	}
	if o.created, o.set = true, a.attrs.set; a.attrs.size != nil && *a.attrs.size > 0 {
		o.size = a.attrs.size
	}
	if err == nil {
		c.made = &o
	}
	return o, err
}

func (c *compound) permitOpen(a *openArgs, ino *namespace.Inode) error {
	if err := requireRegular(ino); err != nil {
		return err
	}
	if a.delegated() {
		opener, err := c.state.CheckDelegation(c.client, ino.ID, a.delegation)
		if err != nil || opener.UID == c.cred().UID && a.access&^opener.Access == 0 {
			return err
		}
	}
	// The file is open at the client already, and its mode may have changed since.
	if a.delegated() || a.reclaim() {
		return c.mayUse(ino, a.access)
	}
	if !a.writes() && c.data.Lost(ino) {
		return nfs4.ErrIO
	}
	return c.mayOpen(ino, a.access)
}

// prepareOpening truncates the file, or learns of writes that its opener must see.
func (c *compound) prepareOpening(a *openArgs, o *opening) (err error) {
	switch {
	case o.size != nil:
		err = c.data.Truncate(c.actor(), o.ino.ID, *o.size)
	case !a.reclaim() && !a.delegated() && c.data.Lags(o.ino):
		_, err = c.data.Refresh(o.ino.ID)
	}
	if err == nil && !o.created { // it may have been removed, or opened, before the open was on record
		o.ino, err = c.ns.Inode(o.ino.ID)
	}
	return err
}

// openDowngrade narrows an open (section 18.18).
func (c *compound) openDowngrade() error {
	sid, _, access, deny := c.readStateID(), c.r.Uint32(), nfs4.Share(c.r.Uint32()&0xff), nfs4.Share(c.r.Uint32())
	id, err := c.file()
	if err == nil {
		sid, err = c.state.Downgrade(c.client, id, sid, access, deny)
	}
	c.writeStateID(sid)
	return err
}

// close ends an open (section 18.2).
func (c *compound) close() error {
	_, sid := c.r.Uint32(), c.readStateID()
	id, err := c.file()
	if err != nil {
		return err
	}
	c.writeStateID(nfs4.InvalidStateID)
	return c.state.Close(c.client, id, sid)
}
