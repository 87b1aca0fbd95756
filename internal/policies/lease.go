package policies

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
)

var _ job.Coordinator = (*Engine)(nil)

// largeCopy is the size from which a copy waits out an outage rather than start again.
const largeCopy = 32 << 20

// worker is a mover as it last described itself.
type worker struct {
	job.Mover
	seen time.Time
}

func (w *worker) has(m *tiers.Member) bool { return slices.Contains(w.Local, m.Spec.Name) }

// reaches knows that a folder's path means something else on another machine.
func (w *worker) reaches(m *tiers.Member) bool {
	return m != nil && m.Health().Up && !slices.Contains(w.Unreachable, m.Spec.Name) && (w.has(m) || !strings.HasPrefix(m.Spec.URL, "/"))
}

// route returns the source from which a mover would do a job, or zero if it cannot, and whether one
// end is in its own file system.
func (e *Engine) route(w *worker, m *move) (source namespace.VolumeID, local bool) {
	target := e.member(m.target)
	if !w.reaches(target) {
		return 0, false
	}
	for _, id := range m.sources {
		switch from := e.member(id); {
		case !w.reaches(from):
		case w.has(from):
			return id, true
		case source == 0:
			source = id
		}
	}
	return source, source != 0 && w.has(target)
}

// anyMover reports whether some mover can do a job, locally if that is asked. The caller holds the
// queue's lock.
func (e *Engine) anyMover(m *move, locally bool) bool {
	for _, w := range e.queue.movers {
		if source, local := e.route(w, m); source != 0 && (local || !locally) {
			return true
		}
	}
	return false
}

// greet records that a mover is alive. The caller holds mu.
func (q *queue) greet(mover job.Mover) *worker {
	w := &worker{mover, time.Now()}
	q.movers[mover.Name] = w
	return w
}

// Volumes implements job.Coordinator.
func (e *Engine) Volumes(context.Context) ([]job.Volume, error) {
	all := []job.Volume{}
	for _, m := range e.opts.Volumes.All() {
		all = append(all, e.jobVolume(m))
	}
	return all, nil
}

func (e *Engine) jobVolume(m *tiers.Member) job.Volume {
	return job.Volume{Spec: m.Spec, Marker: tiers.Marker{Cluster: e.ns.Cluster(), Volume: m.ID}}
}

// Lease implements job.Coordinator.
func (e *Engine) Lease(ctx context.Context, req job.Request) (job.Grant, error) {
	timing := e.opts.Timing
	poll, cancel := context.WithTimeout(ctx, min(job.LongestPoll, timing.Lease/3))
	defer cancel()
	for {
		grant := job.Grant{Jobs: []job.Job{}, Lease: timing.Lease}
		moves, epoch, changed := e.claim(req)
		grant.Epoch = epoch
		err := e.reserve(moves, &grant)
		switch {
		case len(grant.Jobs) > 0 || epoch != req.Epoch:
			return grant, nil
		case err != nil:
			return grant, err
		}
		select {
		case <-changed:
		case <-time.After(e.queue.nextLook()):
		case <-poll.Done():
			return grant, ctx.Err()
		case <-e.ctx.Done():
			return grant, errClosed
		}
	}
}

// nextLook returns how soon a job may have waited long enough, for company or for another mover.
func (q *queue) nextLook() time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, l := range q.lanes {
		if l.packed > 0 {
			return min(q.timing.linger(), q.timing.LocalWait) / 2
		}
	}
	return q.timing.LocalWait / 2
}

// claim takes jobs for a mover, by rank and then evenly from the volumes' lanes.
func (e *Engine) claim(req job.Request) (claimed []*move, epoch uint64, changed <-chan struct{}) {
	q := e.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	w := q.greet(req.Mover)
	if req.Epoch != q.epoch { // it may have more volumes locally than it knows
		return nil, q.epoch, q.changed
	}
	slots, throttled, running := req.Max, 0, make(map[namespace.VolumeID]int)
	count := func(m *move) {
		if running[m.target]++; e.throttled(m, m.source.Volume) {
			throttled++
		}
	}
	for _, m := range q.leased {
		if m.mover == w.Name {
			slots++
			count(m)
		}
	}
	var targets []namespace.VolumeID
	for target, l := range q.lanes {
		if len(l.waiting) > 0 {
			targets = append(targets, target)
		}
	}
	for len(claimed) < req.Max && len(targets) > 0 {
		target := slices.MinFunc(targets, func(a, b namespace.VolumeID) int {
			return cmp.Or(cmp.Compare(q.lanes[a].first(), q.lanes[b].first()), running[a]-running[b])
		})
		// Neither a slow volume nor long jobs under a bandwidth limit may fill all of a mover's slots.
		if running[target] < slots-slots/4 {
			if m := e.claimFrom(q.lanes[target], w, throttled < slots-slots/2); m != nil {
				claimed = append(claimed, m)
				count(m)
				continue
			}
		}
		targets = slices.DeleteFunc(targets, func(id namespace.VolumeID) bool { return id == target })
	}
	return claimed, q.epoch, q.changed
}

