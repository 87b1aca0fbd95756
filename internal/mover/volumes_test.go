package mover

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/bubble"
	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/tiers"
)

// changing is an mds whose volumes come and go.
type changing struct {
	*scripted
	mu      sync.Mutex
	volumes []job.Volume
	epoch   uint64
}

func (c *changing) set(volumes ...job.Volume) {
	c.mu.Lock()
	c.volumes, c.epoch = volumes, c.epoch+1
	c.mu.Unlock()
	time.Sleep(10 * time.Millisecond)
}

func (c *changing) Volumes(context.Context) ([]job.Volume, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.volumes, nil
}

func (c *changing) Lease(ctx context.Context, req job.Request) (job.Grant, error) {
	grant, err := c.scripted.Lease(ctx, req)
	c.mu.Lock()
	defer c.mu.Unlock()
	grant.Epoch = c.epoch
	return grant, err
}

// tallied counts how many times a volume is open.
type tallied struct {
	tiers.Volume
	open *atomic.Int32
}

func (v tallied) Close() error {
	v.open.Add(-1)
	return nil
}

func TestMoverFollowsTheVolumes(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		old, fresh := volume("nas"), volume("nas")
		old.Marker.Volume, fresh.Marker.Volume = 1, 2
		disks := newDisks(t)
		open := map[tiers.Marker]*atomic.Int32{old.Marker: {}, fresh.Marker: {}}
		mds := &changing{scripted: &scripted{jobs: make(chan job.Job), lease: time.Hour, verdict: job.Committed}}
		m := start(t, Options{Coordinator: mds, Open: disks.Open, OpenLocal: func(_ tiers.Spec, marker tiers.Marker) (tiers.Volume, bool) {
			open[marker].Add(1)
			return tallied{disks[map[tiers.Marker]string{old.Marker: "nas", fresh.Marker: "gpu2"}[marker]], open[marker]}, true
		}})
		expect := func(when string, oldOpen, freshOpen int32, local ...string) {
			t.Helper()
			a, b, got := open[old.Marker].Load(), open[fresh.Marker].Load(), m.Status().LocalVolumes
			if a != oldOpen || b != freshOpen || !slices.Equal(got, local) {
				t.Fatalf("%s: the old disk is open %d times and the new one %d; local volumes %v", when, a, b, got)
			}
		}
		mds.set(old)
		expect("added", 1, 0, "nas")
		mds.set(fresh)
		expect("replaced", 0, 1, "nas")
		// A job for the old disk, granted just before, must not take the new one away.
		mds.jobs <- job.Job{ID: 8, From: volume("gpu1"), Source: source, To: old, Size: 5}
		mds.jobs <- job.Job{ID: 9, From: volume("gpu1"), Source: source, To: fresh, Size: 5}
		time.Sleep(time.Second)
		expect("after two jobs", 0, 1, "nas")
		if got := disks["gpu2"].IDs(); !slices.Equal(got, []uint64{9}) {
			t.Errorf("the new disk holds %v", got)
		}
		mds.set()
		expect("removed", 0, 0)
	})
}
