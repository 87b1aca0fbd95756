package nfs4client

import (
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

// Exchanged is the result of EXCHANGE_ID.
type Exchanged struct {
	ClientID        uint64
	Sequence, Flags uint32
	Server, Scope   string
}

// ExchangeID introduces a client, without state protection.
func (c *Compound) ExchangeID(owner string, verifier uint64, flags uint32) *Exchanged {
	return typed(c, nfs4.OpExchangeID, func(w *xdr.Writer) {
		w.Uint64(verifier)
		w.String(owner)
		words(w, flags, 0, 0)
	}, func(r *xdr.Reader) Exchanged {
		e := Exchanged{ClientID: r.Uint64(), Sequence: r.Uint32(), Flags: r.Uint32()}
		r.Enum(0)
		r.Uint64()
		if e.Server, e.Scope = readString(r), readString(r); r.Count(1) == 1 {
			_, _, _ = readString(r), readString(r), readTime(r)
		}
		return e
	})
}

// Created is the result of CREATE_SESSION.
type Created struct {
	ID              nfs4.SessionID
	Sequence, Flags uint32
	Fore, Back      nfs4.ChannelAttrs
}

// CreateSession starts a session, whose callbacks need no credential.
func (c *Compound) CreateSession(clientID uint64, sequence, flags uint32, fore, back nfs4.ChannelAttrs) *Created {
	return typed(c, nfs4.OpCreateSession, func(w *xdr.Writer) {
		w.Uint64(clientID)
		words(w, sequence, flags)
		fore.Write(w)
		back.Write(w)
		words(w, callbackProgram, 1, uint32(rpc.AuthNone))
	}, func(r *xdr.Reader) Created {
		return Created{nfs4.ReadSessionID(r), r.Uint32(), r.Uint32(), nfs4.ReadChannelAttrs(r), nfs4.ReadChannelAttrs(r)}
	})
}

// BindConnToSession adds the connection to a session, in both directions.
func (c *Compound) BindConnToSession(id nfs4.SessionID) *Compound {
	const foreOrBoth = 3
	return c.Raw(nfs4.OpBindConnToSession, func(w *xdr.Writer) {
		w.Fixed(id[:])
		words(w, foreOrBoth, 0)
	}, func(r *xdr.Reader) { r.Fixed(len(id) + 8) })
}

// DestroySession ends a session.
func (c *Compound) DestroySession(id nfs4.SessionID) *Compound {
	return c.Raw(nfs4.OpDestroySession, func(w *xdr.Writer) { w.Fixed(id[:]) }, nil)
}

// DestroyClientID has the server forget a client.
func (c *Compound) DestroyClientID(id uint64) *Compound {
	return c.Raw(nfs4.OpDestroyClientID, func(w *xdr.Writer) { w.Uint64(id) }, nil)
}

// ReclaimComplete says that the client reclaims no more.
func (c *Compound) ReclaimComplete() *Compound {
	return c.Raw(nfs4.OpReclaimComplete, func(w *xdr.Writer) { w.Bool(false) }, nil)
}

// Sequenced is one use of a slot.
type Sequenced struct {
	Sequence, Slot uint32
	Flags          uint32 // from the server
}

// Sequence puts the request in a slot. A Session does this by itself.
func (c *Compound) Sequence(id nfs4.SessionID, slot, sequence uint32, cacheThis bool) *Sequenced {
	return typed(c, nfs4.OpSequence, func(w *xdr.Writer) {
		w.Fixed(id[:])
		words(w, sequence, slot, slot)
		w.Bool(cacheThis)
	}, func(r *xdr.Reader) Sequenced {
		expect(r, nfs4.ReadSessionID(r) == id && r.Uint32() == sequence && r.Uint32() == slot)
		r.Fixed(8) // the highest slot, and the one to aim for
		return Sequenced{sequence, slot, r.Uint32()}
	})
}
