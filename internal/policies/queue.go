package policies

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/report"
)

const (
	// laneDepth is how many jobs wait in memory for one volume. The rest wait in its line.
	laneDepth = 256
	// packDepth is the same while small files are among them, so that a whole pack can gather.
	packDepth = job.MaxMembers
	// restAfter is the number of failures in a row after which a volume is not chosen for a while.
	restAfter = 3
	// remembered is how many setbacks and verdicts are sure to be kept.
	remembered = 1 << 16
)

// move is one copy to make, or the job that makes a pack of several. The queue's lock guards the
// second group of fields.
type move struct {
	file    namespace.ID
	version uint64
	size    int64
	path    string
	sources []namespace.VolumeID
	target  namespace.VolumeID
	rank    rank
	queued  time.Time
	packed  bool
	// replaces is the copy on the target, if any, that is both the source and what this one is to replace.
	replaces uint64
	// members and readership are settled before the job is leased. Only a pack has members, and
	// only they are in lanes and byFile.
	members    []*move
	readership namespace.Readership

	mover   string // empty while it waits
	source  namespace.Copy
	object  uint64 // zero until the target is reserved
	summed  bool   // the mover was told the checksum
	expires time.Time
	done    int64
	ending  chan struct{} // set while the job is being committed or abandoned; closed after
}

// setback is a file's run of failures.
type setback struct {
	version  uint64
	failures int
	retry    time.Time
	sources  []namespace.VolumeID // that failed, the latest last
	err      string
}

// recent is a map that forgets its older half when it is full.
type recent[K comparable, V any] struct{ young, old map[K]V }

func (r *recent[K, V]) put(k K, v V) {
	if r.young == nil || len(r.young) == remembered {
		r.young, r.old = make(map[K]V), r.young
	}
	r.young[k] = v
}

func (r *recent[K, V]) get(k K) V {
	if v, ok := r.young[k]; ok {
		return v
	}
	return r.old[k]
}

func (r *recent[K, V]) delete(k K) {
	delete(r.young, k)
	delete(r.old, k)
}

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

// failure is why a job ended without a copy. The zero value blames nobody.
type failure struct {
	fault job.Fault
	err   string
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

// isPack reports whether the move is the job for a pack.
func (m *move) isPack() bool { return m.members != nil }

// copies returns the moves that a job stands for.
func (m *move) copies() []*move {
	if m.isPack() {
		return m.members
	}
	return []*move{m}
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

// recheck has the loop evaluate a file. The caller holds mu.
func (q *queue) recheck(id namespace.ID, found *finding) {
	if found != nil || q.rechecks[id] == nil {
		q.rechecks[id] = found
	}
	nap.Wake(q.wake)
}

func (q *queue) recheckEach(ids []namespace.ID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, id := range ids {
		q.recheck(id, nil)
	}
}

func (q *queue) recheckAll() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for id := range q.byFile {
		q.recheck(id, nil)
	}
}

func (q *queue) takeRechecks(share namespace.ShareID, limit int) map[namespace.ID]*finding {
	q.mu.Lock()
	defer q.mu.Unlock()
	taken := make(map[namespace.ID]*finding)
	for id, found := range q.rechecks {
		if len(taken) == limit {
			break
		}
		if id.Share() == share {
			taken[id] = found
			delete(q.rechecks, id)
		}
	}
	return taken
}

func (q *queue) beginCheck(id namespace.ID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.checking[id] = true
}

func (q *queue) endCheck(c *check, found *finding, failure error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.checking, c.file)
	if failure != nil {
		q.setBack(c.file, c.version, c.path, "cannot check a copy: "+failure.Error(), 0)
	}
	q.recheck(c.file, found)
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
