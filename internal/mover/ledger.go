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

const (
	recentJobs = 100
	// rateWindow is the number of whole seconds over which the speed is measured.
	rateWindow = 5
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

// ledger is what the mover is doing and has done.
type ledger struct {
	mu                  sync.Mutex // guards the fields below
	running             map[uint64]*task
	recent              []report.Job
	done, failed, moved int64
	seconds             [rateWindow + 1]struct{ unix, bytes int64 }
	lostContact         error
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
	now := time.Now().Unix()
	l.mu.Lock()
	defer l.mu.Unlock()
	second := &l.seconds[now%int64(len(l.seconds))]
	if second.unix != now {
		second.unix, second.bytes = now, 0
	}
	second.bytes += done - t.done
	t.done = done
}

func (l *ledger) finish(t *task, err error) {
	t.lapse.Stop()
	t.stop(nil)
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.running, t.ID)
	ended := t.describe("done")
	if err != nil {
		ended.State, ended.Error = "failed", err.Error()
		l.failed++
	} else {
		l.done++
		l.moved += t.Size
	}
	l.recent = append(l.recent[max(0, len(l.recent)+1-recentJobs):], ended)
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

// Status returns the mover's totals.
func (m *Mover) Status() report.MoverStatus {
	local, _ := m.volumes.names()
	l := &m.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	status := report.MoverStatus{
		Name: m.opts.Name, Host: m.host, LocalVolumes: local,
		Running: len(l.running), Done: l.done, Failed: l.failed, BytesMoved: l.moved,
	}
	now := time.Now().Unix()
	for _, second := range l.seconds {
		if age := now - second.unix; age >= 1 && age <= rateWindow {
			status.BytesPerSecond += second.bytes
		}
	}
	status.BytesPerSecond /= rateWindow
	if l.lostContact != nil {
		status.Error = l.lostContact.Error()
	}
	return status
}

// Jobs returns the running jobs, and then those that ended lately, newest first.
func (m *Mover) Jobs() []report.Job {
	l := &m.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	jobs := []report.Job{}
	for _, id := range slices.Sorted(maps.Keys(l.running)) {
		jobs = append(jobs, l.running[id].describe("running"))
	}
	for _, ended := range slices.Backward(l.recent) {
		jobs = append(jobs, ended)
	}
	return jobs
}
