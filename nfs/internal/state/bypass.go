package state

import (
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/namespace"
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
