package mover

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/tiers"
)

const (
	// parting is how long a mover that is stopping has to hand back its jobs.
	parting = 2 * time.Second
	// errand bounds a probe or a removal.
	errand = 10 * time.Second
)

// run makes one copy and reports it.
func (m *Mover) run(ctx context.Context, t *task) {
	result := job.Result{ID: t.ID}
	err := m.copy(t, &result)
	if err != nil {
		result.Fault, result.Error = m.blame(t, err), err.Error()
	}
	ctx, cancel := outlive(ctx, m.opts.Parting)
	defer cancel()
	verdict, reportErr := m.report(ctx, result)
	if verdict == job.Refused {
		// The mds removes the target too, but may have done so before it was there.
		m.removeTarget(ctx, t)
	}
	if err == nil && verdict != job.Committed {
		err = errors.Join(errors.New("the mds did not confirm the copy"), reportErr)
	}
	m.ledger.finish(t, err)
}

func (m *Mover) copy(t *task, result *job.Result) error {
	select {
	case m.turns <- struct{}{}:
		defer func() { <-m.turns }()
	case <-t.ctx.Done():
		return context.Cause(t.ctx)
	}
	from, err := m.volumes.get(t.From)
	if err != nil {
		return fmt.Errorf("%w: %w", tiers.ErrSource, err)
	}
	to, err := m.volumes.get(t.To)
	if err != nil {
		return err
	}
	transfer := tiers.Transfer{
		From: from, Source: t.Origin.Object(t.Source, t.In), To: to, Target: t.ID, Size: t.Size, Want: t.Checksum,
		Progress: func(done int64) { m.ledger.advance(t, done) }, Pace: m.pacer(t), Patience: t.Patience,
	}
	if len(t.Members) > 0 {
		return m.pack(t, transfer, result)
	}
	result.Checksum, err = tiers.Copy(t.ctx, transfer)
	return err
}

// blame finds the cause of a failure. A volume that this mover cannot even probe may be fine for
// others, so the mover takes the blame and stops offering to use it.
func (m *Mover) blame(t *task, err error) job.Fault {
	volume, fault := t.To, job.Target
	switch source := errors.Is(err, tiers.ErrSource); {
	case t.ctx.Err() != nil:
		return job.Stopped
	case source && isDamage(err):
		return job.Damaged
	case source:
		volume, fault = t.From, job.Source
	case errors.Is(err, tiers.ErrFull):
		return job.Full
	}
	ctx, cancel := context.WithTimeout(t.ctx, errand)
	defer cancel()
	if !m.volumes.reachable(ctx, volume) {
		return job.Stopped
	}
	return fault
}

func isDamage(err error) bool {
	return errors.Is(err, tiers.ErrCorrupt) || errors.Is(err, tiers.ErrNotFound)
}

// report repeats itself until the mds answers.
func (m *Mover) report(ctx context.Context, result job.Result) (job.Verdict, error) {
	for retry := minRetry; ; retry = min(2*retry, maxRetry) {
		verdict, err := m.opts.Coordinator.Report(ctx, result)
		if err == nil {
			return verdict, nil
		}
		if nap.Sleep(ctx, retry); ctx.Err() != nil {
			return job.Unknown, err
		}
	}
}

func (m *Mover) removeTarget(ctx context.Context, t *task) {
	ctx, cancel := context.WithTimeout(ctx, errand)
	defer cancel()
	to, err := m.volumes.get(t.To)
	if err == nil {
		err = to.Remove(ctx, t.ID)
	}
	if err != nil {
		m.opts.Log.Debug("leaving a refused copy to the mds", "path", t.Path, "error", err)
	}
}

// outlive returns a context that ends some time after its parent.
func outlive(parent context.Context, by time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() { time.AfterFunc(by, cancel) })
	return ctx, func() {
		stop()
		cancel()
	}
}
