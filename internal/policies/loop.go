package policies

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
)

// page is about the most files that one transaction evaluates for one reason.
const page = 256

// loop is the one goroutine that plans. Only the first group of its fields is shared.
type loop struct {
	e          *Engine
	idleChecks chan chan bool
	reapplied  atomic.Bool
	// unreadable maps the files whose records cannot be evaluated to why. They are passed over.
	unreadable sync.Map

	outlook    outlook
	standings  map[namespace.VolumeID]string
	sweeps     []*sweep
	nextChore  time.Time
	walkIsNext bool
	room       roomWatch
	passedOver int
	// pruned is set when a walk has skipped a folder, in which files may have stopped being blocked.
	pruned bool
}

func newLoop(e *Engine) *loop {
	return &loop{e: e, idleChecks: make(chan chan bool), standings: make(map[namespace.VolumeID]string)}
}

// reconsider tells the loop that the objectives have changed.
func (l *loop) reconsider() {
	l.reapplied.Store(true)
	nap.Wake(l.e.queue.wake)
}

func (l *loop) run(ctx context.Context) {
	// Until its first probe a volume would pass for down, and all its files would be evaluated.
	l.e.opts.Volumes.Settle(ctx)
	l.sweepLines(moving, blocked, cramped, scheduled)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for failures := 0; ; {
		select {
		case <-ctx.Done():
			return
		case answer := <-l.idleChecks:
			answer <- l.idle()
			continue
		case <-timer.C:
		case <-l.e.ns.DueChanged():
		case <-l.e.queue.wake:
		}
		next, err := l.round()
		if err != nil && ctx.Err() == nil {
			failures++
			l.e.log.Error("cannot evaluate objectives; will try again", "error", err)
			l.sweepLines(moving) // their rechecks were in the transaction that failed
			nap.Sleep(ctx, l.e.opts.Timing.backoff(min(failures, 4)))
		} else {
			failures = 0
		}
		timer.Reset(time.Until(next))
	}
}

// round does a bounded share of each kind of work, and returns when there will be more.
func (l *loop) round() (next time.Time, err error) {
	if err := l.look(false); err != nil {
		return next, err
	}
	next = l.outlook.taken.Add(l.e.opts.Timing.Tick)
	walks := false
	for _, share := range l.e.shares {
		w, err := l.findWork(share.ID)
		if err == nil {
			err = l.evaluate(share.ID, w.files, w.findings)
		}
		if err != nil {
			return time.Time{}, err
		}
		if len(w.files) > 0 {
			w.next = time.Now()
		}
		next, walks = soonest(next, w.next), walks || w.walks
	}
	if !walks && l.pruned {
		l.pruned = false
		l.sweepLines(blocked, cramped, scheduled)
	}
	if walks || len(l.sweeps) > 0 {
		err = l.chore(walks)
		next = soonest(next, l.nextChore)
	}
	return next, err
}

// work is what one share has waiting.
type work struct {
	files    []namespace.ID
	findings map[namespace.ID]*finding
	next     time.Time
	walks    bool
}

func (l *loop) findWork(share namespace.ShareID) (w work, err error) {
	w.findings = l.e.queue.takeRechecks(share, page)
	w.files = slices.Collect(maps.Keys(w.findings))
	err = l.e.ns.View(share, func(v *namespace.View) error {
		w.walks = len(l.readable(walking.list(v, 0, 1+l.passedOver))) > 0
		for _, waiting := range occupied(v, firstQueue) {
			if places := l.e.queue.places(waiting.volume()); places >= laneDepth/2 && len(w.files) < 2*page {
				w.files = append(w.files, l.readable(waiting.list(v, 0, places+l.passedOver))...)
			}
		}
		due, next := v.Due(time.Now(), page+l.passedOver)
		rung, nextAlarm := v.Expired(namespace.Alarm, time.Now(), page+l.passedOver)
		w.files, w.next = slices.Concat(w.files, due, rung), soonest(next, nextAlarm)
		return nil
	})
	w.files = l.readable(w.files)
	return w, err
}

func (l *loop) readable(ids []namespace.ID) []namespace.ID {
	if l.passedOver == 0 {
		return ids
	}
	return slices.DeleteFunc(ids, l.isUnreadable)
}

func (l *loop) isUnreadable(id namespace.ID) bool {
	_, found := l.unreadable.Load(id)
	return found
}

// fileError is the failure of one file's evaluation.
type fileError struct {
	id  namespace.ID
	err error
}

func (e *fileError) Error() string { return fmt.Sprintf("inode %#x: %v", e.id, e.err) }

// evaluate plans for files, and acts, in one transaction.
func (l *loop) evaluate(share namespace.ShareID, ids []namespace.ID, findings map[namespace.ID]*finding) error {
	if len(ids) == 0 {
		return nil
	}
	return l.transact(share, func(b *batch) error {
		b.findings = findings
		for _, id := range ids {
			if err := b.evaluate(id); err != nil {
				return err
			}
		}
		return nil
	})
}

// transact runs a batch, again without any file that spoils it, and then what has to follow it.
func (l *loop) transact(share namespace.ShareID, fn func(*batch) error) error {
	for {
		var b *batch
		err := l.e.ns.Update(share, func(tx *namespace.Tx) error {
			b = &batch{loop: l, tx: tx, seen: make(map[namespace.ID]bool)}
			b.packedExports = sync.OnceValue(func() bool { return l.e.hasPackedExport(&tx.View) })
			return fn(b)
		})
		if bad, ok := errors.AsType[*fileError](err); ok {
			l.e.log.Error("passing over a file; run `mds check`", "error", bad)
			l.unreadable.Store(bad.id, bad)
			l.passedOver++
			continue
		}
		if err == nil {
			b.followUp()
		}
		return err
	}
}

// Idle reports whether all is done that can be: no file is due, unless it is blocked, and no volume
// that is up has garbage.
func (e *Engine) Idle(ctx context.Context) bool {
	answer := make(chan bool, 1)
	select {
	case e.loop.idleChecks <- answer:
		return <-answer
	case <-ctx.Done():
	case <-e.ctx.Done():
	}
	return false
}

func (l *loop) idle() bool {
	quiet := l.e.queue.empty() // or the look may count a job twice, and hide room
	idle := l.look(true) == nil && quiet && len(l.sweeps) == 0 && !l.pruned && !l.room.grown && l.e.evictor.idle() &&
		l.e.repacker.idle() && l.e.queue.empty() && l.e.uses.empty()
	for _, share := range l.e.shares {
		err := l.e.ns.View(share.ID, func(v *namespace.View) error {
			rung, _ := v.Expired(namespace.Alarm, time.Now(), 1)
			unsurveyed, _ := v.DueFamilies(time.Now(), 1)
			idle = idle && rung == nil && unsurveyed == nil
			first := v.NextDue(time.UnixMilli(0))
			idle = idle && (first.IsZero() || !first.Before(blocked.time())) && occupied(v, firstQueue) == nil
			for _, m := range l.e.opts.Volumes.All() {
				garbage := v.Garbage(namespace.VolumeID(m.ID), namespace.Garbage{}, walking.time(), 1)
				idle = idle && (garbage == nil || !m.Health().Up)
			}
			return nil
		})
		idle = idle && err == nil
	}
	return idle
}
