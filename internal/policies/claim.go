package policies

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/tiers"
)

// worker is a mover as it last described itself.
type worker struct {
	job.Mover
	seen time.Time
}

func (w *worker) has(m *tiers.Member) bool { return slices.Contains(w.Local, m.Spec.Name) }

// reaches knows that a folder's path means something else on another machine.
func (w *worker) reaches(m *tiers.Member) bool {
	return m != nil && m.Health().Up && !slices.Contains(w.Unreachable, m.Spec.Name) && (w.has(m) || !strings.HasPrefix(m.Spec.URL, "/"))
}

// route returns the source from which a mover would do a job, or zero if it cannot, and whether one
// end is in its own file system.
func (e *Engine) route(w *worker, m *move) (source namespace.VolumeID, local bool) {
	target := e.member(m.target)
	if !w.reaches(target) {
		return 0, false
	}
	for _, id := range m.sources {
		switch from := e.member(id); {
		case !w.reaches(from):
		case w.has(from):
			return id, true
		case source == 0:
			source = id
		}
	}
	return source, source != 0 && w.has(target)
}

// anyMover reports whether some mover can do a job, locally if that is asked. The caller holds the
// queue's lock.
func (e *Engine) anyMover(m *move, locally bool) bool {
	for _, w := range e.queue.movers {
		if source, local := e.route(w, m); source != 0 && (local || !locally) {
			return true
		}
	}
	return false
}

// greet records that a mover is alive. The caller holds mu.
func (q *queue) greet(mover job.Mover) *worker {
	w := &worker{mover, time.Now()}
	q.movers[mover.Name] = w
	return w
}

// nextLook returns how soon a job may have waited long enough, for company or for another mover.
func (q *queue) nextLook() time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, l := range q.lanes {
		if l.packed > 0 {
			return min(q.timing.linger(), q.timing.LocalWait) / 2
		}
	}
	return q.timing.LocalWait / 2
}

// claim takes jobs for a mover, by rank and then evenly from the volumes' lanes.
func (e *Engine) claim(req job.Request) (claimed []*move, epoch uint64, changed <-chan struct{}) {
	q := e.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	w := q.greet(req.Mover)
	if req.Epoch != q.epoch { // it may have more volumes locally than it knows
		return nil, q.epoch, q.changed
	}
	slots, throttled, running := req.Max, 0, make(map[namespace.VolumeID]int)
	count := func(m *move) {
		if running[m.target]++; e.throttled(m, m.source.Volume) {
			throttled++
		}
	}
	for _, m := range q.leased {
		if m.mover == w.Name {
			slots++
			count(m)
		}
	}
	var targets []namespace.VolumeID
	for target, l := range q.lanes {
		if len(l.waiting) > 0 {
			targets = append(targets, target)
		}
	}
	for len(claimed) < req.Max && len(targets) > 0 {
		target := slices.MinFunc(targets, func(a, b namespace.VolumeID) int {
			return cmp.Or(cmp.Compare(q.lanes[a].first(), q.lanes[b].first()), running[a]-running[b])
		})
		// Neither a slow volume nor long jobs under a bandwidth limit may fill all of a mover's slots.
		if running[target] < slots-slots/4 {
			if m := e.claimFrom(q.lanes[target], w, throttled < slots-slots/2); m != nil {
				claimed = append(claimed, m)
				count(m)
				continue
			}
		}
		targets = slices.DeleteFunc(targets, func(id namespace.VolumeID) bool { return id == target })
	}
	return claimed, q.epoch, q.changed
}

func (e *Engine) claimFrom(l *lane, w *worker, takesThrottled bool) *move {
	now, crowded := time.Now(), l.crowded()
	takes := func(m *move) namespace.VolumeID {
		source, local := e.route(w, m)
		if source == 0 || !takesThrottled && e.throttled(m, source) ||
			!local && now.Sub(m.queued) < e.opts.Timing.LocalWait && e.anyMover(m, true) {
			return 0
		}
		return source
	}
	for i, m := range l.waiting {
		if m.packed && !crowded && now.Sub(m.queued) < e.opts.Timing.linger() {
			continue
		}
		source := takes(m)
		if source == 0 {
			continue
		}
		if m.mover, m.source.Volume = w.Name, source; m.packed {
			m = e.gather(l, i, takes)
		}
		if l.prune(func(m *move) bool { return m.mover != "" }); crowded && !l.crowded() {
			nap.Wake(e.queue.wake) // its line can move up
		}
		return m
	}
	return nil
}
