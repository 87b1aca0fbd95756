package sim

import (
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/nfs4client"
)

// sample returns the same n bytes each time, and others for another n.
func sample(n int) []byte { return noise(rand.New(rand.NewPCG(uint64(n), 0)), n) }

// bothPaths runs a test with a writer that uses layouts, and with one that does not.
func bothPaths(t *testing.T, test func(t *testing.T, path option)) {
	t.Parallel()
	for name, path := range map[string]option{"by layout": byLayout, "through the mds": throughMDS} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, path)
		})
	}
}

// datasynced leaves a file open, with a write that is durable and that no LAYOUTCOMMIT has followed.
func (c *cluster) datasynced(cl *client, name string, p []byte, offset int) *nfs4client.File {
	c.t.Helper()
	f := c.open(cl, name, os.O_RDWR|os.O_CREATE)
	c.must(f.WriteAt(c.ctx, p, int64(offset)))
	c.must(f.Datasync(c.ctx))
	return f
}

// refuse makes one kind of step fail until the function that it returns is called.
func (c *cluster) refuse(kind string) (release func()) {
	c.onStep.Store(new(func(step string) error { return unless(step != kind, "no %s yet", kind) }))
	return func() { c.onStep.Store(nil) }
}

// awaitFence waits until a file has left the object that a client last wrote, which must then
// refuse that client.
func (c *cluster) awaitFence(name string, old *dataServerWrite) {
	c.t.Helper()
	c.await(func() error {
		return unless(c.record(name).Copies[0].Handle != old.Handle, "%s is still in its old object", name)
	})
	_, err := old.volume.ClientWrite(old.Handle, old.UID, old.GID, []byte("stray"), 0, true)
	c.fails("a write to the old object", err, memvol.ErrAccess)
}

func TestClientThatDiesIsFenced(t *testing.T) {
	t.Parallel()
	c := startCluster(t, shortLease)
	release := c.refuse("remove")
	dead, other := c.mount("gpu1"), c.mount("gpu2")
	c.datasynced(dead, "a", sample(5000), 0)
	dead.Abandon()

	c.awaitFence("a", dead.lastWrite.Load())
	c.holds(other, "a", sample(5000))
	c.must(c.datasynced(other, "a", sample(300), 5000).Close(c.ctx))
	c.holds(other, "a", slices.Concat(sample(5000), sample(300)))
	release()
	c.finish()
}

func TestClientThatIgnoresARecallIsFenced(t *testing.T) {
	t.Parallel()
	c := startCluster(t, shortLease)
	release := c.refuse("remove")
	deaf, other := c.mount("gpu1", ignoresRecalls), c.mount("gpu2")
	f := c.datasynced(deaf, "a", sample(5000), 0)
	c.setDown("gpu1", true) // which recalls every layout that names it
	c.setDown("gpu1", false)

	c.awaitFence("a", deaf.lastWrite.Load())
	c.holds(other, "a", sample(5000))
	c.must(f.WriteAt(c.ctx, sample(300), 5000))
	c.must(f.Close(c.ctx))
	c.holds(other, "a", slices.Concat(sample(5000), sample(300)))
	release()
	c.finish()
}

func TestOverwriteOutlastsAClientThatIgnoresTheRecall(t *testing.T) {
	t.Parallel()
	c := startCluster(t, shortLease)
	release := c.refuse("remove")
	deaf, other := c.mount("gpu1", ignoresRecalls), c.mount("gpu2")
	c.datasynced(deaf, "a", sample(5000), 0)
	c.must(other.WriteFile(c.ctx, "a", sample(700)))

	c.awaitFence("a", deaf.lastWrite.Load())
	c.holds(other, "a", sample(700))
	deaf.Abandon()
	release()
	c.finish()
}

