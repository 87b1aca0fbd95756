package nfs4client

import (
	"errors"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/xdr"
)

// OpenArgs are the arguments of OPEN.
type OpenArgs struct {
	Owner        string
	Access, Deny nfs4.Share
	Want         uint32 // such as nfs4.WantNone

	Create   bool
	How      uint32 // such as nfs4.CreateGuarded
	Attrs    NewAttrs
	Verifier uint64

	Claim      uint32 // such as nfs4.ClaimFH
	Name       string
	Delegation nfs4.StateID    // under which the file is open
	Reclaimed  nfs4.Delegation // that was held before a restart
}

func (a OpenArgs) write(w *xdr.Writer) {
	words(w, 0, uint32(a.Access)|a.Want, uint32(a.Deny), 0, 0)
	w.String(a.Owner)
	if w.Bool(a.Create); a.Create {
		if w.Uint32(a.How); a.How >= nfs4.CreateExclusive {
			w.Uint64(a.Verifier)
		}
		if a.How != nfs4.CreateExclusive {
			a.Attrs.Write(w)
		}
	}
	switch w.Uint32(a.Claim); a.Claim {
	case nfs4.ClaimNull, nfs4.ClaimDelegatePrev:
		w.String(a.Name)
	case nfs4.ClaimPrevious:
		w.Uint32(uint32(a.Reclaimed))
	case nfs4.ClaimDelegateCur:
		a.Delegation.Write(w)
		w.String(a.Name)
	case nfs4.ClaimDelegCurFH:
		a.Delegation.Write(w)
	}
}

// Opened is the result of OPEN.
type Opened struct {
	StateID nfs4.StateID
	Change  ChangeInfo
	Flags   uint32
	Set     nfs4.Bitmap

	Delegation   nfs4.Delegation
	DelegationID nfs4.StateID
	WhyNone      uint32 // with nfs4.DelegateNoneExt
}

func readOpened(r *xdr.Reader) Opened {
	const contention, resource = 1, 2
	o := Opened{StateID: nfs4.ReadStateID(r), Change: readChange(r), Flags: r.Uint32(), Set: nfs4.ReadBitmap(r)}
	switch o.Delegation = nfs4.Delegation(r.Enum(uint32(nfs4.DelegateWriteTimes))); o.Delegation {
	case nfs4.DelegateRead, nfs4.DelegateWrite, nfs4.DelegateReadTimes, nfs4.DelegateWriteTimes:
		o.DelegationID = nfs4.ReadStateID(r)
		if r.Bool(); o.Delegation == nfs4.DelegateWrite || o.Delegation == nfs4.DelegateWriteTimes {
			r.Fixed(12) // the space limit
		}
		r.Fixed(12) // an ACE
		r.Opaque(nfs4.MaxOpaque)
	case nfs4.DelegateNoneExt:
		if o.WhyNone = r.Uint32(); o.WhyNone == contention || o.WhyNone == resource {
			r.Bool()
		}
	}
	return o
}

// Open opens a file, and moves to it.
func (c *Compound) Open(a OpenArgs) *Opened { return typed(c, nfs4.OpOpen, a.write, readOpened) }

// OpenDowngrade narrows an open.
func (c *Compound) OpenDowngrade(sid nfs4.StateID, access, deny nfs4.Share) *nfs4.StateID {
	return typed(c, nfs4.OpOpenDowngrade, func(w *xdr.Writer) {
		sid.Write(w)
		words(w, 0, uint32(access), uint32(deny))
	}, nfs4.ReadStateID)
}

// Close ends an open.
func (c *Compound) Close(sid nfs4.StateID) *Compound {
	return c.Raw(nfs4.OpClose, func(w *xdr.Writer) {
		w.Uint32(0)
		sid.Write(w)
	}, func(r *xdr.Reader) { nfs4.ReadStateID(r) })
}

// DelegReturn gives a delegation back.
func (c *Compound) DelegReturn(sid nfs4.StateID) *Compound {
	return c.Raw(nfs4.OpDelegReturn, sid.Write, nil)
}

// FreeStateID lets the server forget state that holds nothing.
func (c *Compound) FreeStateID(sid nfs4.StateID) *Compound {
	return c.Raw(nfs4.OpFreeStateID, sid.Write, nil)
}

// TestStateID yields the status of each stateid.
func (c *Compound) TestStateID(sids ...nfs4.StateID) *[]nfs4.Status {
	return typed(c, nfs4.OpTestStateID, func(w *xdr.Writer) {
		w.Uint32(uint32(len(sids)))
		for _, sid := range sids {
			sid.Write(w)
		}
	}, func(r *xdr.Reader) []nfs4.Status {
		return readList(r, func(r *xdr.Reader) nfs4.Status { return nfs4.Status(r.Uint32()) })
	})
}

// Range is a range of bytes with a kind of lock, such as nfs4.LockWrite.
type Range struct {
	Kind           uint32
	Offset, Length uint64
}

func (r Range) writeBounds(w *xdr.Writer) {
	w.Uint64(r.Offset)
	w.Uint64(r.Length)
}

// LockArgs are the arguments of LOCK.
type LockArgs struct {
	Range
	Reclaim bool
	// StateID is an open's if Owner names a new lock owner, and otherwise the lock owner's.
	StateID nfs4.StateID
	Owner   string
}

// Lock takes a byte-range lock. See Denial.
func (c *Compound) Lock(a LockArgs) *nfs4.StateID {
	return typed(c, nfs4.OpLock, func(w *xdr.Writer) {
		w.Uint32(a.Kind)
		w.Bool(a.Reclaim)
		a.writeBounds(w)
		if w.Bool(a.Owner != ""); a.Owner == "" {
			a.StateID.Write(w)
			w.Uint32(0)
			return
		}
		w.Uint32(0)
		a.StateID.Write(w)
		words(w, 0, 0, 0)
		w.String(a.Owner)
	}, nfs4.ReadStateID)
}

// LockT looks for a lock that would be in an owner's way. See Denial.
func (c *Compound) LockT(r Range, owner string) *Compound {
	return c.Raw(nfs4.OpLockT, func(w *xdr.Writer) {
		w.Uint32(r.Kind)
		r.writeBounds(w)
		w.Uint64(0)
		w.String(owner)
	}, nil)
}

// LockU frees a range.
func (c *Compound) LockU(sid nfs4.StateID, r Range) *nfs4.StateID {
	return typed(c, nfs4.OpLockU, func(w *xdr.Writer) {
		words(w, r.Kind, 0)
		sid.Write(w)
		r.writeBounds(w)
	}, nfs4.ReadStateID)
}

// Denied is a lock that was in the way.
type Denied struct {
	Range
	ClientID uint64
	Owner    string
}

// Denial returns the lock that made LOCK or LOCKT fail, if one did.
func Denial(err error) (Denied, bool) {
	e, ok := errors.AsType[*OpError](err)
	if !ok || e.Status != nfs4.ErrDenied {
		return Denied{}, false
	}
	r := xdr.NewReader(e.Detail)
	d := Denied{Range{Offset: r.Uint64(), Length: r.Uint64(), Kind: r.Uint32()}, r.Uint64(), readString(r)}
	return d, r.Err() == nil
}
