package policies

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
)

func TestCollectorLeavesARemovedVolumeAlone(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.options.DeleteAfter = time.Hour })
	h.Write("/ai/a", "gpu1", "secret")
	h.Remove("/ai/a")
	m := h.Member("gpu1")
	h.Rig.Volumes.Remove(m.ID, m.Spec)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	newCollector(h.Engine, m).run(ctx)
	id := namespace.VolumeID(m.ID)
	if usage, err := h.usage(id); err != nil || ctx.Err() != nil || usage[id].Garbage != 6 {
		t.Fatalf("the queue has %d bytes, not 6 (%v, %v)", usage[id].Garbage, err, ctx.Err())
	}
}

func TestDrainKeepsWhatTheLastBackupNames(t *testing.T) {
	var backup, scans atomic.Int64
	backup.Store(time.Now().UnixMilli())
	h := newHarness(t, func(h *harness) {
		h.specs, h.options.DeleteAfter = h.specs[:1], time.Hour
		h.options.KeepSince = func() time.Time {
			scans.Add(1)
			return time.UnixMilli(backup.Load())
		}
	})
	h.Write("/ai/a", "gpu1", "bytes")
	kept := h.Copy("/ai/a", "gpu1").Object
	h.Remove("/ai/a")
	h.Member("gpu1").SetDraining(true)
	goal := scans.Load() + 5
	h.eventually("some scans", func() bool { return scans.Load() >= goal })
	if got := h.disks["gpu1"].IDs(); !slices.Equal(got, []uint64{kept}) {
		t.Fatalf("the volume holds %x", got)
	}
	backup.Store(time.Now().Add(time.Second).UnixMilli())
	h.sound()
}

func TestEvictionOutlastsTheDropThatItWaitedFor(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.apply("objectives: [{name: a, place_on: [gpu1, gpu2, nas]}]")
	h.Write("/ai/a", "gpu1", "bytes")
	h.settle()
	// The drop waits for a check that seems to be under way.
	h.queue.beginCheck(h.Inode("/ai/a").ID)
	h.apply("objectives: [{name: a, place_on: nas, exclude_from: gpu2}]")
	h.eventually("the drop to wait", func() bool { return h.Inode("/ai/a").Due.Equal(moving.time()) })
	h.evictor.keep(victim{file: h.Inode("/ai/a").ID, volume: h.Copy("/ai/a", "gpu1").Volume, size: 5, used: time.Now().Add(time.Hour)})
	h.queue.endCheck(&check{file: h.Inode("/ai/a").ID}, nil, nil)
	h.sound()
	h.Expect("/ai/a", "nas", "bytes")
}
