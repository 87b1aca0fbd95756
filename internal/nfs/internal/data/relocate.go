package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/tiers"
)

// A failed job's error is the answer for this long, so that clients hear it and it is not repeated
// in a tight loop.
const failureTicks = 2

// job is a copy that writers of a file are waiting for. Manager.mu guards it.
type job struct {
	done  chan struct{}
	until time.Time // zero while it runs; then, how long a failure is remembered
	err   error
}

func (j *job) stale() bool {
	return !j.until.IsZero() && (j.err == nil || time.Now().After(j.until))
}

// inBackground starts work unless the file has a job already. It returns a later.Error while that
// runs, and then its failure. The work outlives the request that asked for it.
func (m *Manager) inBackground(f *file, work func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if f.job == nil || f.job.stale() {
		j := &job{done: make(chan struct{})}
		f.job = j
		m.spawn(func() { m.finishJob(f, j, unraced(work)) })
	}
	return f.job.outcome()
}

func (m *Manager) finishJob(f *file, j *job, err error) {
	if err != nil && m.ctx.Err() == nil && !errors.Is(err, namespace.ErrStale) {
		m.opts.Log.Warn("cannot give a file a new backing file yet", "file", f.id, "error", err)
	}
	m.note(func() { j.until, j.err = time.Now().Add(failureTicks*m.opts.Tick), err })
	close(j.done)
}

// outcome is what to tell those who wait for a job that is not stale.
func (j *job) outcome() error {
	switch {
	case j.until.IsZero():
		return &later.Error{Why: "the file is being copied", Ready: j.done}
	case later.Is(j.err):
		return &later.Error{Why: j.err.Error()}
	default:
		return j.err
	}
}

// duplicate copies an object to a new one, ready to be written, which the caller must commit or abandon.
func (m *Manager) duplicate(from source, size int64, want uint64, p placement) (namespace.Copy, uint64, error) {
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

// writerTicks is how long a copy that was brought back is kept for its writer.
const writerTicks = 60

// bringBack gives a sealed file that is only in S3, in packs, in a source or on closed volumes a copy that can be written.
func (m *Manager) bringBack(id namespace.ID, who Actor) error {
	ino, err := m.ns.Inode(id)
	if err != nil || ino.Intent != nil || len(ino.Copies) == 0 {
		return err
	}
	sources, err := m.sources(ino.Copies, who)
	if err != nil {
		return err
	}
	p, err := m.placementOf(ino, who.Host)
	if err != nil {
		return err
	}
	c, sum, err := m.duplicate(sources[0], ino.Size, ino.Checksum, p)
	if errors.Is(err, tiers.ErrSource) && (errors.Is(err, tiers.ErrCorrupt) || errors.Is(err, tiers.ErrNotFound)) {
		return m.markDamaged(ino, sources[0])
	}
	if err != nil {
		return err
	}
	_, err = m.changeSealed(ino, func(tx *namespace.Tx, ino *namespace.Inode) error {
		ino.Copies, ino.Checksum = append(ino.Copies, c), sum
		// The objectives may forbid this copy. They get their say if the writer does not turn up.
		ino.MakeDue(tx.Now.Add(writerTicks * m.opts.Tick))
		return nil
	})
	if err != nil {
		m.abandon(p.share, m.opts.Settle, c.Object)
	}
	return err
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
	old := source{Copy: ino.Copies[0]}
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

func (m *Manager) cutOver(f *file, was *namespace.Inode, old source, fresh namespace.Copy, size int64, sum uint64) error {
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

// How long a writer waits for garbage to be deleted from a full volume.
const garbageWait = 10 * time.Second

// makeRoom moves a file off a volume that has filled under it. Only the writes that need room wait.
// With nowhere to go it fails with tiers.ErrFull, unless deleting garbage may yet free some space.
func (m *Manager) makeRoom(t target) error {
	t.volume.Suspect()
	const headroom = 1 << 20
	room := max(t.room, headroom)
	var since time.Time
	m.note(func() {
		if t.troubled().full.IsZero() {
			t.trouble.full = time.Now()
		}
		since, t.trouble.room = t.trouble.full, room
	})
	if mv := m.moving(t.file, t.Object); mv != nil {
		return &later.Error{Why: "the file is being moved off a full volume", Ready: mv.done}
	}
	info, err := m.stat(t.volume, t.Copy)
	if err != nil {
		return err
	}
	if to, err := m.refuge(t.ino, t.volume, info.Size+room); err == nil {
		return m.startMove(t.file, t.ino, to)
	}
	if err := m.awaitGarbage(t.volume); err != nil && time.Since(since) < garbageWait {
		return err
	}
	return fmt.Errorf("volume %s: %w, and no other has room", t.volume.Spec.Name, tiers.ErrFull)
}

// awaitGarbage returns a later.Error if a full volume has garbage, which is deleted when its room is needed.
func (m *Manager) awaitGarbage(v *volume) error {
	if used, err := m.usage(v.id); err == nil && used.Garbage+v.Others().Garbage > 0 {
		return &later.Error{Why: "garbage is being deleted from volume " + v.Spec.Name}
	}
	return nil
}
