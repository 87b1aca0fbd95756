package sim

import (
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

// openOn returns the volume on which a file is being written.
func (c *cluster) openOn(name string) string { return c.volumesOf(c.record(name))[0] }

func (c *cluster) evacuate(volume string) error {
	return c.NFS.Evacuate(c.ctx, namespace.VolumeID(c.member(volume).ID))
}

// midMove evacuates a volume, and runs fn when the first pass of the copy has been written.
func (c *cluster) midMove(volume string, fn func()) {
	c.t.Helper()
	reached, resume := make(chan struct{}), make(chan struct{})
	var passed atomic.Bool
	for name, v := range c.volumes {
		v.SetHook(func(op string, _ uint64) error {
			if op == "sync" && name != volume && passed.CompareAndSwap(false, true) {
				close(reached)
				<-resume
			}
			return c.step(op)
		})
	}
	done := make(chan error, 1)
	go func() { done <- c.evacuate(volume) }()
	select {
	case <-reached:
	case err := <-done:
		c.t.Fatalf("no copy was made: %v", err)
	}
	func() {
		defer close(resume)
		fn()
	}()
	c.must(<-done)
}

// scribble makes one random change to a file that holds have, and returns what it then holds.
func (c *cluster) scribble(rng *rand.Rand, f *nfs4client.File, have []byte) ([]byte, error) {
	const maxSize = 3 << 19
	switch offset := rng.IntN(maxSize); rng.IntN(12) {
	case 0:
		return resized(have, offset+1), f.Truncate(c.ctx, int64(offset+1))
	case 1:
		return have, f.Datasync(c.ctx)
	case 2, 3:
		offset = min(offset, len(have))
		got := make([]byte, min(20000, len(have)-offset))
		n, err := f.ReadAt(c.ctx, got, int64(offset))
		if n == len(got) {
			err = difference(got, have[offset:offset+n])
		}
		return have, err
	default:
		p := noise(rng, 1+rng.IntN(20000))
		if offset+len(p) > len(have) {
			have = resized(have, offset+len(p))
		}
		copy(have[offset:], p)
		return have, f.WriteAt(c.ctx, p, int64(offset))
	}
}

func TestWriterGoesOnThroughSeveralMoves(t *testing.T) {
	bothPaths(t, func(t *testing.T, path option) {
		rng := rand.New(rand.NewPCG(testenv.Seed(t), 0))
		c := startCluster(t, longLease)
		cl, have := c.mount("gpu1", path), sample(1<<20)
		f := c.datasynced(cl, "a", have, 0)
		var changes atomic.Int64
		var stop atomic.Bool
		var writer sync.WaitGroup
		writer.Go(func() {
			for err := error(nil); !stop.Load(); changes.Add(1) {
				if have, err = c.scribble(rng, f, have); err != nil {
					t.Errorf("change %d: %v", changes.Load(), err)
					return
				}
			}
		})
		defer writer.Wait()
		defer stop.Store(true)
		progress := func() {
			goal := changes.Load() + 15
			c.await(func() error { return unless(changes.Load() >= goal || t.Failed(), "the writer is held up") })
		}
		for range 4 {
			from := c.openOn("a")
			if c.midMove(from, progress); c.openOn("a") == from {
				t.Fatalf("the file is still on %s", from)
			}
			progress()
		}
		stop.Store(true)
		writer.Wait()
		c.crashVolumes() // the client must know which of its writes to send again
		c.must(f.Close(c.ctx))
		c.finish()
		c.holds(c.mount("gpu2"), "a", have)
	})
}

func TestMoveOfAnOpenFileIsInvisible(t *testing.T) {
	c := startCluster(t, longLease)
	cl, other := c.mount("gpu1"), c.mount("gpu2")
	c.apply("copies: 2")
	c.must(cl.WriteFile(c.ctx, "unwritten", sample(5000)))
	c.await(func() error { return c.aligned("unwritten") })
	version := c.record("unwritten").Version
	unwritten, written := c.open(cl, "unwritten", os.O_RDWR), c.datasynced(cl, "written", sample(300), 0)
	c.must(written.Sync(c.ctx))
	c.must(unwritten.WriteAt(c.ctx, nil, 0))
	if c.record("unwritten").Intent == nil {
		t.Fatal("opening for update recorded no intent")
	}
	look := func() []visible {
		return []visible{visibleOf(c.stat(other, "unwritten")), visibleOf(c.stat(other, "written"))}
	}
	before := look()
	c.must(c.evacuate("gpu1"))
	if after := look(); !slices.Equal(after, before) || c.openOn("written") == "gpu1" || c.openOn("unwritten") == "gpu1" {
		t.Fatalf("from %v to %v, on %s and %s", before, after, c.openOn("written"), c.openOn("unwritten"))
	}

	sent := cl.sent.Load()
	if c.must(written.WriteAt(c.ctx, sample(400), 0)); cl.sent.Load() == sent {
		t.Error("no layout was given after the move")
	}
	c.must(errors.Join(written.Close(c.ctx), unwritten.Close(c.ctx)))
	c.finish()
	c.holds(other, "written", sample(400))
	c.holds(other, "unwritten", sample(5000))
	if after := look(); after[0] != before[0] || c.record("unwritten").Version != version {
		t.Errorf("the unwritten file went from %v to %v, and from version %d to %d", before[0], after[0], version, c.record("unwritten").Version)
	}
}

func TestInTheMiddleOfAMove(t *testing.T) {
	old := sample(20000)
	for name, interfere := range map[string]func(*cluster, *client, *nfs4client.File) []byte{
		"shrink and grow": func(c *cluster, _ *client, f *nfs4client.File) []byte {
			c.must(errors.Join(f.Truncate(c.ctx, 100), f.Truncate(c.ctx, 30000)))
			return resized(old[:100], 30000)
		},
		"write zeros": func(c *cluster, _ *client, f *nfs4client.File) []byte {
			c.must(f.WriteAt(c.ctx, make([]byte, 8192), 4096))
			return patched(old, make([]byte, 8192), 4096)
		},
		"write more than the last pass takes": func(c *cluster, _ *client, f *nfs4client.File) []byte {
			c.must(f.WriteAt(c.ctx, sample(5<<20), 0))
			return sample(5 << 20)
		},
		"overwrite": func(c *cluster, _ *client, f *nfs4client.File) []byte {
			c.member("gpu1").SetDraining(true)
			c.must(errors.Join(f.Truncate(c.ctx, 0), f.WriteAt(c.ctx, sample(10), 0)))
			return sample(10)
		},
		"rename and remove": func(c *cluster, cl *client, _ *nfs4client.File) []byte {
			c.must(errors.Join(cl.Rename(c.ctx, "a", "b"), cl.Remove(c.ctx, "b")))
			return old
		},
		"restart the volumes": func(c *cluster, _ *client, f *nfs4client.File) []byte {
			c.must(f.WriteAt(c.ctx, sample(10), 0))
			c.crashVolumes()
			c.must(f.Sync(c.ctx))
			return patched(old, sample(10), 0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, longLease)
			cl := c.mount("gpu1")
			f := c.datasynced(cl, "a", old, 0)
			var want []byte
			second := make(chan error, 1)
			c.midMove("gpu1", func() {
				go func() { second <- c.evacuate("gpu1") }()
				want = interfere(c, cl, f)
			})
			c.must(<-second)
			got, err := f.ReadAll(c.ctx)
			c.must(errors.Join(err, difference(got, want), f.Close(c.ctx)))
			c.finish()
		})
	}
}

