package state

import (
	"bytes"

	"github.com/terracefs/terrace/internal/nfs4"
)

// slot makes one request at a time run exactly once (RFC 8881, section 2.10.6).
type slot struct {
	sequence uint32
	used     bool
	busy     bool
	sender   Principal
	reply    []byte // nil if it was not kept
}

// Request names one use of a slot.
type Request struct {
	Session  *Session
	Slot     uint32
	Sequence uint32
}

// Begin claims the slot and renews the lease. If the request has already run, it reports a replay
// instead, with the reply if that was kept.
func (r Request) Begin(sender Principal) (reply []byte, replay bool, err error) {
	s := r.Session
	s.mu.Lock()
	defer s.mu.Unlock()
	if int(r.Slot) >= len(s.slots) {
		return nil, false, nfs4.ErrBadSlot
	}
	slot := &s.slots[r.Slot]
	again := slot.used && r.Sequence == slot.sequence
	switch {
	case !again && r.Sequence != slot.sequence+1:
		return nil, false, nfs4.ErrSeqMisordered
	case slot.busy:
		return nil, false, nfs4.ErrDelay
	case again && sender != slot.sender:
		return nil, false, nfs4.ErrSeqFalseRetry
	}
	s.Client.renew()
	if again {
		return slot.reply, true, nil
	}
	slot.sequence, slot.used, slot.busy, slot.sender, slot.reply = r.Sequence, true, true, sender, nil
	s.Client.requests.Add(1)
	return nil, false, nil
}

// End frees the slot, keeping a copy of the reply unless that is nil.
func (r Request) End(reply []byte) {
	s := r.Session
	s.mu.Lock()
	defer s.mu.Unlock()
	s.slots[r.Slot].busy, s.slots[r.Slot].reply = false, bytes.Clone(reply)
	s.Client.renew()
	s.Client.requests.Add(-1)
}

// acknowledged reports whether the client has shown that it saw the reply, by reusing the slot.
func (r Request) acknowledged() bool {
	r.Session.mu.Lock()
	defer r.Session.mu.Unlock()
	return r.Session.slots[r.Slot].sequence != r.Sequence
}
