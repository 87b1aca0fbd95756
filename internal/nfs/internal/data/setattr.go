package data

import (
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/tiers"
)

// SetAttr changes a file's attributes. An mtime that is set on an open file must outlast the
// LAYOUTCOMMIT and the seal that follow, so the object is stamped.
func (m *Manager) SetAttr(cred namespace.Cred, id namespace.ID, changes namespace.Changes) error {
	f := m.acquire(id)
	defer m.release(f)
	if privileged(changes) || changes.UID != nil {
		f.gate.Lock()
		defer f.gate.Unlock()
		if privileged(changes) { // a write through a layout would leave setuid in place
			if err := m.clients.RecallLayouts(id, true, func(l state.Layout) bool { return l.Write }); err != nil {
				return err
			}
		}
		if err := unraced(func() error { return m.shedLent(f, changes) }); err != nil {
			return err
		}
	} else {
		f.gate.RLock()
		defer f.gate.RUnlock()
	}
	f.attrs.Lock()
	defer f.attrs.Unlock()

	var stamped *tiers.Info
	if changes.Mtime != nil {
		var err error
		if stamped, err = m.restamp(f); err != nil {
			return err
		}
	}
	_, err := m.ns.Change(id, func(tx *namespace.Tx, ino *namespace.Inode) error {
		if stamped != nil && ino.Intent != nil {
			catchUp(tx, ino, *stamped, false)
		}
		return changes.Apply(cred, ino, tx.Now)
	})
	return err
}

// restamp gives an open file's object the sentinel again, and describes it. That erases the sign of
// a write, so Written goes on record first; an object that still has the sentinel is left alone.
func (m *Manager) restamp(f *file) (*tiers.Info, error) {
	ino, err := m.ns.Inode(f.id)
	if err == nil && ino.Intent != nil && !ino.Intent.Written {
		ino, err = m.refreshLocked(f, false)
	}
	if err != nil || ino.Intent == nil || !ino.Intent.Written {
		return nil, err
	}
	var info tiers.Info
	v, err := m.reach(ino.Copies[0])
	if err == nil {
		err = m.stamp(v, ino.Copies[0])
	}
	if err == nil {
		info, err = m.stat(v, ino.Copies[0])
	}
	if gone(err) {
		return nil, nil
	}
	return &info, err
}
