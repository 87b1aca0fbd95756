package data

import (
	"errors"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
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
