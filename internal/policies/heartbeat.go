package policies

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/tiers"
)

// largeCopy is the size from which a copy waits out an outage rather than start again.
const largeCopy = 32 << 20

// Heartbeat implements job.Coordinator.
func (e *Engine) Heartbeat(_ context.Context, beat job.Heartbeat) (orders job.Orders, err error) {
	if beat.Leaving {
		e.queue.lapse(beat.Mover.Name)
		return orders, nil
	}
	for i, m := range e.queue.renew(beat) {
		if m == nil || !e.stillWanted(m) || e.stranded(m) {
			orders.Stop = append(orders.Stop, beat.Jobs[i])
		}
	}
	if beat.Ask != nil && len(orders.Stop) == 0 {
		orders.Allowance = new(e.allow(*beat.Ask))
	}
	return orders, nil
}

// renew returns the move of each job, or nil for one that has ended.
func (q *queue) renew(beat job.Heartbeat) []*move {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.greet(beat.Mover)
	moves := make([]*move, len(beat.Jobs))
	for i, p := range beat.Jobs {
		if moves[i] = q.leased[p.ID]; moves[i] != nil {
			moves[i].expires, moves[i].done = time.Now().Add(q.timing.Lease), p.Done
		}
	}
	return moves
}

// patience is how long a job is worth keeping while one of its volumes is down.
func (e *Engine) patience(m *move) time.Duration {
	if m.size < largeCopy {
		return 0
	}
	return e.opts.Timing.Lease
}

// stranded reports whether one of a job's volumes is gone, or has been down for too long.
func (e *Engine) stranded(m *move) bool {
	return slices.ContainsFunc([]*tiers.Member{e.member(m.source.Volume), e.member(m.target)}, func(v *tiers.Member) bool {
		if v == nil {
			return true
		}
		h := v.Health()
		return h.Lost || !h.Up && time.Since(h.Since) >= e.patience(m)
	})
}

// lapse makes a mover's leases run out now.
func (q *queue) lapse(mover string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, m := range q.leased {
		if m.mover == mover {
			m.expires = time.Time{}
		}
	}
}

// watchLeases ends the jobs of movers that have gone silent.
func (e *Engine) watchLeases(ctx context.Context) {
	for nap.Sleep(ctx, e.opts.Timing.Tick) {
		for _, m := range e.expire() {
			e.log.Warn("a mover's lease has lapsed", "mover", m.mover, "path", m.path)
			// After a failure the job stays expired, and has another turn.
			_ = e.end(m, func() error {
				return e.giveUp(m, e.opts.Timing.Settle, failure{job.Stopped, "mover " + m.mover + " went silent"})
			})
		}
	}
}

// expire forgets silent movers, and sends back the jobs that no mover can do, which would clog their
// lanes. It returns the jobs whose leases have lapsed, for the caller to end.
func (e *Engine) expire() (lapsed []*move) {
	q, now := e.queue, time.Now()
	q.mu.Lock()
	defer q.mu.Unlock()
	for name, w := range q.movers {
		if now.Sub(w.seen) > q.timing.Lease {
			delete(q.movers, name)
		}
	}
	for _, l := range q.lanes {
		for _, m := range slices.Clone(l.waiting) {
			if len(q.movers) > 0 && now.Sub(m.queued) > q.timing.LocalWait+q.timing.Tick && !e.anyMover(m, false) {
				why := fmt.Sprintf("no mover can reach both %s and a copy", e.volumeName(m.target))
				q.finishLocked(m, false, failure{job.Stopped, why})
			}
		}
	}
	for _, m := range q.leased {
		if m.ending == nil && now.After(m.expires) {
			m.ending = make(chan struct{})
			lapsed = append(lapsed, m)
		}
	}
	return lapsed
}
