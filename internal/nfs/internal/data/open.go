package data

import (
	"errors"
	"slices"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/stored"
	"github.com/terracefs/terrace/internal/tiers"
)

// target is an open file whose one copy may be written now.
type target struct {
	*file
	ino *namespace.Inode
	liveCopy
	room int64 // the space that the change at hand needs, if that is known
}

// writing says how a caller means to write.
type writing struct {
	Actor
	exclusive bool // no other write through the mds may overlap
	// speculative is a request that may never be followed by a write, so is not worth a copy.
	speculative bool
}

// withTarget opens a file if need be, and runs fn under its gate once every layout that names
// another copy is back.
func (m *Manager) withTarget(id namespace.ID, w writing, fn func(target) error) error {
	if err := m.clients.AfterGrace(); err != nil {
		return err
	}
	f := m.acquire(id)
	defer m.release(f)
	wasSealed := false
	err := unraced(func() error {
		if opened, err := m.ifOpen(f, w, fn); opened || err != nil {
			return err
		}
		if err := m.open(f, w); err != nil {
			return err
		}
		wasSealed = true
		return errRaced // back to the start, under the right lock
	})
	// A writer with only a delegation sends no CLOSE, and its OPEN came while there was nothing to seal.
	if wasSealed && !m.clients.Writing(id) && m.clients.MayWrite(id) {
		m.Idle(id)
	}
	return err
}

func (m *Manager) ifOpen(f *file, w writing, fn func(target) error) (bool, error) {
	if w.exclusive {
		f.gate.Lock()
		defer f.gate.Unlock()
	} else {
		f.gate.RLock()
		defer f.gate.RUnlock()
	}
	ino, err := m.ns.Inode(f.id)
	if err != nil || ino.Intent == nil {
		return false, err
	}
	v, err := m.reach(ino.Copies[0])
	if err != nil {
		return true, err
	}
	if ino.Intent.Tainted {
		return true, m.relocate(f)
	}
	if err := m.recallOthers(ino); err != nil {
		return true, err
	}
	if m.abandoned(f) {
		f.attrs.Lock()
		err := m.shutOut(f, ino)
		f.attrs.Unlock()
		if err != nil {
			return true, err
		}
	}
	return true, fn(target{file: f, ino: ino, liveCopy: liveCopy{ino.Copies[0], v}})
}

// recallOthers asks back the layouts that name an object which is not a copy of the file.
func (m *Manager) recallOthers(ino *namespace.Inode) error {
	return m.clients.RecallLayouts(ino.ID, false, func(l state.Layout) bool {
		return slices.ContainsFunc(l.Copies, func(c namespace.Copy) bool { return ino.Copy(c.Object) == nil })
	})
}

// open records the intent to write the nearest copy that can be written in place. One on a volume
// that is paused or draining is the last resort.
func (m *Manager) open(f *file, w writing) error {
	f.gate.Lock()
	defer f.gate.Unlock()
	ino, err := m.ns.Inode(f.id)
	if err != nil || ino.Intent != nil {
		return err
	}
	if len(ino.Copies) == 0 || stored.Hollow(ino) {
		return m.openEmpty(f, ino, w.Actor)
	}
	sources, err := m.liveCopies(ino.Copies, w.Actor)
	if err != nil {
		return err
	}
	sources = slices.DeleteFunc(sources, func(s liveCopy) bool { return s.volume.writable == nil || s.Packed() })
	i := slices.IndexFunc(sources, func(s liveCopy) bool { return !s.volume.Health().Closed() })
	switch {
	case i >= 0:
		return m.openCopy(f, ino, sources[i], w.Actor)
	case len(sources) > 0 && !m.hasPlace(f, ino, w.Actor):
		return m.openCopy(f, ino, sources[0], w.Actor)
	case w.speculative:
		return &later.Error{Why: "the file has no copy that can be written"}
	}
	return m.inBackground(f, func() error { return m.bringBack(f.id, w.Actor) })
}

// hasPlace reports whether a sealed file could be brought to a volume that takes new data, and the
// last attempt at that has not just failed.
func (m *Manager) hasPlace(f *file, ino *namespace.Inode, who Actor) bool {
	failed := false
	m.note(func() { failed = f.job != nil && !f.job.stale() && f.job.err != nil })
	p, err := m.placementOf(ino, who.Host)
	if p.need = ino.Size; err == nil {
		_, err = m.placeOpen(p)
	}
	return err == nil && !failed
}

func (m *Manager) openEmpty(f *file, ino *namespace.Inode, who Actor) error {
	p, err := m.placementOf(ino, who.Host)
	if err != nil {
		return err
	}
	b, err := m.takeBacking(p)
	if err != nil {
		return err
	}
	_, err = m.changeSealed(ino, func(_ *namespace.Tx, ino *namespace.Inode) error {
		ino.Open(b.Copy)
		ino.Intent.Proxied = b.volume.proxies(who)
		return nil
	})
	if err != nil {
		b.giveBack()
		return err
	}
	m.track(f, who)
	return nil
}

// openCopy stamps the object before it records the intent: after a crash in between, the file is
// simply still sealed.
func (m *Manager) openCopy(f *file, ino *namespace.Inode, s liveCopy, who Actor) error {
	info, err := m.stat(s.volume, s.Copy)
	if errors.Is(err, tiers.ErrNotFound) || err == nil && info.Size != ino.Size {
		return m.markDamaged(ino, s)
	}
	if err == nil && seen(info) != 0 {
		err = m.stamp(s.volume, s.Copy)
	}
	if err != nil {
		return err
	}
	_, err = m.changeSealed(ino, func(_ *namespace.Tx, ino *namespace.Inode) error {
		c := ino.Copy(s.Object)
		if c == nil || c.Damaged {
			return errRaced
		}
		ino.Open(*c)
		ino.Intent.Proxied = s.volume.proxies(who)
		return nil
	})
	if err == nil {
		m.track(f, who)
	}
	return err
}

// track notes that a file has just been opened.
func (m *Manager) track(f *file, who Actor) {
	writer := m.homeID(who.Host)
	m.note(func() { f.tracked, f.writer = true, writer })
}

// markDamaged records that a sealed file's copy is missing or has the wrong size. It returns
// errRaced, so that the caller starts again without that copy.
func (m *Manager) markDamaged(was *namespace.Inode, s liveCopy) error {
	_, err := m.changeSealed(was, func(tx *namespace.Tx, ino *namespace.Inode) error {
		if !ino.MarkDamaged(s.Object, tx.Now) { // it was moved away and then deleted, or is marked already
			return errRaced
		}
		return nil
	})
	if err != nil {
		return err
	}
	m.opts.Log.Error("a copy is missing or damaged", "file", was.ID, "volume", s.volume.Spec.Name, "object", s.Object)
	return errRaced
}
