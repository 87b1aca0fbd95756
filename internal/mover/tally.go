package mover

import (
	"slices"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/report"
)

const (
	recentJobs = 100
	// rateWindow is the number of whole seconds over which the speed is measured.
	rateWindow = 5
)

// tally is what a mover, or a whole Crew, has done. Its lock is taken after a ledger's.
type tally struct {
	mu                  sync.Mutex // guards the fields below
	recent              []report.Job
	done, failed, moved int64
	seconds             [rateWindow + 1]struct{ unix, bytes int64 }
}

func (t *tally) advance(bytes int64) {
	now := time.Now().Unix()
	t.mu.Lock()
	defer t.mu.Unlock()
	second := &t.seconds[now%int64(len(t.seconds))]
	if second.unix != now {
		second.unix, second.bytes = now, 0
	}
	second.bytes += bytes
}

func (t *tally) finish(j report.Job, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil {
		j.State, j.Error = "failed", err.Error()
		t.failed++
	} else {
		t.done++
		t.moved += j.Total
	}
	t.recent = append(t.recent[max(0, len(t.recent)+1-recentJobs):], j)
}

func (t *tally) totals() report.MoverStatus {
	now := time.Now().Unix()
	t.mu.Lock()
	defer t.mu.Unlock()
	status := report.MoverStatus{Done: t.done, Failed: t.failed, BytesMoved: t.moved}
	for _, second := range t.seconds {
		if age := now - second.unix; age >= 1 && age <= rateWindow {
			status.BytesPerSecond += second.bytes
		}
	}
	status.BytesPerSecond /= rateWindow
	return status
}

// ended lists the latest jobs, newest first.
func (t *tally) ended() []report.Job {
	t.mu.Lock()
	defer t.mu.Unlock()
	jobs := slices.Clone(t.recent)
	slices.Reverse(jobs)
	return jobs
}
