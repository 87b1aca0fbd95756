package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
)

// refreshesPerTick bounds the calls to volumes that quotas cost.
const refreshesPerTick = 256

// ErrQuota means that a share may hold no more.
var ErrQuota = errors.New("the share's quota is used up")

// meter is a file that is being written by layout, under a quota. Manager.mu guards it.
type meter struct {
	id     namespace.ID
	volume namespace.VolumeID
	turn   uint64 // the tick of its last refresh
	busy   bool
}

func (m *Manager) allowance(id namespace.ID, volume namespace.VolumeID) int64 {
	if m.opts.Allowance == nil {
		return math.MaxInt64
	}
	return m.opts.Allowance(id.Share(), volume)
}

// mayGrow says whether the quota lets a file go from one size to another.
func (m *Manager) mayGrow(t target, from, to int64) error {
	if to > from && to-from > m.allowance(t.id, t.Volume) {
		return fmt.Errorf("volume %s: %w", t.volume.Spec.Name, ErrQuota)
	}
	return nil
}

// mayWriteTo says whether the quota lets a write end at an offset. It refuses only after a look at
// the object, which writes by layout may have taken past the size on record.
func (m *Manager) mayWriteTo(t target, end int64) error {
	if m.mayGrow(t, t.ino.Size, end) == nil {
		return nil
	}
	info, err := m.stat(t.volume, t.Copy)
	if err != nil {
		return err
	}
	return m.mayGrow(t, info.Size, end)
}

// checkFileCount fails a transaction that has created one file too many.
func (m *Manager) checkFileCount(tx *namespace.Tx, share namespace.ShareID) error {
	if limit := m.opts.MaxFiles[share]; limit > 0 && tx.Usage(0).Files > limit {
		return fmt.Errorf("%w: it allows %d files", ErrQuota, limit)
	}
	return nil
}

// startMeter keeps an eye on a file that has been given a write layout, if a quota applies.
func (m *Manager) startMeter(t target) {
	if m.allowance(t.id, t.Volume) == math.MaxInt64 {
		return
	}
	m.note(func() {
		fresh := &meter{id: t.id, volume: t.Volume}
		if old := m.meters[t.id]; old != nil {
			fresh.turn = old.turn
		}
		m.meters[t.id] = fresh
	})
}

// enforceQuotas stands in for the checks that writes by layout do not pass through, until ctx ends.
func (m *Manager) enforceQuotas(ctx context.Context) {
	tick := time.NewTicker(m.opts.Tick)
	defer tick.Stop()
	for turn := uint64(1); ; turn++ {
		select {
		case <-tick.C:
			m.readMeters(turn)
		case <-ctx.Done():
			return
		}
	}
}

// readMeters recalls the write layouts that have no allowance left, and records the sizes of the
// files that have waited longest. One on a slow volume sits out until that has answered.
func (m *Manager) readMeters(turn uint64) {
	var all []*meter
	m.note(func() {
		for _, mt := range m.meters {
			all = append(all, mt)
		}
	})
	for _, mt := range all {
		if m.allowance(mt.id, mt.volume) <= 0 {
			f := m.acquire(mt.id)
			_ = m.interrupt(f, Actor{}, false) // the recalls go on by themselves
			m.release(f)
		}
	}
	m.note(func() {
		idle := slices.DeleteFunc(all, func(mt *meter) bool { return mt.busy })
		slices.SortFunc(idle, func(a, b *meter) int { return cmp.Compare(a.turn, b.turn) })
		for _, mt := range idle[:min(len(idle), refreshesPerTick)] {
			mt.turn, mt.busy = turn, m.spawn(func() { m.readMeter(mt) })
		}
	})
}

// readMeter records a file's size, for the last time if its write layouts are back.
func (m *Manager) readMeter(mt *meter) {
	over := !m.clients.HasWriteLayout(mt.id)
	_, _ = m.Refresh(mt.id) // after a failure, the next turn or the seal does it
	m.note(func() {
		if mt.busy = false; over && m.meters[mt.id] == mt {
			delete(m.meters, mt.id)
		}
	})
}
