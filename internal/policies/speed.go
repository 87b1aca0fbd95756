package policies

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/tiers"
)

const (
	// trialSize is the most that a measurement writes. It takes at most a tenth of the free space.
	trialSize    = 64 << 20
	trialTimeout = 5 * time.Minute
)

// speedSetting holds a volume's measured speed. It is measured once, so that files do not follow its ups and downs.
func speedSetting(id namespace.VolumeID) string { return fmt.Sprint("policies/speed/", id) }

// readSpeed returns a volume's speed as declared, or else as measured, or else zero.
func (e *Engine) readSpeed(m *tiers.Member) int64 {
	stored, _ := e.speeds.Load(namespace.VolumeID(m.ID))
	measured, _ := stored.(int64)
	return cmp.Or(m.Spec.ReadSpeed, measured)
}

func (e *Engine) loadSpeed(id namespace.VolumeID) error {
	text, err := e.ns.Setting(speedSetting(id))
	if speed, _ := strconv.ParseInt(string(text), 10, 64); speed > 0 {
		e.speeds.Store(id, speed)
	}
	return err
}

// unmeasured returns the volumes whose speed an objective needs, and that could be measured now.
func (e *Engine) unmeasured() []*tiers.Member {
	if !slices.ContainsFunc(slices.Collect(e.objectives.Load().All()), func(o *objectives.Objective) bool { return o.ReadSpeed > 0 }) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(e.opts.Volumes.All()), func(m *tiers.Member) bool {
		return e.readSpeed(m) > 0 || !m.Health().Up || m.Health().Closed()
	})
}

// measureSpeeds takes one volume at a time, as two would share the mds's network.
func (e *Engine) measureSpeeds(ctx context.Context) {
	for pause := e.opts.Timing.Tick; nap.Sleep(ctx, pause); {
		pause = e.opts.Timing.Tick
		for _, m := range e.unmeasured() {
			if len(e.shares) == 0 { // a trial is an object of a share
				return
			}
			if err := e.measureSpeed(ctx, m); err != nil && ctx.Err() == nil {
				e.log.Warn("cannot measure a volume's speed; will try again", "volume", m.Spec.Name, "error", err)
				pause = e.opts.Timing.backoff(7)
			}
		}
	}
}

func (e *Engine) measureSpeed(ctx context.Context, m *tiers.Member) error {
	id, share := namespace.VolumeID(m.ID), e.shares[0].ID
	usage, err := e.usage(id)
	size := int64(trialSize)
	if space := capped(m, m.Health().Space, usage[id]); space.Total > 0 {
		size = min(size, space.Free/10)
	}
	if err == nil && size <= 0 {
		err = tiers.ErrFull
	}
	var trial uint64
	if err == nil {
		err = e.ns.Update(share, func(tx *namespace.Tx) error {
			trial = tx.Reserve(id, 1)[0]
			return nil
		})
	}
	if err != nil {
		return err
	}
	took, err := timeRead(ctx, m.Volume, trial, size)
	if err := errors.Join(err, e.abandon(share, e.opts.Timing.Settle, trial)); err != nil {
		return err
	}
	speed := max(int64(float64(size)/max(took, time.Microsecond).Seconds()), 1)
	if err := e.ns.SetSetting(speedSetting(id), strconv.AppendInt(nil, speed, 10)); err != nil {
		return err
	}
	e.speeds.Store(id, speed)
	e.log.Info("measured a volume's read speed", "volume", m.Spec.Name, "bytes_per_second", speed)
	return nil
}

// timeRead writes an object that does not compress, and reads it back.
func timeRead(ctx context.Context, v tiers.Volume, object uint64, size int64) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	if err := v.Put(ctx, object, io.LimitReader(rand.NewChaCha8([32]byte{}), size), size); err != nil {
		return 0, err
	}
	began := time.Now()
	_, err := tiers.Sum(ctx, v, tiers.Object{ID: object}, size)
	return time.Since(began), err
}
