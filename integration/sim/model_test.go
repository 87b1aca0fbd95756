package sim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/terracefs/terrace/internal/testenv"
)

// placements are the objectives that a model test goes through at random.
var placements = [][]string{
	{"place_on: filer"},
	{"confine_to: s3"},
	{"confine_to: nas"},
	{"confine_to: nvme, copies: 2"},
	{"place_on: [gpu2, archive], exclude_from: gpu1"},
	{"place_on: [gpu1, gpu2, gpu3, filer, archive]"},
	{"path: /data/*/cold, confine_to: s3", "path: /data/*/hot, place_on: gpu3"},
	{"path: /data/*/hot, confine_to: gpu1", "path: /data/*/cold, place_on: filer, exclude_from: nvme"},
	{"confine_to: nvme, pack: true"},
	{"place_on: [gpu2, filer], pack: true"},
}

const everythingSafe = "place_on: [filer, archive]"

// startModelCluster keeps garbage for a while, so that a layout which should have been recalled
// shows old bytes instead of failing.
func startModelCluster(t *testing.T) *cluster { return startModel(newCluster(t, longLease)) }

func startModel(c *cluster) *cluster {
	c.config.DeleteAfter = 15 * tick
	c.must(c.start())
	c.await(c.volumesDown)
	return c
}

func (c *cluster) mountAll() []*client {
	return []*client{
		c.mount("gpu1"), c.mount("gpu2", noDelegations), c.mount("login"),
		c.mount("gpu3", throughMDS), c.mount("laptop", throughMDS, noDelegations),
	}
}

// conclude checks that the run has exercised what it is meant to, and that it ends clean.
func (c *cluster) conclude(clients []*client, models ...*model) {
	c.t.Helper()
	for _, m := range models {
		c.must(m.closeAll())
	}
	c.apply(everythingSafe)
	c.finish()
	var direct, compared int64
	for _, m := range models {
		c.must(m.verifyAll())
		compared += m.comparedAcrossMoves
	}
	for _, cl := range clients {
		direct += min(cl.reads.Load(), cl.sent.Load())
		c.must(cl.Unmount(c.ctx))
	}
	c.t.Logf("%d copies made, %d comparisons of attributes across a move", c.copies.Load(), compared)
	if c.copies.Load() == 0 || compared == 0 || direct == 0 {
		c.t.Errorf("the run was too tame: %d copies, %d comparisons, %d calls to data servers", c.copies.Load(), compared, direct)
	}
}

func TestModel(t *testing.T) {
	for name, extra := range map[string][]operation{"calm": nil, "restarts": faults} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startModelCluster(t)
			clients := c.mountAll()
			m := newModel(c, clients, "tree", rand.New(rand.NewPCG(testenv.Seed(t), 0)))
			c.must(m.run(1500, slices.Concat(fileOperations, moves, extra)))
			c.conclude(clients, m)
		})
	}
}

// Each worker has a tree with its own model. All of them use all the clients, write their own part
// of one file, and replace and read another.
func TestModelConcurrent(t *testing.T) {
	t.Parallel()
	const workers, rounds, stepsPerRound = 4, 25, 15
	c, seed := startModelCluster(t), testenv.Seed(t)
	clients := c.mountAll()
	c.must(clients[0].WriteFile(c.ctx, "latest", edition(1)))
	models, stripes := make([]*model, workers), make([][]byte, workers)
	var group errgroup.Group
	for i := range models {
		m := newModel(c, clients, fmt.Sprint("tree", i), rand.New(rand.NewPCG(seed, uint64(i))))
		models[i] = m
		group.Go(func() (err error) {
			for round := 0; round < rounds && err == nil; round++ {
				stripes[i] = noise(m.rng, stripeSize)
				err = errors.Join(m.run(stepsPerRound, slices.Concat(fileOperations, moves)), m.writeStripe(i, stripes[i]), m.publish())
			}
			return err
		})
	}
	c.must(group.Wait())
	for _, cl := range clients {
		c.holds(cl, "striped", slices.Concat(stripes...))
	}
	c.conclude(clients, models...)
}

const stripeSize = 3000

func (m *model) writeStripe(i int, stripe []byte) error {
	f, err := m.anyClient().Open(m.ctx, "striped", os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return fmt.Errorf("opening the striped file: %w", err)
	}
	if err := errors.Join(f.WriteAt(m.ctx, stripe, int64(i*stripeSize)), f.Close(m.ctx)); err != nil {
		return fmt.Errorf("writing stripe %d: %w", i, err)
	}
	all, err := m.anyClient().ReadFile(m.ctx, "striped")
	if err == nil {
		err = difference(resized(all, (i+1)*stripeSize)[i*stripeSize:], stripe)
	}
	if err != nil {
		return fmt.Errorf("reading stripe %d back: %w", i, err)
	}
	return nil
}

// edition returns contents that follow from their first byte.
func edition(n byte) []byte {
	return append([]byte{n}, noise(rand.New(rand.NewPCG(uint64(n), 0)), 40*int(n))...)
}

// publish renames a new file over one that others are reading. A reader gets one whole edition.
func (m *model) publish() error {
	writer, draft := m.anyClient(), m.root+".draft"
	if err := errors.Join(writer.WriteFile(m.ctx, draft, edition(byte(m.rng.Uint32()))), writer.Rename(m.ctx, draft, "latest")); err != nil {
		return fmt.Errorf("publishing: %w", err)
	}
	got, err := m.anyClient().ReadFile(m.ctx, "latest")
	if err == nil {
		err = difference(got, edition(resized(got, 1)[0]))
	}
	if err != nil {
		return fmt.Errorf("reading what was published: %w", err)
	}
	return nil
}