func TestDatasyncSurvivesACrash(t *testing.T) {
	t.Parallel()
	for name, lease := range map[string]time.Duration{"client comes back": longLease, "client dies": shortLease} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, lease)
			writer, other := c.mount("gpu1"), c.mount("gpu2")
			f := c.datasynced(writer, "a", sample(5000), 0)
			if lease == longLease && c.record("a").Size != 0 {
				t.Fatal("the mds has heard of the write")
			}
			if lease == shortLease {
				writer.Abandon()
			}
			c.powerCut()
			release := c.refuse("remove")
			c.holds(other, "a", sample(5000))
			if lease == shortLease {
				c.awaitFence("a", writer.lastWrite.Load())
			} else {
				c.holds(writer, "a", sample(5000))
				c.must(f.Close(c.ctx))
			}
			release()
			c.finish()
			c.holds(other, "a", sample(5000))
		})
	}
}

func TestUnsyncedWritesAreSentAgainAfterAVolumeRestarts(t *testing.T) {
	bothPaths(t, func(t *testing.T, path option) {
		c := startCluster(t, longLease)
		f := c.open(c.mount("gpu1", path), "a", os.O_RDWR|os.O_CREATE)
		c.must(f.WriteAt(c.ctx, sample(5000), 0))
		c.volumes["gpu1"].Crash()
		c.must(f.WriteAt(c.ctx, sample(300), 4900))
		c.must(f.Close(c.ctx))
		c.powerCut()
		c.holds(c.mount("gpu2"), "a", patched(sample(5000), sample(300), 4900))
		c.finish()
	})
}

func TestVolumeGoesDown(t *testing.T) {
	bothPaths(t, func(t *testing.T, path option) {
		c := startCluster(t, longLease)
		c.apply("path: /data/a, place_on: [gpu1, filer]")
		cl := c.mount("gpu1", path)
		c.must(cl.WriteFile(c.ctx, "a", sample(5000)))
		c.awaitCopies("a", "gpu1", "filer")
		f := c.open(cl, "a", os.O_RDONLY)
		read := func() {
			got, err := f.ReadAll(c.ctx)
			c.must(errors.Join(err, difference(got, sample(5000))))
		}
		read()

		c.volumes["gpu1"].SetDown(true)
		read() // perhaps before the mds knows
		c.setDown("gpu1", true)
		read()
		c.must(cl.WriteFile(c.ctx, "b", sample(300)))
		c.holds(cl, "b", sample(300))
		if on := c.volumesOf(c.record("b")); slices.Contains(on, "gpu1") {
			t.Fatalf("a new file is on %v", on)
		}

		c.setDown("gpu1", false)
		c.setDown("filer", true)
		read() // the copy that was away counts again
		c.setDown("filer", false)
		c.must(f.Close(c.ctx))
		c.finish()
	})
}

const chunk = 256 << 10

// fill appends synced chunks until one fails, and returns what was acknowledged.
func (c *cluster) fill(f *nfs4client.File, have []byte, chunks int) ([]byte, error) {
	for range chunks {
		p := sample(chunk + len(have)/chunk)
		if err := errors.Join(f.WriteAt(c.ctx, p, int64(len(have))), f.Datasync(c.ctx)); err != nil {
			return have, err
		}
		have = append(have, p...)
	}
	return have, nil
}

func (c *cluster) setCapacity(name string, bytes int64) {
	c.t.Helper()
	c.volumes[name].SetCapacity(bytes)
	c.await(func() error {
		return unless(c.member(name).Health().Space.Total == bytes, "%s has not been measured", name)
	})
}

func TestVolumeFillsUnderAWriter(t *testing.T) {
	bothPaths(t, func(t *testing.T, path option) {
		c := startCluster(t, longLease)
		c.setCapacity("gpu1", 8*chunk)
		f := c.open(c.mount("gpu1", path), "a", os.O_RDWR|os.O_CREATE)
		written, err := c.fill(f, nil, 1)
		c.must(err)
		began := c.volumesOf(c.record("a"))
		written, err = c.fill(f, written, 10)
		c.must(err)
		if now := c.volumesOf(c.record("a")); began[0] != "gpu1" || now[0] == "gpu1" {
			t.Fatalf("the open file went from %v to %v", began, now)
		}
		c.must(f.Close(c.ctx))
		c.holds(c.mount("gpu2"), "a", written)
		c.finish()
	})
}

