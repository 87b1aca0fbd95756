package adopt

import (
	"errors"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
)

// rescan lets wanted change the record, and begins a pass if it says so and none is under way.
func (s *site) rescan(wanted func(*namespace.Adoption) bool) error {
	var record namespace.Adoption
	err := s.ns.Update(s.share, func(tx *namespace.Tx) error {
		was, known := tx.Adoption(s.volume)
		if !known {
			return errForgotten
		}
		if record = was; wanted(&record) && !record.Ended.IsZero() {
			tx.BeginPass(&record)
		}
		if record != was {
			tx.SaveAdoption(record)
		}
		return nil
	})
	if err == nil && record.Ended.IsZero() {
		s.startPass()
	}
	return err
}

// startPass carries on with the pass that is on record, unless that is being done.
func (s *site) startPass() {
	if s.passing.Swap(true) || !s.begin() {
		return
	}
	go func() {
		defer s.running.Done()
		defer s.passing.Store(false)
		if err := s.pass(); err != nil {
			s.stall(err)
			nap.Sleep(s.ctx, s.opts.Tick)
		}
	}()
}

// pass scans the folders in the order of their ids. Those that it finds come later in that order, so the
// record is its queue, and it holds only a page of that.
func (s *site) pass() error {
	var begun namespace.Adoption
	err := s.ns.View(s.share, func(v *namespace.View) error {
		begun, _ = v.Adoption(s.volume)
		return nil
	})
	if err != nil || !begun.Ended.IsZero() {
		return err
	}
	group, failed := errgroup.WithContext(s.ctx)
	group.SetLimit(parallelFolders)
	var busy atomic.Int64
	progress := make(chan struct{}, 1)
	for after := namespace.ID(0); failed.Err() == nil; {
		idle := busy.Load() == 0
		todo, last, err := s.owed(after)
		if err != nil {
			return errors.Join(err, group.Wait())
		}
		for _, id := range todo {
			busy.Add(1)
			group.Go(func() error {
				defer nap.Wake(progress)
				defer busy.Add(-1)
				return s.await(id)
			})
		}
		switch {
		case last != after:
			after = last
		case idle:
			if err := group.Wait(); err != nil {
				return err
			}
			return s.endPass(after)
		default:
			<-progress
		}
	}
	return errors.Join(group.Wait(), s.ctx.Err())
}

// owed returns some folders that this pass has yet to scan, and the last one that it looked at.
func (s *site) owed(after namespace.ID) (todo []namespace.ID, last namespace.ID, err error) {
	last = after
	err = s.ns.View(s.share, func(v *namespace.View) error {
		record, _ := v.Adoption(s.volume)
		n := 0
		for f := range v.SourceFolders(s.volume, after) {
			if last = f.ID; f.Pass < record.Pass {
				todo = append(todo, f.ID)
			}
			if n++; n == batchSize {
				break
			}
		}
		return nil
	})
	return todo, last, err
}

// await returns once a folder has been scanned, or reported.
func (s *site) await(id namespace.ID) error {
	s.mu.Lock()
	j := s.join(id, false)
	s.mu.Unlock()
	<-j.done
	if _, reported := errors.AsType[listError](j.err); reported {
		return s.ctx.Err()
	}
	return j.err
}

// endPass does nothing if a folder has come after the last one.
func (s *site) endPass(last namespace.ID) error {
	s.stall(nil)
	return s.ns.Update(s.share, func(tx *namespace.Tx) error {
		for range tx.SourceFolders(s.volume, last) {
			return nil
		}
		if record, known := tx.Adoption(s.volume); known {
			record.Ended, record.SkippedBefore = tx.Now, 0
			tx.SaveAdoption(record)
		}
		return nil
	})
}