func (e *Engine) claimFrom(l *lane, w *worker, takesThrottled bool) *move {
	now, crowded := time.Now(), l.crowded()
	takes := func(m *move) namespace.VolumeID {
		source, local := e.route(w, m)
		if source == 0 || !takesThrottled && e.throttled(m, source) ||
			!local && now.Sub(m.queued) < e.opts.Timing.LocalWait && e.anyMover(m, true) {
			return 0
		}
		return source
	}
	for i, m := range l.waiting {
		if m.packed && !crowded && now.Sub(m.queued) < e.opts.Timing.linger() {
			continue
		}
		source := takes(m)
		if source == 0 {
			continue
		}
		if m.mover, m.source.Volume = w.Name, source; m.packed {
			m = e.gather(l, i, takes)
		}
		if l.prune(func(m *move) bool { return m.mover != "" }); crowded && !l.crowded() {
			nap.Wake(e.queue.wake) // its line can move up
		}
		return m
	}
	return nil
}

// reserve puts the jobs' targets on record, before any mover can create them, and grants the jobs.
func (e *Engine) reserve(moves []*move, grant *job.Grant) (failed error) {
	byShare := make(map[namespace.ShareID][]*move)
	for _, m := range moves {
		byShare[m.file.Share()] = append(byShare[m.file.Share()], m)
	}
	for share, moves := range byShare {
		jobs, sources := make([]job.Job, len(moves)), make([]namespace.Copy, len(moves))
		err := e.ns.Update(share, func(tx *namespace.Tx) error {
			for i, m := range moves {
				jobs[i], sources[i] = e.prepare(tx, m)
			}
			return nil
		})
		for i, m := range moves {
			switch {
			case err != nil:
				failed = err
				e.queue.finish(m, false, failure{job.Stopped, err.Error()})
			case jobs[i].ID == 0:
				e.queue.finish(m, false, failure{})
			default:
				e.queue.lease(m, jobs[i], sources[i])
				jobs[i].Allowances = e.firstAllowances(jobs[i])
				grant.Jobs = append(grant.Jobs, jobs[i])
			}
		}
	}
	return failed
}

// prepare returns the zero Job if the file has changed since the copy was planned.
func (e *Engine) prepare(tx *namespace.Tx, m *move) (job.Job, namespace.Copy) {
	if m.isPack() {
		j := e.preparePack(tx, m)
		for i := range j.Members {
			j.Members[i].Origin = job.OriginOf(object(m.members[i].source))
		}
		return j, m.source
	}
	ino, source := m.current(&tx.View)
	from, to := e.member(m.source.Volume), e.member(m.target)
	if source == nil || from == nil || to == nil {
		return job.Job{}, namespace.Copy{}
	}
	return job.Job{
		ID: tx.Reserve(m.target, 1)[0], Path: report.Path(m.path), Size: ino.Size, Checksum: tiers.Checksum(ino.Checksum),
		From: e.jobVolume(from), Source: source.Object, In: tiers.Extent(source.Extent), To: e.jobVolume(to), Patience: e.patience(m),
		Origin: job.OriginOf(object(*source)),
	}, *source
}

// current returns a move's file and source, or no source if the copy is no longer wanted.
func (m *move) current(v *namespace.View) (*namespace.Inode, *namespace.Copy) {
	ino, err := v.Inode(m.file)
	if err != nil || !m.wanted(ino) {
		return nil, nil
	}
	return ino, cmp.Or(ino.Copy(m.replaces), goodCopy(ino, m.source.Volume))
}

// patience is how long a job is worth keeping while one of its volumes is down.
func (e *Engine) patience(m *move) time.Duration {
	if m.size < largeCopy {
		return 0
	}
	return e.opts.Timing.Lease
}

