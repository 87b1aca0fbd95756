package data

import (
	"errors"
	"time"

	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/tiers"
)

// seen turns an object's mtime into an Intent.Seen, in which the sentinel is zero.
func seen(info tiers.Info) int64 {
	if info.Mtime.Unix() == tiers.Sentinel {
		return 0
	}
	return info.Mtime.UnixNano()
}

// catchUp brings an open file's record up to date with its object. With wrote, a client says that
// it has written, which an mtime with coarse ticks may not show. The sentinel always means that
// nothing was written since the times were set, so those stand.
func catchUp(tx *namespace.Tx, ino *namespace.Inode, info tiers.Info, wrote bool) {
	mtime, intent := seen(info), ino.Intent
	switch {
	case mtime != 0 && (wrote || mtime != intent.Seen):
		ino.Modify(tx.Now)
	case info.Size > ino.Size:
		ino.Touch(tx.Now)
	}
	intent.Written = intent.Written || wrote || mtime != 0 || info.Size > ino.Size
	intent.Seen, ino.Size = mtime, max(ino.Size, info.Size)
}

// Lags reports whether a file's record may lack writes.
func (m *Manager) Lags(ino *namespace.Inode) bool {
	return ino.Intent != nil && (ino.Intent.Holder != 0 || !m.tracked(ino.ID))
}

// LagsBehindOthers reports whether those may be writes that a client does not know of itself.
func (m *Manager) LagsBehindOthers(ino *namespace.Inode, c *state.Client) bool {
	return m.Lags(ino) && (ino.Intent.Holder != holderOf(c.Owner) || !m.tracked(ino.ID))
}

func (m *Manager) tracked(id namespace.ID) (tracked bool) {
	m.note(func() { tracked = m.files[id] != nil && m.files[id].tracked })
	return tracked
}

// Refresh returns a file with the size and times that its object has, if it is open.
func (m *Manager) Refresh(id namespace.ID) (*namespace.Inode, error) {
	ino, err := m.refresh(id, false)
	if errors.Is(err, kv.ErrFull) { // which must not stop readers
		return ino, nil
	}
	return ino, err
}

// Committed is told that a client has written through its layout. The size that the client gives
// is not used: Linux may send one that a truncation has outdated.
func (m *Manager) Committed(id namespace.ID) (*namespace.Inode, error) {
	ino, err := m.refresh(id, true)
	if !later.Is(err) {
		return ino, err
	}
	// The client cannot return its layout until it has an answer. The intent is on record, so the
	// size can be learnt when the volume is back.
	f := m.acquire(id)
	defer m.release(f)
	m.untrust(f)
	return nil, nil
}

func (m *Manager) refresh(id namespace.ID, wrote bool) (ino *namespace.Inode, err error) {
	f := m.acquire(id)
	defer m.release(f)
	f.attrs.Lock()
	defer f.attrs.Unlock()
	err = unraced(func() error {
		ino, err = m.refreshLocked(f, wrote)
		return err
	})
	return ino, err
}

// refreshLocked returns the file as it would be even if the metadata disk is too full to record that.
func (m *Manager) refreshLocked(f *file, wrote bool) (*namespace.Inode, error) {
	ino, err := m.ns.Inode(f.id)
	if err != nil || ino.Intent == nil {
		return ino, err
	}
	var info tiers.Info
	v, err := m.reach(ino.Copies[0])
	if err == nil {
		info, err = m.stat(v, ino.Copies[0])
	}
	switch {
	case gone(err): // nothing more will ever be learnt, and I/O reports the loss
		return ino, nil
	case err != nil:
		return nil, err
	case !wrote && seen(info) == ino.Intent.Seen && info.Size == ino.Size:
		return ino, nil
	}
	was, record := ino.Ctime, m.catchUpFor(f.id)
	update := func(tx *namespace.Tx, ino *namespace.Inode) error {
		// A crash can take unsynced writes from the object, or come between its truncation and the
		// record's. A write through the mds since the stat would look the same.
		if info.Size < ino.Size && ino.Ctime.Equal(was) {
			ino.Size, ino.Intent.Written = info.Size, true
			ino.Touch(tx.Now)
		}
		record(tx, ino, info, wrote)
		return nil
	}
	fresh, err := m.changeOpen(ino, update)
	if errors.Is(err, kv.ErrFull) {
		m.untrust(f)
		_ = update(&namespace.Tx{Now: time.Now().Round(0)}, ino)
		return ino, err
	}
	return fresh, err
}

func gone(err error) bool { return errors.Is(err, ErrLost) || errors.Is(err, tiers.ErrNotFound) }
