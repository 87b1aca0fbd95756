package data

import (
	"errors"

	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/namespace"
)

// proxies guesses whether an actor's writes to a volume will come through the mds. If so, Intent.Proxied is
// set by the transaction that opens the file, and needs none of its own. If not, a takeover need not copy it.
func (v *volume) proxies(who Actor) bool {
	return !v.openTo(who) || who.Client != nil && who.Client.WroteThrough.Load() && !who.Client.WroteDirect.Load()
}

// markProxied comes before each change that the mds makes to an open file's object.
func (m *Manager) markProxied(t target) error {
	if t.ino.Intent.Proxied {
		return nil
	}
	_, err := m.changeOpen(t.ino, func(_ *namespace.Tx, ino *namespace.Inode) error {
		ino.Intent.Proxied = true
		return nil
	})
	t.ino.Intent.Proxied = err == nil
	if errors.Is(err, kv.ErrFull) { // only a store without standbys says so, and the change may free some room
		return nil
	}
	return err
}

// settled is for the record of a change that had the gate to itself, so that no other is under way. A large
// file that was only truncated or allocated through the mds can then stay where it is at a takeover.
func (t target) settled(ino *namespace.Inode, who Actor) { ino.Intent.Proxied = t.volume.proxies(who) }
