package mover

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/report"
)

var (
	errLapsed   = errors.New("the lease lapsed: the mds does not answer")
	errUnwanted = errors.New("the mds no longer wants the copy")
)

// task is a running job.
type task struct {
	job.Job
	ctx  context.Context
	stop context.CancelCauseFunc
	// lapse stops a copy that the mds has given up on, before the mds removes its target.
	lapse *time.Timer
	done  int64 // guarded by the ledger's lock
}

func (t *task) describe(state string) report.Job {
	return report.Job{Path: t.Path, From: t.From.Spec.Name, To: t.To.Spec.Name, Done: t.done, Total: t.Size, State: state}
}

// ledger is what a mover is doing for its mds.
type ledger struct {
	tally *tally

	mu          sync.Mutex // guards the fields below
	running     map[uint64]*task
	lostContact error
}

func (l *ledger) start(ctx context.Context, j job.Job, lease time.Duration) *task {
	t := &task{Job: j}
	t.ctx, t.stop = context.WithCancelCause(ctx)
	t.lapse = time.AfterFunc(lease, func() { t.stop(errLapsed) })
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running == nil {
		l.running = make(map[uint64]*task)
	}
	l.running[j.ID] = t
	return t
}

func (l *ledger) advance(t *task, done int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tally.advance(done - t.done)
	t.done = done
}

func (l *ledger) finish(t *task, err error) {
	t.lapse.Stop()
	t.stop(nil)
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.running, t.ID)
	l.tally.finish(t.describe("done"), err)
}

func (l *ledger) progress() (all []job.Progress) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, t := range l.running {
		all = append(all, job.Progress{ID: id, Done: t.done})
	}
	return all
}

func (l *ledger) progressOf(t *task) job.Progress {
	l.mu.Lock()
	defer l.mu.Unlock()
	return job.Progress{ID: t.ID, Done: t.done}
}

func (l *ledger) renewed(jobs, unwanted []job.Progress, lease time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range jobs {
		if t := l.running[p.ID]; t != nil {
			t.lapse.Reset(lease)
		}
	}
	for _, p := range unwanted {
		if t := l.running[p.ID]; t != nil {
			t.stop(errUnwanted)
		}
	}
}

// contact records the outcome of a call to the mds, and reports whether it differs from the last.
func (l *ledger) contact(err error) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	changed := (err == nil) != (l.lostContact == nil)
	l.lostContact = err
	return changed
}

func (l *ledger) describe() []report.Job {
	l.mu.Lock()
	defer l.mu.Unlock()
	jobs := []report.Job{}
	for _, id := range slices.Sorted(maps.Keys(l.running)) {
		jobs = append(jobs, l.running[id].describe("running"))
	}
	return jobs
}

// Status returns the mover's totals.
func (m *Mover) Status() report.MoverStatus {
	local, _ := m.volumes.names()
	l := &m.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	status := l.tally.totals()
	status.Name, status.Host, status.LocalVolumes, status.Running = m.opts.Name, m.host, local, len(l.running)
	if l.lostContact != nil {
		status.Error = l.lostContact.Error()
	}
	return status
}

// Jobs returns the running jobs, and then those that ended lately, newest first.
func (m *Mover) Jobs() []report.Job { return append(m.ledger.describe(), m.ledger.tally.ended()...) }