func TestSealEndsAMove(t *testing.T) {
	c := startCluster(t, longLease)
	cl := c.mount("gpu1", noDelegations)
	f := c.datasynced(cl, "a", sample(5000), 0)
	c.midMove("gpu1", func() {
		c.must(f.Close(c.ctx))
		c.awaitCopies("a", "gpu1")
	})
	c.finish()
	c.awaitCopies("a", "gpu1")
	c.holds(cl, "a", sample(5000))
}

func TestEvacuationFencesAClientThatKeepsItsLayout(t *testing.T) {
	c := startCluster(t, shortLease)
	cl := c.mount("gpu1", ignoresRecalls, noDelegations)
	c.datasynced(cl, "a", sample(5000), 0)
	c.member("gpu1").SetDraining(true)
	c.must(c.evacuate("gpu1"))
	stray := cl.lastWrite.Load()
	if _, err := stray.volume.ClientWrite(stray.Handle, stray.UID, stray.GID, []byte("stray"), 0, true); err == nil {
		t.Error("the old layout still works")
	}
	c.holds(c.mount("gpu2"), "a", sample(5000))
}

func TestEvacuationWithNoRoomSaysSoAndLeavesTheWriterAlone(t *testing.T) {
	c := startCluster(t, longLease)
	cl := c.mount("gpu1")
	f := c.datasynced(cl, "a", sample(5000), 0)
	for _, name := range []string{"gpu2", "gpu3", "filer"} {
		c.setCapacity(name, 100)
	}
	c.fails("evacuating", c.evacuate("gpu1"), tiers.ErrFull)
	c.must(errors.Join(f.WriteAt(c.ctx, sample(6000), 0), f.Close(c.ctx)))
	c.awaitCopies("a", "gpu1")
	c.holds(cl, "a", sample(6000))
}

func TestClosedVolumeIsGivenNoWriter(t *testing.T) {
	c := startCluster(t, longLease)
	cl := c.mount("gpu1")
	c.must(cl.WriteFile(c.ctx, "a", sample(5000)))
	c.awaitCopies("a", "gpu1")
	objects := func(want func(int) bool) {
		c.await(func() error {
			return unless(want(len(c.volumes["gpu1"].IDs())), "gpu1 holds %x", c.volumes["gpu1"].IDs())
		})
	}
	c.member("gpu1").SetPaused(time.Now().Add(time.Hour))
	objects(func(n int) bool { return n <= 1 }) // the pool has gone

	for _, name := range []string{"a", "new"} {
		f := c.datasynced(cl, name, sample(100), 0)
		if c.openOn(name) == "gpu1" {
			t.Errorf("%s is being written on the paused volume", name)
		}
		c.must(f.Close(c.ctx))
	}
	c.member("gpu1").SetPaused(time.Time{})
	objects(func(n int) bool { return n > 1 })
	c.finish()
	c.holds(cl, "a", patched(sample(5000), sample(100), 0))
}
