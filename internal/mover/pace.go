package mover

import (
	"context"
	"time"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/nap"
)

// purse is what a job may still read and write on one of its volumes.
type purse struct {
	volume job.Volume
	// needed is what the job has yet to spend there, if nothing has to be done twice.
	needed  int64
	balance int64
	from    time.Time // when the balance may be used
}

func newPurse(volume job.Volume, needed int64, first []job.Allowance) *purse {
	p := &purse{volume: volume, needed: needed}
	for _, a := range first {
		if a.Volume == volume.Marker.Volume {
			p.credit(a)
		}
	}
	return p
}

func (p *purse) credit(a job.Allowance) {
	p.balance, p.from = p.balance+a.Bytes, time.Now().Add(a.Wait)
}

// pacer returns the Pace of a job's transfer, or nil if neither volume has a bandwidth limit.
func (m *Mover) pacer(t *task) func(ctx context.Context, source, target int64) error {
	if t.From.Spec.Bandwidth == 0 && t.To.Spec.Bandwidth == 0 {
		return nil
	}
	from, to := newPurse(t.From, t.Size, t.Allowances), newPurse(t.To, 2*t.Size, t.Allowances)
	if t.From.Marker == t.To.Marker { // as when a pack is rewritten
		to.needed, from = 3*t.Size, to
	}
	return func(ctx context.Context, source, target int64) error {
		m.spend(ctx, t, from, source)
		m.spend(ctx, t, to, target)
		return context.Cause(ctx)
	}
}

// spend returns when n bytes may pass, or ctx has ended. While the mds is away, none may.
func (m *Mover) spend(ctx context.Context, t *task, p *purse, n int64) {
	if p.volume.Spec.Bandwidth == 0 || n == 0 {
		return
	}
	for retry := minRetry; ctx.Err() == nil; {
		if wait := time.Until(p.from); wait > 0 {
			nap.Sleep(ctx, wait)
		}
		if p.balance >= n {
			p.balance, p.needed = p.balance-n, p.needed-n
			return
		}
		if given := m.ask(ctx, t, job.Allowance{Volume: p.volume.Marker.Volume, Bytes: max(p.needed, n) - p.balance}); given != nil {
			p.credit(*given)
			continue
		}
		nap.Sleep(ctx, retry)
		retry = min(2*retry, maxRetry)
	}
}

// ask returns nil if the mds does not answer, or no longer wants the copy.
func (m *Mover) ask(ctx context.Context, t *task, want job.Allowance) *job.Allowance {
	ctx, cancel := context.WithTimeout(ctx, errand)
	defer cancel()
	beat := job.Heartbeat{Mover: m.identity(), Jobs: []job.Progress{m.ledger.progressOf(t)}, Ask: &want}
	orders, err := m.opts.Coordinator.Heartbeat(ctx, beat)
	if err != nil {
		return nil
	}
	if len(orders.Stop) > 0 {
		t.stop(errUnwanted)
	}
	return orders.Allowance
}
