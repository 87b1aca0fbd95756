package fleet

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/tiers"
)

// sweepTicks is the number of ticks between looks at the removed volumes.
const sweepTicks = 60

// evacuation is a call of Clients.Evacuate.
type evacuation struct {
	ctx    context.Context // ends with the call
	cancel context.CancelFunc
}

// Run ends pauses, and moves open files off paused and draining volumes, until ctx ends.
func (f *Fleet) Run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	ticker := time.NewTicker(f.opts.Tick)
	defer ticker.Stop()
	evacuations := make(map[namespace.VolumeID]evacuation)
	for tick := 0; ; tick++ {
		err := errors.Join(f.endPauses(), f.evacuate(ctx, evacuations, &running))
		if tick%sweepTicks == 0 {
			f.surveys.expire()
			err = errors.Join(err, f.sweep())
		}
		if err != nil && ctx.Err() == nil {
			f.opts.Log.Warn("cannot tend the volumes; will try again", "error", err)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
	}
}

func (f *Fleet) endPauses() error {
	over := func(until time.Time) bool { return !until.IsZero() && !time.Now().Before(until) }
	if !slices.ContainsFunc(f.opts.Volumes.All(), func(m *tiers.Member) bool { return over(m.Health().PausedUntil) }) {
		return nil
	}
	_, err := f.update(func(all []namespace.Volume) (ended []namespace.Volume, _ error) {
		for _, v := range all {
			if over(v.PausedUntil) {
				v.PausedUntil = time.Time{}
				ended = append(ended, v)
			}
		}
		return ended, nil
	})
	return err
}

// evacuate keeps an evacuation running on each closed volume that has open files, and on no other.
func (f *Fleet) evacuate(ctx context.Context, evacuations map[namespace.VolumeID]evacuation, running *sync.WaitGroup) error {
	for id, e := range evacuations {
		if e.ctx.Err() != nil || !f.member(id).Health().Closed() {
			e.cancel()
			delete(evacuations, id)
		}
	}
	occupied, err := f.occupied()
	for id := range occupied {
		if _, begun := evacuations[id]; begun {
			continue
		}
		ctx, cancel := context.WithCancel(ctx)
		evacuations[id] = evacuation{ctx, cancel}
		running.Go(func() {
			defer cancel()
			if err := f.opts.Clients.Evacuate(ctx, id); err != nil && ctx.Err() == nil {
				f.stuck.Store(id, err)
			} else {
				f.stuck.Delete(id)
			}
		})
	}
	return err
}

// occupied finds the closed volumes on which files are open for writing.
func (f *Fleet) occupied() (map[namespace.VolumeID]bool, error) {
	closed := func(m *tiers.Member) bool { h := m.Health(); return h.Closed() && h.Up && !h.Adopted }
	if !slices.ContainsFunc(f.opts.Volumes.All(), closed) {
		return nil, nil
	}
	occupied := make(map[namespace.VolumeID]bool)
	shares, err := f.ns.Shares()
	for _, share := range shares {
		err = errors.Join(err, f.ns.Each(share.ID, (*namespace.View).OpenFiles, func(ids []namespace.ID) error {
			for _, id := range ids {
				if ino, err := f.ns.Inode(id); err == nil && ino.Intent != nil {
					if m := f.member(ino.Copies[0].Volume); m != nil && m.Health().Closed() {
						occupied[ino.Copies[0].Volume] = true
					}
				}
			}
			return nil
		}))
	}
	return occupied, err
}

// sweep forgets the garbage that removed volumes come by when a lost file is deleted, or that a crash left.
func (f *Fleet) sweep() error {
	if !f.membership.TryLock() {
		return nil // a removal may be deleting it
	}
	defer f.membership.Unlock()
	all, err := f.ns.Volumes()
	for _, v := range all {
		if v.Removed {
			err = errors.Join(err, f.forgetGarbage(v.ID, nil))
		}
	}
	return err
}
