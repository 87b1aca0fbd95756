package sim

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/testenv"
)

// TestCrashInAMove crashes before and after each durable step of a move, with a write in the middle.
func TestCrashInAMove(t *testing.T) {
	rng := rand.New(rand.NewPCG(testenv.Seed(t), 0))
	c := newCluster(t, longLease)
	c.tick, c.probes = 3*tick, time.Hour
	c.must(c.start())
	c.await(c.volumesDown)
	cl, have := c.mount("gpu1"), sample(9000)
	f := c.datasynced(cl, "a", have, 0)
	var count tally
	crash := func(at point) *trap {
		change := func() error {
			p, offset := noise(rng, 1+rng.IntN(3000)), rng.IntN(9000)
			have = patched(have, p, offset)
			return errors.Join(f.WriteAt(c.ctx, p, int64(offset)), f.Datasync(c.ctx))
		}
		c.must(change())
		tr := c.crashInMove("a", at, &count, change)
		got, err := f.ReadAll(c.ctx)
		if err = errors.Join(err, difference(got, have)); err != nil {
			t.Fatalf("after a crash at %v: %v", at, err)
		}
		return tr
	}
	for _, at := range crash(never).passed {
		if !strings.HasPrefix(at.step, "remove") && (at.nth == 1 || !strings.HasPrefix(at.step, "create")) { // not the pools'
			crash(at)
		}
	}
	c.must(f.Close(c.ctx))
	c.finish()
	c.holds(c.mount("gpu2"), "a", have)
	t.Logf("%d crashes: %v", count.total, count.byStep)
	for _, step := range []string{"commit", "setowner", "create", "truncate", "write", "sync", "stamp"} {
		if count.byStep[step] == 0 || count.byStep[step+" done"] == 0 {
			t.Errorf("no crash came before, or none after, a %s", step)
		}
	}
}

// crashInMove moves a file and cuts the power at a point, or else at the end. Change starts after the
// first pass of the copy, or else after the restart, and has ended on return.
func (c *cluster) crashInMove(name string, at point, count *tally, change func() error) *trap {
	c.t.Helper()
	c.await(func() error { return unless(c.Idle(c.ctx), "deletions are pending") })
	from := c.openOn(name)
	changed := make(chan struct{})
	var changeErr error
	startChange := sync.OnceFunc(func() {
		go func() {
			defer close(changed)
			changeErr = change()
		}()
	})
	tr := c.crashAt(at)
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	for volume, v := range c.volumes {
		v.SetHook(func(op string, _ uint64) error {
			if op == "sync" && volume != from && ctx.Err() == nil {
				startChange()
				_ = c.poll(func() error { return unless(isClosed(changed) || tr.sprung.Load(), "the writer is held up") })
			}
			return c.step(op)
		})
	}
	server, id, moved := c.NFS, namespace.VolumeID(c.member(from).ID), make(chan struct{})
	var moveErr error
	go func() {
		defer close(moved)
		moveErr = server.Evacuate(ctx, id)
	}()
	c.awaitCrash(tr, count, func() error { return unless(isClosed(moved), "the move goes on") })
	cancel()
	if <-moved; moveErr != nil && !tr.sprung.Load() {
		c.t.Fatal(moveErr)
	}
	c.crashVolumes()
	c.must(c.start())
	startChange()
	if <-changed; changeErr != nil {
		c.t.Fatalf("after a crash at %v: %v", at, changeErr)
	}
	c.await(c.volumesDown)
	return tr
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
