package policies

import (
	"context"
	"time"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
)

var _ job.Coordinator = (*Engine)(nil)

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

func (q *queue) lease(m *move, j job.Job, source namespace.Copy) {
	q.mu.Lock()
	defer q.mu.Unlock()
	m.object, m.source, m.summed, m.expires = j.ID, source, j.Checksum != 0, time.Now().Add(q.timing.Lease)
	q.leased[j.ID] = m
	q.meter(source.Volume).jobs++
	q.meter(m.target).jobs++
}
