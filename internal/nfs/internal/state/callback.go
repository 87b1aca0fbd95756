package state

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

var errNoBackChannel = errors.New("the client has no back channel")

// Callback is how a client wants to be called.
type Callback struct {
	Program uint32
	Cred    rpc.Cred
}

// backChannel is guarded by Table.mu, but for slots.
type backChannel struct {
	Callback
	minor   uint32
	conn    *rpc.Conn
	earlier []*rpc.Conn // that were bound before conn, and take its place when it ends
	faulty  bool
	slots   chan *backSlot // the free ones
}

type backSlot struct{ id, next uint32 }

// SetCallback changes how a session's client is called (RFC 8881, section 18.33).
func (t *Table) SetCallback(s *Session, cb Callback) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s.back.Callback = cb
}

// callbackSession returns the newest session that can carry a callback, or nil.
func (c *Client) callbackSession() *Session {
	for _, s := range slices.Backward(c.sessions) {
		if s.back.alive() && cap(s.back.slots) > 0 {
			return s
		}
	}
	return nil
}

// bind keeps the connections that it displaces: a request from one that has since been dropped can
// be run after its successor's.
func (b *backChannel) bind(conn *rpc.Conn) {
	if b.conn != nil {
		b.earlier = append(b.earlier, b.conn)
	}
	b.conn = conn
	b.earlier = slices.DeleteFunc(b.earlier, func(c *rpc.Conn) bool { return c == conn || c.Err() != nil })
}

func (b *backChannel) alive() bool {
	for last := len(b.earlier) - 1; last >= 0 && b.conn.Err() != nil; last-- {
		b.conn, b.earlier = b.earlier[last], b.earlier[:last]
	}
	return b.conn != nil && b.conn.Err() == nil
}

// callback is one operation to send to a client.
type callback struct {
	op nfs4.Op
	// after is the request whose reply the client must process first, if there is one.
	after  Request
	args   func(*xdr.Writer)
	result func(*xdr.Reader) // may be nil
}

// call sends CB_SEQUENCE and the operation, once. A status other than OK comes back as the error.
func (t *Table) call(ctx context.Context, c *Client, cb callback) error {
	t.mu.Lock()
	s := c.callbackSession()
	if s == nil {
		t.mu.Unlock()
		return errNoBackChannel
	}
	back := s.back
	t.mu.Unlock()

	var slot *backSlot
	select {
	case slot = <-back.slots:
		defer func() { back.slots <- slot }()
	case <-ctx.Done():
		return ctx.Err()
	}
	sequenced, status := nfs4.ErrDelay, nfs4.OK
	err := back.conn.Call(ctx, rpc.Call{
		Program: back.Program, Version: nfs4.CallbackVersion, Procedure: nfs4.ProcCompound, Cred: back.Cred,
		Args: func(w *xdr.Writer) {
			w.String("")
			w.Uint32(back.minor)
			w.Uint32(0) // callback_ident is for NFSv4.0
			w.Uint32(2)
			writeCBSequence(w, s.ID, slot, uint32(cap(back.slots)-1), cb.after)
			w.Uint32(uint32(cb.op))
			cb.args(w)
		},
		Result: func(r *xdr.Reader) { sequenced, status = readCBReply(r, cb.result) },
	})
	if err != nil { // The same number goes out again, and the client says if it has seen it.
		return err
	}
	c.answered.Store(new(time.Now()))
	switch sequenced {
	case nfs4.OK, nfs4.ErrRetryUncachedRep, nfs4.ErrSeqFalseRetry:
		slot.next++
	case nfs4.ErrSeqMisordered:
		t.mu.Lock()
		s.back.faulty = true
		t.mu.Unlock()
	}
	if status != nfs4.OK {
		return status
	}
	return nil
}

func writeCBSequence(w *xdr.Writer, id nfs4.SessionID, slot *backSlot, highest uint32, after Request) {
	w.Uint32(uint32(nfs4.CBSequence))
	w.Fixed(id[:])
	w.Uint32(slot.next)
	w.Uint32(slot.id)
	w.Uint32(highest)
	w.Bool(false) // Linux keeps no replies
	w.Bool(after.Session != nil)
	if after.Session != nil {
		w.Fixed(after.Session.ID[:])
		w.Uint32(1)
		w.Uint32(after.Sequence)
		w.Uint32(after.Slot)
	}
}

func readCBReply(r *xdr.Reader, result func(*xdr.Reader)) (sequenced, status nfs4.Status) {
	status = nfs4.Status(r.Uint32())
	r.Opaque(nfs4.MaxOpaque)
	if r.Count(2) == 0 {
		return nfs4.ErrDelay, max(status, nfs4.ErrPerm)
	}
	r.Uint32()
	if sequenced = nfs4.Status(r.Uint32()); status == nfs4.OK && result != nil {
		r.Fixed(32 + 8) // the rest of CB_SEQUENCE, then the operation's number and status
		result(r)
	}
	return sequenced, status
}