func TestNoVolumeHasRoom(t *testing.T) {
	bothPaths(t, func(t *testing.T, path option) {
		c := startCluster(t, longLease)
		for _, name := range []string{"gpu1", "gpu2", "gpu3", "filer"} {
			c.setCapacity(name, 8*chunk)
		}
		f, other := c.open(c.mount("gpu1", path), "a", os.O_RDWR|os.O_CREATE), c.mount("gpu2")
		written, err := c.fill(f, nil, 10)
		if c.fails("writing past the room that there is", err, nfs4.ErrNoSpc); len(written) < 7*chunk {
			t.Fatalf("only %d bytes fitted", len(written))
		}
		c.holds(other, "a", written)

		c.setCapacity("filer", 1<<30)
		c.await(func() error { // the planner learns of the room within a tick
			written, err = c.fill(f, written, 1)
			return err
		})
		c.must(f.Close(c.ctx))
		c.holds(other, "a", written)
		c.finish()
	})
}

func TestMetadataDiskIsFull(t *testing.T) {
	bothPaths(t, func(t *testing.T, path option) {
		c := startCluster(t, longLease)
		cl, other := c.mount("gpu1", path), c.mount("gpu2")
		c.apply("place_on: [gpu1, filer]")
		c.must(cl.WriteFile(c.ctx, "a", sample(5000)))
		c.finish()
		before := visibleOf(c.stat(cl, "a"))
		open := c.datasynced(cl, "open", sample(300), 0)

		c.onStep.Store(new(func(step string) error { return map[string]error{"commit": kv.ErrFull}[step] }))
		for what, change := range map[string]func() error{
			"mkdir":     func() error { return cl.Mkdir(c.ctx, "dir", 0o755) },
			"create":    func() error { return cl.WriteFile(c.ctx, "b", sample(100)) },
			"overwrite": func() error { return cl.WriteFile(c.ctx, "a", sample(100)) },
			"truncate":  func() error { return cl.Truncate(c.ctx, "a", 10) },
			"rename":    func() error { return cl.Rename(c.ctx, "a", "b") },
			"link":      func() error { return cl.Link(c.ctx, "a", "b") },
			"remove":    func() error { return cl.Remove(c.ctx, "a") },
			"write": func() error {
				f := c.open(cl, "a", os.O_RDWR)
				return errors.Join(f.WriteAt(c.ctx, sample(100), 0), f.Close(c.ctx))
			},
		} {
			c.fails(what, change(), nfs4.ErrNoSpc)
		}
		c.holds(other, "a", sample(5000))
		c.holds(other, "open", sample(300))

		c.onStep.Store(nil)
		c.must(open.Close(c.ctx))
		c.must(cl.WriteFile(c.ctx, "b", sample(100)))
		c.awaitCopies("b", "gpu1", "filer")
		c.finish()
		c.holds(other, "open", sample(300))
		if after := visibleOf(c.stat(cl, "a")); after != before {
			t.Fatalf("refused changes took a from %v to %v", before, after)
		}
	})
}

func TestRecallOutlivesAConnectionThatWasBoundLate(t *testing.T) {
	t.Parallel()
	c := startCluster(t, longLease)
	holder := c.mount("gpu1")
	c.datasynced(holder, "a", sample(5000), 0)
	late, err := nfs4client.Dial(c.ctx, nfs4client.Config{Dial: c.dial})
	c.must(err)
	c.must(late.Do(c.ctx, new(nfs4client.Compound).BindConnToSession(holder.Session().ID)))
	late.Close()

	other, holderID := c.mount("gpu2"), holder.Session().Client.ClientID
	c.must(other.WriteFile(c.ctx, "a", sample(700)))
	if c.holds(holder, "a", sample(700)); holder.Session().Client.ClientID != holderID || strings.Contains(c.log.String(), "not returned") {
		t.Fatal("the holder never heard of the recall")
	}
}
