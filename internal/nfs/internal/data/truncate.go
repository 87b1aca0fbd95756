package data

import (
	"context"
	"errors"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/tiers"
)

// Truncate sets a file's size. Clients keep their layouts across a truncation, so either the
// object that they name changes too, or they are recalled first.
func (m *Manager) Truncate(who Actor, id namespace.ID, size int64) error {
	if err := m.clients.AfterGrace(); err != nil {
		return err
	}
	var done bool
	err := unraced(func() (err error) {
		done, err = m.truncateAside(who, id, size)
		return err
	})
	if done || err != nil {
		return err
	}
	return m.resize(who, id, size, 0, func(ctx context.Context, t target, was int64) error {
		err := t.volume.writable.Truncate(ctx, object(t.Copy), size)
		if mv := m.moving(t.file, t.Object); mv != nil {
			if mv.truncated(size); err != nil && size < was { // the object may still have its tail
				mv.wrote(size, was)
			}
		}
		return err
	})
}

// resize changes an open file's object, given its size, and then takes the new size from it. The
// change may make it as long as end, and needs room bytes of space.
func (m *Manager) resize(who Actor, id namespace.ID, end, room int64, change func(ctx context.Context, t target, size int64) error) error {
	return m.withTarget(id, writing{Actor: who, exclusive: true}, func(t target) error {
		t.attrs.Lock()
		defer t.attrs.Unlock()
		t.room = room
		info, err := m.stat(t.volume, t.Copy)
		if err == nil {
			err = m.mayGrow(t, info.Size, end)
		}
		if err != nil {
			return err
		}
		if err := m.mutate(t, func(ctx context.Context) error { return change(ctx, t, info.Size) }); err != nil {
			return err
		}
		if info, err = m.stat(t.volume, t.Copy); err == nil {
			_, err = m.changeOpen(t.ino, func(tx *namespace.Tx, ino *namespace.Inode) error {
				ino.Size, ino.Intent.Seen = info.Size, seen(info)
				t.settled(ino, who)
				written(tx, ino, who)
				return nil
			})
		}
		if err != nil {
			m.untrust(t.file)
		}
		return err
	})
}

// truncateAside handles the truncations that leave the file's objects untouched: those that change
// nothing, and overwrites. It reports whether this was one.
func (m *Manager) truncateAside(who Actor, id namespace.ID, size int64) (bool, error) {
	f := m.acquire(id)
	defer m.release(f)
	f.gate.Lock()
	defer f.gate.Unlock()
	f.attrs.Lock()
	defer f.attrs.Unlock()
	ino, err := m.refreshLocked(f, false)
	switch {
	case err != nil:
		return false, err
	case ino.Size == size && !m.Lost(ino) && (ino.Intent == nil || !ino.Intent.Tainted):
		_, err := m.ns.Change(id, func(tx *namespace.Tx, ino *namespace.Inode) error {
			ino.Modify(tx.Now)
			return nil
		})
		return true, err
	case size > 0:
		return false, nil
	}
	err = m.overwrite(f, who)
	if errors.Is(err, tiers.ErrFull) { // a user must be able to free space
		return false, nil
	}
	return true, err
}

// overwrite starts the file afresh on its writer's host. The old version's copies stay as they are.
func (m *Manager) overwrite(f *file, who Actor) error {
	if err := m.interrupt(f, who, true); err != nil {
		return err
	}
	// Only now is it certain whether the old object was written, or was fenced.
	was, err := m.ns.Inode(f.id)
	if err == nil {
		err = m.shutOut(f, was)
	}
	if err == nil {
		was, err = m.refreshLocked(f, false)
	}
	if err != nil {
		return err
	}
	if was.Intent != nil && was.Intent.Tainted {
		if err := m.disown(was.Copies[0]); err != nil && !gone(err) {
			return err
		}
	}
	p, err := m.placementOf(was, who.Host)
	if err != nil {
		return err
	}
	b, err := m.takeBacking(p)
	if err != nil {
		return err
	}
	writer, lost := m.homeID(who.Host), m.Lost(was)
	_, err = m.ns.Change(f.id, func(tx *namespace.Tx, ino *namespace.Inode) error {
		if lost && ino.Intent != nil {
			ino.Intent.Written = true
		}
		whole := ino.Intent == nil || !ino.Intent.Written && !ino.Intent.Tainted
		ino.Overwrite(b.Copy)
		if base := &ino.Intent.Base; whole && len(base.Copies) == 1 && m.onNVMe(base.Copies[0]) {
			base.Copies = nil // it was never safe, and its space may be needed for the new one
		}
		ino.Writer, ino.Intent.Proxied = writer, b.volume.proxies(who)
		written(tx, ino, who)
		return nil
	})
	if err != nil {
		b.giveBack()
		return err
	}
	m.track(f, who)
	return nil
}

func (m *Manager) onNVMe(c namespace.Copy) bool {
	member := m.opts.Volumes.Get(uint32(c.Volume))
	return member != nil && member.Spec.Tier == tiers.NVMe && !c.Adopted()
}
