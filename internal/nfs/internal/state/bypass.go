package state

import (
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
)

// HeldLayout returns a layout that a live client holds.
func (t *Table) HeldLayout(clientID uint64, id namespace.ID, sid nfs4.StateID) (Layout, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.clients[clientID]
	if c == nil {
		return Layout{}, nfs4.ErrStaleClientID
	}
	l, err := t.findLayout(c, id, sid)
	if err != nil {
		return Layout{}, err
	}
	return l.Layout, nil
}

// IdentityOf says who a client is, unless the server has forgotten it.
func (t *Table) IdentityOf(clientID uint64) (Identity, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c := t.clients[clientID]; c != nil && !c.expired {
		return c.Identity, true
	}
	return Identity{}, false
}
