package data

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/tiers"
)

// lastLot is how much may be left to copy when writers are stopped for the cut-over.
const lastLot = 4 << 20

// move takes an open file to another volume while it is being written. The file gets no layouts
// meanwhile, so every change passes through the mds and is noted.
//
// Nothing of it is on record until the cut-over. After a crash the file is open where it was, with
// every write, and the replica is an abandoned reservation.
type move struct {
	job
	dirt
	object uint64 // that is being left
}

// moving returns the move that is taking a file out of an object, or nil.
func (m *Manager) moving(f *file, object uint64) (mv *move) {
	m.note(func() {
		if f.move != nil && f.move.object == object && f.move.until.IsZero() {
			mv = f.move
		}
	})
	return mv
}

// startMove starts moving an open file, unless that is under way or has just failed. Like
// inBackground, it returns a later.Error while the move runs, and then its failure.
func (m *Manager) startMove(f *file, ino *namespace.Inode, to *volume) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if f.move == nil || f.move.stale() {
		mv := &move{job: job{done: make(chan struct{})}, dirt: dirt{changes: noChanges}, object: ino.Copies[0].Object}
		f.move = mv
		f.users++
		m.spawn(func() {
			defer m.release(f)
			err := m.runMove(f, mv, to)
			if errors.Is(err, errRaced) || errors.Is(err, namespace.ErrStale) {
				err = nil // the file has been sealed, overwritten, fenced or deleted
			}
			m.finishJob(f, &mv.job, err)
		})
	}
	return f.move.outcome()
}

// current returns the file, or errRaced if it is no longer fit to be moved this way.
func (mv *move) current(m *Manager, f *file) (*namespace.Inode, error) {
	ino, err := m.ns.Inode(f.id)
	if err == nil && (ino.Intent == nil || ino.Intent.Tainted || ino.Copies[0].Object != mv.object) {
		err = errRaced
	}
	return ino, err
}

func (m *Manager) runMove(f *file, mv *move, to *volume) error {
	from, err := m.takeOver(f, mv)
	if err != nil {
		return err
	}
	objects, err := m.reserve(f.id.Share(), to, 1)
	if err != nil {
		return err
	}
	r := &replica{m: m, from: from, to: liveCopy{namespace.Copy{Volume: to.id, Object: objects[0]}, to}, progress: func(n int64) error {
		mv.copied(n)
		_, err := mv.current(m, f)
		return err
	}}
	err = m.createEmpty(&r.to)
	if err == nil {
		err = mv.converge(r)
	}
	if err == nil {
		err = m.finishMove(f, mv, r)
	}
	if err == nil {
		return nil
	}
	m.abandon(f.id.Share(), m.opts.Settle, r.to.Object)
	if _, raced := mv.current(m, f); raced != nil { // which explains an object that has gone
		return raced
	}
	if errors.Is(err, tiers.ErrFull) { // it was chosen with its garbage counted as free
		to.Suspect()
		return cmp.Or(m.awaitGarbage(to), err)
	}
	return err
}

// takeOver returns a file's object once only the mds can change it: the layouts are back, and a
// write that was dropped in flight would be refused. A layout that has to be fenced taints the
// file, which is then relocated instead.
func (m *Manager) takeOver(f *file, mv *move) (from liveCopy, err error) {
	err = later.Retry(m.ctx, func() error {
		f.gate.Lock() // a grant that began before the move finishes first
		defer f.gate.Unlock()
		if _, err := mv.current(m, f); err != nil {
			return err
		}
		return m.clients.RecallLayouts(f.id, false, func(state.Layout) bool { return true })
	})
	if err != nil {
		return from, err
	}
	f.attrs.Lock()
	defer f.attrs.Unlock()
	ino, err := mv.current(m, f)
	if err != nil {
		return from, err
	}
	if ino.Intent.Holder != 0 {
		m.note(func() { f.troubled().abandoned = true })
	}
	if err := m.shutOut(f, ino); err != nil {
		return from, err
	}
	v, err := m.reach(ino.Copies[0])
	return liveCopy{ino.Copies[0], v}, err
}

func (m *Manager) createEmpty(s *liveCopy) error {
	owner := m.opts.Owners.Fresh(0)
	return m.call(s.volume, func(ctx context.Context) error {
		obj, err := s.volume.writable.Create(ctx, s.Object, owner)
		if s.Handle = obj.Handle; s.volume.direct != nil {
			s.Owner = owner
		}
		return err
	})
}

// converge copies the whole object, and then what has changed meanwhile, until little is left or
// another pass would not help. Each pass is smaller than the last, so this ends.
func (mv *move) converge(r *replica) error {
	mv.take(false)
	_, err := r.apply(changes{spans: []span{{0, math.MaxInt64}}})
	for enough := int64(math.MaxInt64); err == nil; {
		left := mv.pending()
		if left <= lastLot || left > enough {
			break
		}
		enough = left / 4 * 3
		_, err = r.apply(mv.take(true))
	}
	return err
}

// finishMove stops the writers, copies the rest, and points the file at the replica. That has every
// write, synced. The verifier changes with the object, so clients resend what they had not committed.
func (m *Manager) finishMove(f *file, mv *move, r *replica) error {
	f.gate.Lock()
	defer f.gate.Unlock()
	f.attrs.Lock()
	defer f.attrs.Unlock()
	was, err := mv.current(m, f)
	if err != nil {
		return err
	}
	info, err := r.apply(mv.take(false))
	if err == nil {
		err = m.stamp(r.to.volume, r.to.Copy)
	}
	if err != nil {
		return err
	}
	return m.switchObject(f, was, r.to.Copy, info, 0)
}

// changing runs a change to a range of an open file's object. A move, if there is one, may put it
// off, and is told of it even if it fails: it may have been made in part.
func (m *Manager) changing(t target, from, to int64, change func(context.Context) error) error {
	if mv := m.moving(t.file, t.Object); mv != nil {
		if err := mv.admit(); err != nil {
			return err
		}
		defer mv.wrote(from, to)
	}
	return m.mutate(t, change)
}
