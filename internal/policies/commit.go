package policies

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/tiers"
)

var (
	errClosed   = errors.New("the mds is stopping")
	errOutdated = errors.New("the file has changed")
)

// Report implements job.Coordinator. It answers Refused only for an object that it has itself seen
// go from reserved to garbage. That no file names an object proves nothing: a copy that was
// committed may have passed to another file, or be garbage that clients or a backup still need.
func (e *Engine) Report(ctx context.Context, result job.Result) (job.Verdict, error) {
	for {
		m, busy, verdict := e.queue.beginEnding(result.ID)
		switch {
		case m != nil:
			if err := e.end(m, func() error { return e.conclude(m, result) }); err != nil {
				return job.Unknown, err
			}
		case busy == nil:
			return verdict, nil
		default:
			select {
			case <-busy:
			case <-ctx.Done():
				return job.Unknown, ctx.Err()
			}
		}
	}
}

// beginEnding returns a job for the caller to end, or else a channel to wait on because another is
// ending it, or else its verdict.
func (q *queue) beginEnding(id uint64) (*move, <-chan struct{}, job.Verdict) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch m, verdict := q.leased[id], q.verdicts.get(id); {
	case verdict != "":
		return nil, nil, verdict
	case m == nil:
		return nil, nil, job.Unknown
	case m.ending != nil:
		return nil, m.ending, ""
	default:
		m.ending = make(chan struct{})
		return m, nil, ""
	}
}

// end runs fn for a job whose ending the caller has begun. If that fails, the job is still leased.
func (e *Engine) end(m *move, fn func() error) error {
	err := fn()
	e.queue.mu.Lock()
	defer e.queue.mu.Unlock()
	close(m.ending)
	m.ending = nil
	return err
}

func (e *Engine) conclude(m *move, result job.Result) error {
	why := failure{result.Fault, result.Error}
	switch {
	case why.fault == "" && m.isPack():
		return e.acceptPack(m, result)
	case why.fault == "":
		return e.accept(m, uint64(result.Checksum))
	case why.fault == job.Damaged && !m.isPack():
		return e.suspectSource(m, why)
	case why.fault == job.Source:
		e.suspect(m.source.Volume)
	case why.fault == job.Target, why.fault == job.Full:
		e.suspect(m.target)
	}
	if !e.stillWanted(m) {
		why = failure{}
	}
	return e.giveUp(m, e.opts.Timing.Settle, why)
}

// suspect has a volume probed, unless it has been removed.
func (e *Engine) suspect(volume namespace.VolumeID) {
	if m := e.member(volume); m != nil {
		m.Suspect()
	}
}

// accept commits a copy that its mover has verified. A crash before the commit leaves the target
// reserved, and the next start abandons it.
func (e *Engine) accept(m *move, checksum uint64) error {
	made, err := e.adopt(m)
	if err == nil && checksum == 0 {
		err = errors.New("the mover gave no checksum")
	}
	if err != nil {
		e.suspect(m.target)
		return e.giveUp(m, 0, failure{job.Target, err.Error()})
	}
	err = e.landings.commit([]*move{m}, func() error {
		_, err := e.ns.Change(m.file, func(_ *namespace.Tx, ino *namespace.Inode) error { return m.addCopy(ino, made, checksum) })
		return err
	})
	switch {
	case errors.Is(err, errOutdated), errors.Is(err, namespace.ErrStale):
		return e.giveUp(m, 0, failure{job.Stopped, "the file changed while it was copied"})
	case err != nil:
		return err
	}
	e.queue.finish(m, true, failure{})
	e.recallSoon(m.file)
	return nil
}

// addCopy gives a file the copy that was made for it, unless it has changed meanwhile.
func (m *move) addCopy(ino *namespace.Inode, made namespace.Copy, checksum uint64) error {
	// A source that has left the file can take a stray write, which only a known checksum shows.
	source := ino.Copy(m.source.Object)
	if !m.wanted(ino) || ino.Checksum != 0 && ino.Checksum != checksum || !m.summed && (source == nil || source.Damaged) {
		return errOutdated
	}
	if m.replaces != 0 {
		ino.Drop(m.replaces)
	}
	ino.Copies, ino.Checksum = append(ino.Copies, made), checksum
	return nil
}

