package data

import (
	"context"
	"errors"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/stack"
	"github.com/terracefs/terrace/internal/tiers"
)

// linger is how long a client that has closed a file may keep the means to write it.
func (m *Manager) linger() time.Duration { return m.opts.Tick * 7 / 10 }

// Idle seals a file that nobody writes any more, or purges one with no name, in the background.
func (m *Manager) Idle(id namespace.ID) {
	f := m.acquire(id)
	started := false
	m.note(func() {
		if f.again = f.sealing; !f.sealing {
			f.sealing = m.spawn(func() { m.sealLoop(f) })
			started = f.sealing
		}
	})
	if !started {
		m.release(f)
	}
}

func (m *Manager) sealLoop(f *file) {
	stack.Grow()
	defer m.release(f)
	for again := true; again; {
		since := time.Now()
		err := m.tidy(f, since)
		for waitable(err) && later.Wait(m.ctx, err) {
			err = m.tidy(f, since)
		}
		stale := errors.Is(err, namespace.ErrStale)
		if err != nil && !stale && !later.Is(err) && m.ctx.Err() == nil {
			m.opts.Log.Warn("cannot seal a file yet", "file", f.id, "error", err)
		}
		m.note(func() {
			if stale {
				f.tracked, f.trouble = false, nil
			}
			again, f.sealing, f.again = f.again, f.again, false
		})
	}
}

// waitable reports whether a condition has a known end. The others are left to the next sweep.
func waitable(err error) bool {
	e, ok := errors.AsType[*later.Error](err)
	return ok && e.Ready != nil
}

// tidy takes one step towards a file being sealed, or gone.
func (m *Manager) tidy(f *file, idleSince time.Time) error {
	if err := m.clients.AfterGrace(); err != nil {
		return err
	}
	ino, err := m.ns.Inode(f.id)
	if err == nil && ino.Links == 0 {
		ino, err = m.purge(ino)
	}
	if err != nil {
		return err
	}
	if ino.Intent == nil {
		return m.untrack(f)
	}
	v, err := m.reach(ino.Copies[0])
	switch {
	case m.volume(ino.Copies[0].Volume) == nil: // it may be configured again
		return nil
	case errors.Is(err, ErrLost):
		return m.sealLost(f, ino)
	case err != nil:
		return err
	case ino.Intent.Tainted:
		return m.relocate(f)
	case m.clients.Writing(f.id):
		return nil
	case m.clients.MayWrite(f.id):
		return m.recallWriters(f, idleSince)
	}
	v.seals <- struct{}{}
	defer func() { <-v.seals }()
	return m.seal(f, v)
}

// purge deletes a file with no name unless it is in use, and returns what is left of it.
func (m *Manager) purge(ino *namespace.Inode) (*namespace.Inode, error) {
	if m.clients.InUse(ino.ID) {
		// The client that removed it may have kept its delegation, which would hold the space for good.
		m.clients.RecallDelegations(ino.ID)
		return ino, nil
	}
	if err := m.ns.Update(ino.ID.Share(), func(tx *namespace.Tx) error { return tx.Purge(ino.ID, m.clients.InUse) }); err != nil {
		return nil, err
	}
	return m.ns.Inode(ino.ID)
}

// untrack drops the notes that were made on a file just as it was sealed.
func (m *Manager) untrack(f *file) error {
	if !m.tracked(f.id) && !m.abandoned(f) {
		return nil
	}
	f.gate.RLock()
	defer f.gate.RUnlock()
	ino, err := m.ns.Inode(f.id)
	if err == nil && ino.Intent == nil {
		m.note(func() {
			if f.tracked = false; f.trouble != nil {
				f.trouble.abandoned = false
			}
		})
	}
	return err
}

// recallWriters takes back the delegation first: the file may be open under it, in which case its
// holder now says so and keeps its layout.
func (m *Manager) recallWriters(f *file, idleSince time.Time) error {
	if left := m.linger() - time.Since(idleSince); left > 0 {
		over := make(chan struct{})
		time.AfterFunc(left, func() { close(over) })
		return &later.Error{Why: "the writer may come back", Ready: over}
	}
	if err := m.clients.RecallWriteDelegation(f.id); err != nil {
		return err
	}
	return m.clients.RecallLayouts(f.id, false, func(l state.Layout) bool { return l.Write })
}

