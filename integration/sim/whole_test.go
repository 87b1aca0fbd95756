package sim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"sync"
	"testing"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

// folder hides what only an export can do, so that no layout names it.
type folder struct{ tiers.Writable }

// crowd is enough creates at once for most of them to be packed.
const crowd = 24

// startFolders starts a cluster whose NVMe volumes are folders.
func startFolders(t *testing.T, configure ...func(*cluster)) *cluster {
	c := newCluster(t, longLease)
	c.folders = []string{"gpu1", "gpu2", "gpu3"}
	for _, change := range configure {
		change(c)
	}
	c.must(c.start())
	c.await(c.volumesDown)
	return c
}

func crowdOf(prefix string) world {
	files := make(world)
	for i := range crowd {
		files[fmt.Sprint(prefix, i)] = sample(1000 + i)
	}
	return files
}

// writeTogether creates files in one round trip each, all at once, and returns the outcomes.
func (c *cluster) writeTogether(cl *client, files world) map[string]error {
	var mu sync.Mutex
	var all sync.WaitGroup
	outcomes := make(map[string]error)
	for name, p := range files {
		all.Go(func() {
			err := cl.WriteSmall(c.ctx, name, p, 0o644)
			mu.Lock()
			defer mu.Unlock()
			outcomes[name] = err
		})
	}
	all.Wait()
	return outcomes
}

// bornPacked writes crowds until four files of one share a pack, and returns those and all the files.
func (c *cluster) bornPacked(cl *client) ([]string, world) {
	all := make(world)
	for lap := 0; ; lap++ {
		files, packs := crowdOf(fmt.Sprint("lap", lap, "-")), make(map[uint64][]string)
		for name, err := range c.writeTogether(cl, files) {
			c.must(err)
			pack := c.record(name).Copies[0].Pack
			all[name], packs[pack] = files[name], append(packs[pack], name)
		}
		for pack, names := range packs {
			if pack != 0 && len(names) >= 4 {
				return names, all
			}
		}
	}
}

func (c *cluster) holdsAll(cl *client, files world) {
	c.t.Helper()
	for name, p := range files {
		c.holds(cl, name, p)
	}
}

func TestFilesThatAreBornPackedStaySoAndCanChange(t *testing.T) {
	t.Parallel()
	c := startFolders(t)
	cl := c.mount("gpu1", throughMDS)
	names, files := c.bornPacked(cl)
	born := c.record(names[0])
	if born.Intent != nil || born.Checksum == 0 || born.Version != 1 {
		t.Fatalf("it was born as %+v", born)
	}
	c.powerCut()
	c.finish()
	if now := c.record(names[0]).Copies; !slices.Equal(now, born.Copies) {
		t.Fatalf("with no objective, its copies went from %+v to %+v", born.Copies, now)
	}
	f := c.open(cl, names[0], os.O_RDWR)
	c.must(errors.Join(f.WriteAt(c.ctx, sample(5), 3), f.Close(c.ctx)))
	c.must(errors.Join(cl.WriteSmall(c.ctx, names[1], sample(7), 0o644), cl.Remove(c.ctx, names[2])))
	files[names[0]], files[names[1]] = patched(files[names[0]], sample(5), 3), sample(7)
	delete(files, names[2])
	c.holdsAll(cl, files)

	c.apply("confine_to: nas") // which verifies each checksum
	c.finish()
	c.awaitCopies(names[3], "filer")
	c.holdsAll(c.mount("gpu2"), files)
}

func TestCrashWhileFilesAreBornPacked(t *testing.T) {
	t.Parallel()
	c := startFolders(t)
	cl, witness := c.mount("gpu1", throughMDS), c.mount("gpu2")
	var count tally
	for i, at := range []string{"reserved", "put", "put done", "commit", "commit done"} {
		for lap, sprung := 0, false; !sprung; lap++ {
			files := crowdOf(fmt.Sprint(i, "-", lap, "-"))
			tr, done := c.crashInBatch(at), make(chan struct{})
			var outcomes map[string]error
			go func() {
				defer close(done)
				outcomes = c.writeTogether(cl, files)
			}()
			c.awaitCrash(tr, &count, (&telling{done: done}).running)
			c.crashVolumes()
			c.must(c.start())
			<-done
			for _, err := range outcomes {
				c.must(err)
			}
			c.holdsAll(witness, files)
			c.finish()
			sprung = tr.sprung.Load()
		}
	}
}

