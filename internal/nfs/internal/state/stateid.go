package state

import (
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
)

// holding is what opens, lock owners, delegations and layouts have in common: a stateid.
type holding struct {
	id     nfs4.StateID
	client *Client
	file   *file
	// revoked state has left its file, and stays with the client until FREE_STATEID.
	revoked bool
}

type stateful interface{ held() *holding }

func (h *holding) held() *holding { return h }

// advance moves the stateid on, skipping the sequence number that means "any".
func (h *holding) advance() nfs4.StateID {
	h.id.Seq = max(h.id.Seq+1, 1)
	return h.id
}

// hold gives new state its stateid, with a sequence number of zero.
func (t *Table) hold(c *Client, f *file, s stateful) {
	t.serial++
	*s.held() = holding{id: nfs4.StateID{Boot: t.boot, Serial: t.serial}, client: c, file: f}
	c.states[t.serial] = s
}

// find resolves a stateid, whatever its sequence number (RFC 8881, section 8.2.4).
func (t *Table) find(c *Client, sid nfs4.StateID) (stateful, error) {
	s := c.states[sid.Serial]
	switch {
	case c.expired:
		return nil, nfs4.ErrExpired
	case s == nil || sid.Boot != t.boot:
		return nil, nfs4.ErrBadStateID
	case s.held().revoked:
		return s, nfs4.ErrDelegRevoked
	}
	return s, nil
}

func (h *holding) checkSeq(seq uint32) error {
	switch {
	case seq == 0 || seq == h.id.Seq:
		return nil
	case int32(seq-h.id.Seq) < 0:
		return nfs4.ErrOldStateID
	}
	return nfs4.ErrBadStateID
}

// lookup resolves a current stateid of one kind, on one file.
func lookup[S stateful](t *Table, c *Client, id namespace.ID, sid nfs4.StateID) (S, error) {
	found, err := t.find(c, sid)
	s, ok := found.(S)
	switch {
	case err != nil:
		return s, err
	case !ok || s.held().file.id != id:
		return s, nfs4.ErrBadStateID
	}
	return s, s.held().checkSeq(sid.Seq)
}

// TestStateID says what would become of a stateid that was used (RFC 8881, section 18.48).
func (t *Table) TestStateID(c *Client, sid nfs4.StateID) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	s, err := t.find(c, sid)
	if err != nil {
		return err
	}
	return s.held().checkSeq(sid.Seq)
}

// FreeStateID forgets state that was revoked, or a lock owner with no locks (section 18.38).
func (t *Table) FreeStateID(c *Client, sid nfs4.StateID) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	s, err := t.find(c, sid)
	if s == nil {
		return err
	}
	if s.held().revoked {
		delete(c.states, sid.Serial)
		c.revoked--
		return nil
	}
	if err := s.held().checkSeq(sid.Seq); err != nil {
		return err
	}
	if l, ok := s.(*locker); ok && !l.holdsLocks() {
		t.dropLocker(l)
		return nil
	}
	return nfs4.ErrLocksHeld
}