// seal makes the object durable and takes the size from it, before it clears the intent. After a
// crash in between, the file is still open and is sealed again.
func (m *Manager) seal(f *file, v *volume) error {
	f.gate.Lock()
	defer f.gate.Unlock()
	// No layout can be granted from here on, so a writer that comes now must open the file anew.
	if m.clients.MayWrite(f.id) || m.clients.Writing(f.id) {
		return nil
	}
	f.attrs.Lock()
	defer f.attrs.Unlock()
	ino, err := m.ns.Inode(f.id)
	if err != nil || ino.Intent == nil || ino.Intent.Tainted || ino.Copies[0].Volume != v.id {
		return err
	}
	if err := m.shutOut(f, ino); err != nil {
		return err
	}
	info, err := m.settle(f, v, ino)
	if gone(err) {
		return m.commitSeal(f, ino, nil)
	}
	if err != nil {
		return err
	}
	return m.commitSeal(f, ino, &info)
}

// settle makes an open file's object durable, unless it is known to be, and describes it.
func (m *Manager) settle(f *file, v *volume, ino *namespace.Inode) (info tiers.Info, err error) {
	var durable bool
	m.note(func() {
		durable = f.tracked && f.synced == ino.Copies[0].Object && ino.Intent.Holder == 0
		f.synced = 0
	})
	if durable {
		return m.stat(v, ino.Copies[0])
	}
	info, _, err = m.sync(v, ino.Copies[0])
	return info, err
}

// commitSeal clears the intent. With no info, the object is gone.
func (m *Manager) commitSeal(f *file, was *namespace.Inode, info *tiers.Info) error {
	var tracked bool
	var writer namespace.VolumeID
	m.note(func() { tracked, writer = f.tracked, f.writer })
	_, err := m.changeOpen(was, func(tx *namespace.Tx, ino *namespace.Inode) error {
		switch {
		case info == nil:
			ino.Copies[0].Damaged, ino.Intent.Written = true, true
			ino.Touch(tx.Now)
		case ino.Intent.Tainted:
			return &later.Error{Why: "the file was fenced meanwhile"}
		default:
			if tracked && ino.Intent.Holder == 0 && ino.Intent.Written {
				ino.Intent.Seen = seen(*info) // every write came through the mds, and is accounted for
			}
			catchUp(tx, ino, *info, false)
			if info.Size < ino.Size {
				ino.Size, ino.Intent.Written = info.Size, true
				ino.Touch(tx.Now)
			}
		}
		if tracked && ino.Intent.Written {
			ino.Writer = writer
		}
		ino.Seal(tx.Now)
		return nil
	})
	if err == nil {
		m.note(func() { f.tracked = false })
	}
	return err
}

// sealLost seals a file whose object is gone. Whatever was written is a version that is lost, and
// the one before it is kept for recovery.
func (m *Manager) sealLost(f *file, ino *namespace.Inode) error {
	f.gate.Lock()
	defer f.gate.Unlock()
	_ = m.clients.RecallLayouts(f.id, false, func(state.Layout) bool { return true })
	if err := m.commitSeal(f, ino, nil); !errors.Is(err, errRaced) {
		return err
	}
	return nil
}

// SealLost seals every file that is open on a volume which has been declared lost.
func (m *Manager) SealLost(ctx context.Context, volume namespace.VolumeID) error {
	return m.eachOpen(func(ino *namespace.Inode) error {
		if ino.Copies[0].Volume != volume {
			return ctx.Err()
		}
		f := m.acquire(ino.ID)
		defer m.release(f)
		return m.sealLost(f, ino)
	})
}

// eachOpen visits the open files of every share. One that vanishes meanwhile is no error.
func (m *Manager) eachOpen(fn func(*namespace.Inode) error) (err error) {
	for _, share := range m.opts.Shares {
		err = errors.Join(err, m.ns.Each(share, (*namespace.View).OpenFiles, func(ids []namespace.ID) error {
			for _, id := range ids {
				ino, err := m.ns.Inode(id)
				if err == nil && ino.Intent != nil {
					err = fn(ino)
				}
				if err != nil && !errors.Is(err, namespace.ErrStale) {
					return err
				}
			}
			return nil
		}))
	}
	return err
}

// sweepFiles looks again at what events may have missed. Its work follows the number of open files.
func (m *Manager) sweepFiles() {
	idle := func(ids []namespace.ID) error {
		for _, id := range ids {
			m.Idle(id)
		}
		return m.ctx.Err()
	}
	for _, share := range m.opts.Shares {
		_ = m.ns.Each(share, (*namespace.View).OpenFiles, idle)
		_ = m.ns.Each(share, (*namespace.View).Orphans, idle)
	}
	var noted []namespace.ID
	m.note(func() {
		for id, f := range m.files {
			if m.forgetIfIdle(f); f.tracked || f.trouble != nil {
				noted = append(noted, id)
			}
		}
	})
	_ = idle(noted)
}