// crashInBatch crashes at a step of the first pack: a commit is one that follows its put.
func (c *cluster) crashInBatch(at string) *trap {
	if at == "reserved" {
		return c.crashAt(point{"commit done", 1})
	}
	tr, put := &trap{at: point{step: at}}, false
	c.onStep.Store(new(func(step string) error {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		if put = put || step == "put done"; !tr.sprung.Load() && (step != at || !put && at != "put") {
			return nil
		}
		c.cutOff()
		tr.sprung.Store(true)
		return errCrashed
	}))
	return tr
}

func TestCrowdIsWrittenLooseIfItsPackFails(t *testing.T) {
	t.Parallel()
	c := startFolders(t)
	cl, files := c.mount("gpu1", throughMDS), crowdOf("f")
	release := c.refuse("put done")
	for _, err := range c.writeTogether(cl, files) {
		c.must(err)
	}
	release()
	c.powerCut()
	c.holdsAll(cl, files)
	c.finish()
}

func TestCrowdMeetsPermissionsAndTheFileQuota(t *testing.T) {
	t.Parallel()
	const limit = 15
	c := startFolders(t, func(c *cluster) { c.config.Shares[0].MaxFiles = limit })
	root := c.mount("gpu1", throughMDS)
	c.must(root.Mkdir(c.ctx, "closed", 0o755))
	user := c.mount("gpu1", throughMDS, func(o *nfs4client.Options) { o.Cred = rpc.Cred{Flavor: rpc.AuthSys, UID: 7, GID: 7} })
	for name, err := range c.writeTogether(user, crowdOf("closed/")) {
		c.fails(name, err, nfs4.ErrAccess)
	}
	files, made := crowdOf("f"), 0
	for name, err := range c.writeTogether(root, files) {
		if err != nil {
			c.fails(name, err, nfs4.ErrDQuot)
			continue
		}
		made++
		c.holds(root, name, files[name])
	}
	if folders := 2; made != limit-folders {
		t.Errorf("%d files were made under a quota of %d", made, limit)
	}
	c.finish()
}

// writeCrowd makes anew, at once, all the files that no handle has open.
func (m *model) writeCrowd() error {
	cl, files := m.anyClient(), make(world)
	for range 2 * crowd {
		name := m.anyName()
		f := m.names[name]
		if !m.folders[path.Dir(name)] || slices.ContainsFunc(m.handles, func(h *handle) bool { return h.file == f }) {
			continue
		}
		if f != nil {
			if err := cl.Remove(m.ctx, name); err != nil {
				return err
			}
			m.unlink(name)
		}
		files[name] = noise(m.rng, 1+m.rng.IntN(5000))
	}
	m.logf("%s: create %d files at once", cl.name, len(files))
	for name, err := range m.writeTogether(cl, files) {
		if err != nil {
			return err
		}
		m.names[name] = &file{links: 1, untold: make(map[*client]*handle)}
		m.names[name].set(files[name])
	}
	return nil
}

func TestModelOnFolders(t *testing.T) {
	t.Parallel()
	c := startFolders(t, func(c *cluster) { c.config.DeleteAfter = 15 * tick })
	clients := c.mountAll()
	m := newModel(c, clients, "tree", rand.New(rand.NewPCG(testenv.Seed(t), 0)))
	c.must(m.run(400, slices.Concat(fileOperations, moves, []operation{{6, (*model).writeCrowd}})))
	c.must(m.closeAll())
	c.apply(everythingSafe)
	c.finish()
	c.must(m.verifyAll())
}
