package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/tiers"
)

// duplicate copies an object to a new one, ready to be written, which the caller must commit or abandon.
func (m *Manager) duplicate(from liveCopy, size int64, want uint64, p placement) (namespace.Copy, uint64, error) {
	p.need = max(p.need, size)
	to, err := m.place(p)
	if err != nil {
		return namespace.Copy{}, 0, err
	}
	objects, err := m.reserve(p.share, to, 1)
	if err != nil {
		return namespace.Copy{}, 0, err
	}
	c := namespace.Copy{Volume: to.id, Object: objects[0]}
	ctx, cancel := context.WithCancel(m.lifetime(to))
	defer cancel()
	defer context.AfterFunc(m.lifetime(from.volume), cancel)()
	sum, err := tiers.Copy(ctx, tiers.Transfer{
		From: from.volume.Volume, Source: object(from.Copy), To: to.Volume, Target: c.Object,
		Size: size, Want: tiers.Checksum(want),
	})
	if err = to.classify(ctx, err); err == nil {
		_, err = m.own(to, &c)
	}
	if err == nil {
		err = m.stamp(to, c)
	}
	if err != nil {
		m.abandon(p.share, m.opts.Settle, c.Object)
	}
	if errors.Is(err, tiers.ErrFull) { // it was chosen with its garbage counted as free
		to.Suspect()
		err = cmp.Or(m.awaitGarbage(to), err)
	}
	return c, uint64(sum), err
}

// relocate moves a tainted file to a fresh object, in the background.
func (m *Manager) relocate(f *file) error {
	return m.inBackground(f, func() error {
		ino, err := m.quiesce(f)
		if err != nil || ino.Intent == nil || !ino.Intent.Tainted {
			return err
		}
		err = m.rehome(f, ino)
		if errors.Is(err, errObjectGone) {
			return m.sealLost(f, ino)
		}
		m.Idle(f.id)
		return err
	})
}

// quiesce waits until no layout and no write through the mds is using a tainted file.
func (m *Manager) quiesce(f *file) (ino *namespace.Inode, err error) {
	err = later.Retry(m.ctx, func() error {
		f.gate.Lock()
		defer f.gate.Unlock()
		if ino, err = m.ns.Inode(f.id); err != nil || ino.Intent == nil || !ino.Intent.Tainted {
			return err
		}
		return m.clients.RecallLayouts(f.id, true, func(state.Layout) bool { return true })
	})
	return ino, err
}

var errObjectGone = fmt.Errorf("the open file's object is gone: %w", ErrLost)

// rehome fences the object, copies it, and only then points the file at the copy. After a crash at
// any step the file is still tainted, and the copy is an abandoned reservation.
func (m *Manager) rehome(f *file, ino *namespace.Inode) error {
	old := liveCopy{Copy: ino.Copies[0]}
	var info tiers.Info
	err := m.disown(old.Copy)
	if err == nil {
		old.volume = m.volume(old.Volume)
		info, err = m.stat(old.volume, old.Copy)
	}
	if gone(err) {
		return errObjectGone
	}
	if err != nil {
		return err
	}
	p, err := m.placementOf(ino, old.volume.Spec.Host)
	if err != nil {
		return err
	}
	// A file that has filled its volume needs one where it can grow, or it would only be moved again.
	// If that has gone meanwhile, any will do: the file cannot stay tainted.
	var room int64
	m.note(func() {
		if f.trouble != nil {
			room = f.trouble.room
		}
	})
	if roomy := p.elsewhere(old.Volume, info.Size+room); room > 0 {
		if _, err := m.place(roomy); err == nil {
			p = roomy
		}
	}
	c, sum, err := m.duplicate(old, info.Size, 0, p)
	if errors.Is(err, tiers.ErrCorrupt) { // a stray write changed its size
		return &later.Error{Why: err.Error()}
	}
	if err != nil {
		return err
	}
	if err = m.cutOver(f, ino, old, c, info.Size, sum); err != nil {
		m.abandon(p.share, m.opts.Settle, c.Object)
	}
	return err
}

func (m *Manager) cutOver(f *file, was *namespace.Inode, old liveCopy, fresh namespace.Copy, size int64, sum uint64) error {
	f.gate.Lock()
	defer f.gate.Unlock()
	f.attrs.Lock()
	defer f.attrs.Unlock()
	// Asked after the copy, so that a stray write which the copy caught counts as a write.
	info, err := m.stat(old.volume, old.Copy)
	if err != nil {
		return err
	}
	info.Size = size
	return m.switchObject(f, was, fresh, info, sum)
}

// switchObject points an open file at a copy of its object, which info describes. The checksum may
// be unknown. The caller holds both of the file's locks.
func (m *Manager) switchObject(f *file, was *namespace.Inode, fresh namespace.Copy, info tiers.Info, sum uint64) error {
	_, err := m.changeOpen(was, func(tx *namespace.Tx, ino *namespace.Inode) error {
		catchUp(tx, ino, info, false)
		intent := ino.Intent
		if info.Size != ino.Size || !intent.Written && sum != 0 && intent.Base.Checksum != 0 && intent.Base.Checksum != sum {
			ino.Size, intent.Written = info.Size, true
			ino.Touch(tx.Now)
		}
		ino.Copies[0], intent.Tainted, intent.Proxied, intent.Seen, intent.Holder = fresh, false, false, 0, 0
		return nil
	})
	if err == nil {
		m.note(func() {
			if !f.tracked {
				f.tracked, f.writer = true, was.Writer
			}
			f.trouble = nil
		})
	}
	return err
}
