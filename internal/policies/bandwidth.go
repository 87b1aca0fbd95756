package policies

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/namespace"
)

// A volume's bandwidth is one token bucket, here. Jobs draw on it a slice at a time and in turn, so
// the limit holds however many movers there are, and what a slow job leaves goes to the others.
const (
	// slicesPerSecond sizes the slices while jobs are few. With more, each has a turn a second.
	slicesPerSecond = 10
	// leastSlice keeps a great many jobs from flooding the mds with calls.
	leastSlice = 1 << 20
)

// meter is the bandwidth of one volume.
type meter struct {
	limiter *rate.Limiter
	jobs    int       // that are leased, and read or write there
	drawn   time.Time // when the last slice is due
}

// draw takes the next slice, of at most want bytes.
func (m *meter) draw(now time.Time, bandwidth, want int64) (bytes int64, wait time.Duration) {
	largest := max(bandwidth/slicesPerSecond, 1)
	burst := int(2 * largest) // room for two slices, so that none of the time that a mover takes to ask is lost
	if m.limiter == nil {
		m.limiter = rate.NewLimiter(rate.Limit(bandwidth), burst)
	} else if m.limiter.Limit() != rate.Limit(bandwidth) {
		m.limiter.SetLimitAt(now, rate.Limit(bandwidth))
		m.limiter.SetBurstAt(now, burst)
	}
	bytes = min(want, largest, max(bandwidth/int64(max(m.jobs, 1)), leastSlice))
	wait = m.limiter.ReserveN(now, int(bytes)).DelayFrom(now)
	m.drawn = now.Add(wait)
	return bytes, wait
}

// draws reports whether jobs use a volume's bandwidth, or have within a second: a run of small ones has gaps.
func (q *queue) draws(volume namespace.VolumeID) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	m := q.meter(volume)
	return m.jobs > 0 || time.Since(m.drawn) < time.Second
}

// meter makes one if need be. The caller holds mu.
func (q *queue) meter(volume namespace.VolumeID) *meter {
	if q.meters[volume] == nil {
		q.meters[volume] = &meter{}
	}
	return q.meters[volume]
}

// bandwidth returns this group's part of a volume's limit, or zero. The groups that draw on it have equal parts.
func (e *Engine) bandwidth(volume namespace.VolumeID) int64 {
	if m := e.member(volume); m != nil && m.Spec.Bandwidth > 0 {
		return max(m.Spec.Bandwidth/int64(1+m.Others().Busy), 1)
	}
	return 0
}

// allow answers a request for bytes.
func (e *Engine) allow(ask job.Allowance) job.Allowance {
	volume := namespace.VolumeID(ask.Volume)
	given := job.Allowance{Volume: ask.Volume, Bytes: ask.Bytes}
	if bandwidth := e.bandwidth(volume); bandwidth > 0 {
		e.queue.mu.Lock()
		defer e.queue.mu.Unlock()
		given.Bytes, given.Wait = e.queue.meter(volume).draw(time.Now(), bandwidth, ask.Bytes)
	}
	return given
}

// firstAllowances go with the grant, so that a small job never has to ask.
func (e *Engine) firstAllowances(j job.Job) (first []job.Allowance) {
	if j.From.Spec.Bandwidth > 0 && j.Size > 0 {
		first = append(first, e.allow(job.Allowance{Volume: j.From.Marker.Volume, Bytes: j.Size}))
	}
	if j.To.Spec.Bandwidth > 0 && j.Size > 0 { // it is written and read back
		first = append(first, e.allow(job.Allowance{Volume: j.To.Marker.Volume, Bytes: 2 * j.Size}))
	}
	return first
}

// throttled reports whether a job needs more than a second of the limit on one of its volumes.
func (e *Engine) throttled(m *move, source namespace.VolumeID) bool {
	from, to := e.bandwidth(source), e.bandwidth(m.target)
	return from > 0 && m.size > from || to > 0 && 2*m.size > to
}
