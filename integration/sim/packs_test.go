package sim

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
)

func (c *cluster) shareAPack(names []string) bool {
	pack := c.record(names[0]).Copies[0].Pack
	return pack != 0 && !slices.ContainsFunc(names, func(name string) bool { return c.record(name).Copies[0].Pack != pack })
}

// packFiles writes files, and has them move together under an objective that packs them.
func (c *cluster) packFiles(cl *client, n int, objective string) (names []string, files world) {
	rng, files := rand.New(rand.NewPCG(1, 2)), make(world)
	for i := range n {
		name := fmt.Sprint("f", i)
		names, files[name] = append(names, name), noise(rng, 1+rng.IntN(5000))
		c.must(cl.WriteFile(c.ctx, name, files[name]))
	}
	for c.await(c.drained); !c.shareAPack(names); {
		for _, keys := range []string{"confine_to: gpu1", objective} {
			c.apply(keys)
			c.await(c.drained)
		}
	}
	return names, files
}

func TestNeighboursInAPackShareRequestsToS3(t *testing.T) {
	c := startCluster(t, longLease)
	names, files := c.packFiles(c.mount("gpu1"), 30, "confine_to: s3")
	reader, before := c.mount("gpu2"), c.volumes["archive"].Reads()
	for _, name := range names {
		c.holds(reader, name, files[name])
	}
	if requests := c.volumes["archive"].Reads() - before; requests != 2 {
		t.Fatalf("%d requests, not one for the first file and one for the rest", requests)
	}
	c.finish()
}

func TestNoClientTouchesAPack(t *testing.T) {
	c := startCluster(t, longLease)
	cl := c.mount("gpu1")
	names, files := c.packFiles(cl, 12, "confine_to: gpu1, pack: true")
	pack, reader := c.record("f0").Copies[0].Pack, c.mount("gpu1")
	for _, name := range names {
		c.holds(reader, name, files[name])
	}
	if reader.reads.Load() > 0 {
		t.Fatal("a packed file was read by layout")
	}
	c.volumes["gpu1"].SetHook(func(op string, id uint64) error {
		if id == pack {
			t.Errorf("the pack met a %s", op)
		}
		return nil
	})
	f := c.open(cl, "f0", os.O_RDWR)
	c.must(f.WriteAt(c.ctx, []byte("patch"), 3))
	c.must(f.Close(c.ctx))
	c.must(cl.Truncate(c.ctx, "f1", 1))
	files["f0"], files["f1"] = patched(files["f0"], []byte("patch"), 3), files["f1"][:1]
	// Brought out and left unwritten, a file is on its volume twice for a while.
	f = c.open(cl, "f2", os.O_RDWR)
	c.must(f.WriteAt(c.ctx, nil, 0))
	c.must(f.Close(c.ctx))
	c.finish()
	for _, name := range names {
		if c.holds(reader, name, files[name]); len(c.record(name).Copies) != 1 || !c.record(name).Copies[0].Packed() {
			t.Errorf("%s has the copies %+v", name, c.record(name).Copies)
		}
	}
}