// adopt looks at a new object from the mds's side, and makes it ready for layouts.
func (e *Engine) adopt(m *move) (made namespace.Copy, err error) {
	ctx, cancel := context.WithTimeout(e.ctx, volumeTimeout)
	defer cancel()
	target := e.member(m.target)
	if target == nil || target.Health().Lost {
		return made, fmt.Errorf("volume %s is lost or removed", e.volumeName(m.target))
	}
	made = namespace.Copy{Volume: m.target, Object: m.object}
	if _, direct := target.Volume.(tiers.Direct); direct {
		made.Owner = e.opts.Owners.Fresh(0)
	}
	var info tiers.Info
	if writable, ok := target.Volume.(tiers.Writable); ok {
		info, err = writable.SetOwner(ctx, object(made), made.Owner)
	} else {
		info, err = target.Volume.Stat(ctx, object(made))
	}
	if err == nil && info.Size != m.size {
		err = fmt.Errorf("volume %s: the new copy has %d bytes, not %d", target.Spec.Name, info.Size, m.size)
	}
	made.Handle = info.Handle
	return made, err
}

// giveUp ends a job without a copy.
func (e *Engine) giveUp(m *move, settle time.Duration, why failure) error {
	if err := e.abandon(m.file.Share(), settle, m.object); err != nil {
		return err
	}
	if why.fault != "" && why.fault != job.Stopped {
		e.log.Warn("a copy failed", "path", m.path, "to", e.volumeName(m.target), "error", why.err)
	}
	e.queue.finish(m, false, why)
	return nil
}

// abandon turns the objects that are still reserved into garbage, and remembers that it did.
func (e *Engine) abandon(share namespace.ShareID, settle time.Duration, objects ...uint64) error {
	var abandoned []uint64
	err := e.ns.Update(share, func(tx *namespace.Tx) error {
		for _, id := range objects {
			if tx.ReservedOn(id) != 0 {
				tx.Abandon(id, settle)
				abandoned = append(abandoned, id)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	e.queue.mu.Lock()
	defer e.queue.mu.Unlock()
	for _, id := range abandoned {
		e.queue.verdicts.put(id, job.Refused)
	}
	return nil
}

// suspectSource reads a source that a mover found damaged. The mover may only have met a write, or
// have a bad path to the volume. The job stays in the queue meanwhile, so that it is not repeated.
func (e *Engine) suspectSource(m *move, why failure) error {
	if err := e.abandon(m.file.Share(), e.opts.Timing.Settle, m.object); err != nil {
		return err
	}
	e.queue.mu.Lock()
	e.queue.release(m)
	e.queue.mu.Unlock()
	e.spawn(func(ctx context.Context) { e.settleSuspect(ctx, m, why) })
	return nil
}

func (e *Engine) settleSuspect(ctx context.Context, m *move, why failure) {
	if e.condemn(ctx, m) {
		why = failure{}
	}
	e.queue.finish(m, false, why)
}

// condemn marks a job's source damaged if it is, and reports whether the matter is settled.
func (e *Engine) condemn(ctx context.Context, m *move) bool {
	ino, err := e.ns.Inode(m.file)
	source := e.member(m.source.Volume)
	if err != nil || !ino.SealedAt(m.version) || source == nil {
		return true
	}
	sum, err := tiers.Sum(ctx, source.Volume, object(m.source), ino.Size)
	if err == nil && ino.Checksum != 0 && uint64(sum) != ino.Checksum {
		err = fmt.Errorf("%w: its checksum is %016x, not %016x", tiers.ErrCorrupt, sum, ino.Checksum)
	}
	if !errors.Is(err, tiers.ErrCorrupt) && !errors.Is(err, tiers.ErrNotFound) {
		return false
	}
	marked := false
	_, failed := e.ns.ChangeVersion(m.file, m.version, func(tx *namespace.Tx, ino *namespace.Inode) {
		marked = ino.MarkDamaged(m.source.Object, tx.Now)
	})
	if marked && failed == nil {
		e.log.Warn("a copy is damaged", "path", m.path, "volume", e.volumeName(m.source.Volume), "error", err)
		e.recallSoon(m.file)
	}
	return failed == nil
}