// stranded reports whether one of a job's volumes is gone, or has been down for too long.
func (e *Engine) stranded(m *move) bool {
	return slices.ContainsFunc([]*tiers.Member{e.member(m.source.Volume), e.member(m.target)}, func(v *tiers.Member) bool {
		if v == nil {
			return true
		}
		h := v.Health()
		return h.Lost || !h.Up && time.Since(h.Since) >= e.patience(m)
	})
}

// wanted reports whether the file could take the job's copy.
func (m *move) wanted(ino *namespace.Inode) bool {
	if !ino.SealedAt(m.version) || ino.Size != m.size || ino.Links == 0 {
		return false
	}
	if m.replaces == 0 {
		return goodCopy(ino, m.target) == nil
	}
	old := ino.Copy(m.replaces)
	return old != nil && !old.Damaged && !twinned(ino, *old)
}

// stillWanted reports whether any file may yet take a copy from a job.
func (e *Engine) stillWanted(m *move) bool {
	return slices.ContainsFunc(m.copies(), func(m *move) bool {
		ino, err := e.ns.Inode(m.file)
		return err == nil && m.wanted(ino)
	})
}

func goodCopy(ino *namespace.Inode, volume namespace.VolumeID) *namespace.Copy {
	for i, c := range ino.Copies {
		if c.Volume == volume && !c.Damaged {
			return &ino.Copies[i]
		}
	}
	return nil
}

func (q *queue) lease(m *move, j job.Job, source namespace.Copy) {
	q.mu.Lock()
	defer q.mu.Unlock()
	m.object, m.source, m.summed, m.expires = j.ID, source, j.Checksum != 0, time.Now().Add(q.timing.Lease)
	q.leased[j.ID] = m
	q.meter(source.Volume).jobs++
	q.meter(m.target).jobs++
}

// Heartbeat implements job.Coordinator.
func (e *Engine) Heartbeat(_ context.Context, beat job.Heartbeat) (orders job.Orders, err error) {
	if beat.Leaving {
		e.queue.lapse(beat.Mover.Name)
		return orders, nil
	}
	for i, m := range e.queue.renew(beat) {
		if m == nil || !e.stillWanted(m) || e.stranded(m) {
			orders.Stop = append(orders.Stop, beat.Jobs[i])
		}
	}
	if beat.Ask != nil && len(orders.Stop) == 0 {
		orders.Allowance = new(e.allow(*beat.Ask))
	}
	return orders, nil
}

// renew returns the move of each job, or nil for one that has ended.
func (q *queue) renew(beat job.Heartbeat) []*move {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.greet(beat.Mover)
	moves := make([]*move, len(beat.Jobs))
	for i, p := range beat.Jobs {
		if moves[i] = q.leased[p.ID]; moves[i] != nil {
			moves[i].expires, moves[i].done = time.Now().Add(q.timing.Lease), p.Done
		}
	}
	return moves
}

// lapse makes a mover's leases run out now.
func (q *queue) lapse(mover string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, m := range q.leased {
		if m.mover == mover {
			m.expires = time.Time{}
		}
	}
}

// watchLeases ends the jobs of movers that have gone silent.
func (e *Engine) watchLeases(ctx context.Context) {
	for nap.Sleep(ctx, e.opts.Timing.Tick) {
		for _, m := range e.expire() {
			e.log.Warn("a mover's lease has lapsed", "mover", m.mover, "path", m.path)
			// After a failure the job stays expired, and has another turn.
			_ = e.end(m, func() error {
				return e.giveUp(m, e.opts.Timing.Settle, failure{job.Stopped, "mover " + m.mover + " went silent"})
			})
		}
	}
}

// expire forgets silent movers, and sends back the jobs that no mover can do, which would clog their
// lanes. It returns the jobs whose leases have lapsed, for the caller to end.
func (e *Engine) expire() (lapsed []*move) {
	q, now := e.queue, time.Now()
	q.mu.Lock()
	defer q.mu.Unlock()
	for name, w := range q.movers {
		if now.Sub(w.seen) > q.timing.Lease {
			delete(q.movers, name)
		}
	}
	for _, l := range q.lanes {
		for _, m := range slices.Clone(l.waiting) {
			if len(q.movers) > 0 && now.Sub(m.queued) > q.timing.LocalWait+q.timing.Tick && !e.anyMover(m, false) {
				why := fmt.Sprintf("no mover can reach both %s and a copy", e.volumeName(m.target))
				q.finishLocked(m, false, failure{job.Stopped, why})
			}
		}
	}
	for _, m := range q.leased {
		if m.ending == nil && now.After(m.expires) {
			m.ending = make(chan struct{})
			lapsed = append(lapsed, m)
		}
	}
	return lapsed
}
