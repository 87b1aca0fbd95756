package policies

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
)

const (
	// laneDepth is how many jobs wait in memory for one volume. The rest wait in its line.
	laneDepth = 256
	// packDepth is the same while small files are among them, so that a whole pack can gather.
	packDepth = job.MaxMembers
	// restAfter is the number of failures in a row after which a volume is not chosen for a while.
	restAfter = 3
)

// queue is all the work that is in memory. Whenever a piece ends, its file is evaluated again.
type queue struct {
	timing Timing
	wake   chan struct{} // wakes the loop

	mu       sync.Mutex // guards the fields below
	lanes    map[namespace.VolumeID]*lane
	byFile   map[namespace.ID][]*move
	leased   map[uint64]*move
	checking map[namespace.ID]bool
	rechecks map[namespace.ID]*finding
	setbacks recent[namespace.ID, setback]
	failed   namespace.ID // the last file to have a setback
	verdicts recent[uint64, job.Verdict]
	movers   map[string]*worker
	meters   map[namespace.VolumeID]*meter
	epoch    uint64
	changed  chan struct{} // closed when a mover that waits should look again
}

func newQueue(timing Timing) *queue {
	return &queue{
		timing: timing, wake: make(chan struct{}, 1),
		lanes: make(map[namespace.VolumeID]*lane), byFile: make(map[namespace.ID][]*move), leased: make(map[uint64]*move),
		checking: make(map[namespace.ID]bool), rechecks: make(map[namespace.ID]*finding), movers: make(map[string]*worker),
		meters: make(map[namespace.VolumeID]*meter), epoch: rand.Uint64(), changed: make(chan struct{}),
	}
}

// announce wakes the movers that wait. The caller holds mu.
func (q *queue) announce() {
	close(q.changed)
	q.changed = make(chan struct{})
}

func (q *queue) volumesChanged() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.epoch++
	q.announce()
	nap.Wake(q.wake)
}

func (q *queue) volumeEpoch() uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.epoch
}

// lane makes one if need be. The caller holds mu.
func (q *queue) lane(volume namespace.VolumeID) *lane {
	if q.lanes[volume] == nil {
		q.lanes[volume] = &lane{}
	}
	return q.lanes[volume]
}

// places returns how many more jobs for a volume, or checks, can be taken on.
func (q *queue) places(volume namespace.VolumeID) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if volume == checks {
		return laneDepth - len(q.checking)
	}
	return q.lane(volume).places()
}

// reshapes reports whether copies on a volume are being packed, unpacked or rewritten, and not in vain.
func (q *queue) reshapes(volume namespace.VolumeID) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.lane(volume).reshapes > 0 && q.lane(volume).failures == 0
}

// load returns the bytes on their way to a volume, and whether it is resting after failures.
func (q *queue) load(volume namespace.VolumeID) (incoming int64, resting bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if l := q.lanes[volume]; l != nil {
		return l.bytes, time.Now().Before(l.rest)
	}
	return 0, false
}

// incoming returns the bytes on their way to each volume.
func (q *queue) incoming() map[namespace.VolumeID]int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	bytes := make(map[namespace.VolumeID]int64, len(q.lanes))
	for volume, l := range q.lanes {
		bytes[volume] = l.bytes
	}
	return bytes
}

func (q *queue) empty() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, l := range q.lanes {
		if time.Now().Before(l.rest) {
			return false
		}
	}
	return len(q.byFile)+len(q.checking)+len(q.rechecks) == 0
}

// add reports whether there was a place for the job. It takes that of a job of a later rank.
func (q *queue) add(m *move) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lane(m.target)
	if l.places() <= 0 {
		last := l.waiting[len(l.waiting)-1]
		if last.rank <= m.rank {
			return false
		}
		q.remove(last)
		q.recheck(last.file, nil)
	}
	at := sort.Search(len(l.waiting), func(i int) bool { return l.waiting[i].rank > m.rank })
	m.queued = time.Now()
	l.waiting, l.bytes = slices.Insert(l.waiting, at, m), l.bytes+m.size
	q.byFile[m.file] = append(q.byFile[m.file], m)
	if m.replaces != 0 {
		l.reshapes++
	}
	if m.packed {
		l.packed++
	}
	if !m.packed || l.packed == 1 || l.crowded() { // movers look in on a pack that is gathering
		q.announce()
	}
	return true
}

// withdraw takes back a file's jobs that no mover has yet.
func (q *queue) withdraw(id namespace.ID) (withdrawn []*move) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, m := range slices.Clone(q.byFile[id]) {
		if m.mover == "" {
			q.remove(m)
			withdrawn = append(withdrawn, m)
		}
	}
	return withdrawn
}

// remove forgets a job. The caller holds mu.
func (q *queue) remove(m *move) {
	same := func(other *move) bool { return other == m }
	l := q.lane(m.target)
	if l.bytes -= m.size; m.mover == "" {
		l.prune(same)
	}
	if m.replaces != 0 {
		l.reshapes--
	}
	q.release(m)
	if q.byFile[m.file] = slices.DeleteFunc(q.byFile[m.file], same); len(q.byFile[m.file]) == 0 {
		delete(q.byFile, m.file)
	}
}

// release ends a job's lease, if it has one. The caller holds mu.
func (q *queue) release(m *move) {
	if q.leased[m.object] != nil {
		delete(q.leased, m.object)
		q.meter(m.source.Volume).jobs--
		q.meter(m.target).jobs--
	}
}

// finish ends a job that has succeeded, failed or become pointless.
func (q *queue) finish(m *move, committed bool, why failure) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.finishLocked(m, committed, why)
}

func (q *queue) finishLocked(m *move, committed bool, why failure) {
	switch l := q.lane(m.target); {
	case committed:
		if l.failures = 0; m.object != 0 {
			q.verdicts.put(m.object, job.Committed)
		}
	case why.fault == job.Target || why.fault == job.Full:
		if l.failures++; l.failures >= restAfter {
			l.rest = time.Now().Add(q.timing.backoff(l.failures - restAfter + 1))
		}
	}
	q.release(m)
	for _, m := range m.copies() {
		q.remove(m)
		if why.fault == job.Source || why.fault == job.Damaged {
			q.setBack(m.file, m.version, m.path, why.err, m.source.Volume)
		} else if why.fault != "" {
			q.setBack(m.file, m.version, m.path, why.err, 0)
		}
		q.recheck(m.file, nil)
	}
	if !m.packed { // a member frees no slot
		q.announce()
	}
}

// fileState is what the queue knows of one version of a file.
type fileState struct {
	incoming, reading   []uint32
	checking, reshaping bool
	retry               time.Time
	failedSources       []namespace.VolumeID
	failure             string
}

func (q *queue) state(id namespace.ID, version uint64) fileState {
	q.mu.Lock()
	defer q.mu.Unlock()
	state := fileState{checking: q.checking[id]}
	for _, m := range q.byFile[id] {
		if m.version == version && m.replaces != 0 {
			state.reshaping = true
		} else if m.version == version {
			state.incoming = append(state.incoming, uint32(m.target))
			state.reading = append(state.reading, uint32(cmp.Or(m.source.Volume, m.sources[0])))
		}
	}
	if s := q.setbacks.get(id); s.version == version {
		state.retry, state.failedSources, state.failure = s.retry, s.sources, s.err
	}
	return state
}
