package policies

import (
	"fmt"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
)

// setback is a file's run of failures.
type setback struct {
	version  uint64
	failures int
	retry    time.Time
	sources  []namespace.VolumeID // that failed, the latest last
	err      string
}

// failure is why a job ended without a copy. The zero value blames nobody.
type failure struct {
	fault job.Fault
	err   string
}

// setBack records a failure, and the source that was to blame if one was. The caller holds mu.
func (q *queue) setBack(id namespace.ID, version uint64, path, why string, source namespace.VolumeID) {
	s := q.setbacks.get(id)
	if s.version != version {
		s = setback{version: version}
	}
	s.failures++
	s.retry, s.err = time.Now().Add(q.timing.backoff(s.failures)), fmt.Sprintf("%s: %s", report.Path(path), why)
	if source != 0 {
		others := slices.DeleteFunc(slices.Clone(s.sources), func(other namespace.VolumeID) bool { return other == source })
		s.sources = slices.Concat(others, []namespace.VolumeID{source})
	}
	q.setbacks.put(id, s)
	q.failed = id
}

// forgive forgets the failures of a file that needs nothing more.
func (q *queue) forgive(id namespace.ID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.setbacks.delete(id)
}
