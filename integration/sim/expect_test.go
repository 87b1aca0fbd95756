package sim

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/tree"
)

// noise returns n bytes, none of them zero, so that no hole can pass for them.
func noise(rng *rand.Rand, n int) []byte {
	var seed [32]byte
	for i := range 8 {
		seed[i] = byte(rng.Uint32())
	}
	p := make([]byte, n)
	_, _ = rand.NewChaCha8(seed).Read(p)
	return bytes.ReplaceAll(p, []byte{0}, []byte{1})
}

func resized(p []byte, size int) []byte {
	out := make([]byte, size)
	copy(out, p)
	return out
}

func patched(p, patch []byte, offset int) []byte {
	out := resized(p, max(len(p), offset+len(patch)))
	copy(out[offset:], patch)
	return out
}

func difference(got, want []byte) error {
	if bytes.Equal(got, want) {
		return nil
	}
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	return fmt.Errorf("got %d bytes and want %d; they first differ at %d", len(got), len(want), at)
}

// visible is all that a move must leave as it was.
type visible struct {
	handle       nfs4client.Handle
	inode        uint64
	size         int64
	change       uint64
	mtime, ctime int64
}

func visibleOf(a nfs4client.Attrs) visible {
	return visible{a.Handle, a.FileID, a.Size, a.Change, a.Mtime.UnixNano(), a.Ctime.UnixNano()}
}

func (v visible) String() string {
	return fmt.Sprintf("{handle %x, inode %d, size %d, change %d, mtime %d, ctime %d}", v.handle, v.inode, v.size, v.change, v.mtime, v.ctime)
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) fails(what string, err, want error) {
	c.t.Helper()
	if !errors.Is(err, want) {
		c.t.Fatalf("%s: got %v, want %v", what, err, want)
	}
}

// poll waits until check finds nothing wrong.
func (c *cluster) poll(check func() error) error {
	for pause := time.Millisecond; ; pause = min(2*pause, c.tick) {
		err := check()
		if err == nil {
			return nil
		}
		if c.ctx.Err() != nil {
			return fmt.Errorf("timed out: %w", err)
		}
		time.Sleep(pause)
	}
}

func (c *cluster) await(check func() error) {
	c.t.Helper()
	c.must(c.poll(check))
}

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func (c *cluster) member(name string) *tiers.Member {
	all := c.Volumes.All()
	return all[slices.IndexFunc(all, func(m *tiers.Member) bool { return m.Spec.Name == name })]
}

func (c *cluster) volumesDown() (err error) {
	for _, m := range c.Volumes.All() {
		err = errors.Join(err, unless(m.Health().Up, "%s is not up", m.Spec.Name))
	}
	return err
}

// setDown takes a volume down or brings it back, and waits for the mds to notice.
func (c *cluster) setDown(name string, down bool) {
	c.t.Helper()
	c.volumes[name].SetDown(down)
	c.await(func() error { return unless(c.member(name).Health().Up != down, "the mds has not noticed %s", name) })
}

// put puts objectives in force, each given as the keys of a YAML flow mapping.
func (c *cluster) put(objectives ...string) error {
	var list []string
	for i, keys := range objectives {
		list = append(list, fmt.Sprintf("{name: o%d, %s}", i, keys))
	}
	_, err := c.Apply("objectives.yaml", []byte("objectives: ["+strings.Join(list, ", ")+"]\n"))
	return err
}

func (c *cluster) apply(objectives ...string) {
	c.t.Helper()
	c.must(c.put(objectives...))
}

func (c *cluster) aligned(name string) error {
	w, err := c.Where(c.ctx, share+"/"+name)
	return errors.Join(err, unless(w.Aligned, "%s is not aligned: %s", name, w.Reason))
}

func (c *cluster) record(name string) *namespace.Inode {
	c.t.Helper()
	f, err := tree.Find(c.Namespace, share+"/"+name)
	c.must(err)
	return f.Inode
}

// awaitCopies waits until a file is sealed and its current version is on exactly some volumes.
func (c *cluster) awaitCopies(name string, want ...string) {
	c.t.Helper()
	slices.Sort(want)
	c.await(func() error {
		ino := c.record(name)
		got := c.volumesOf(ino)
		return unless(ino.Intent == nil && slices.Equal(got, want), "%s is on %v, not sealed on %v (%+v)", name, got, want, ino.Intent)
	})
}

func (c *cluster) volumesOf(ino *namespace.Inode) (names []string) {
	for _, held := range ino.Copies {
		names = append(names, c.Volumes.Get(uint32(held.Volume)).Spec.Name)
	}
	slices.Sort(names)
	return names
}

// holds checks a file's size and bytes as a client sees them.
func (c *cluster) holds(cl *client, name string, want []byte) {
	c.t.Helper()
	size := c.stat(cl, name).Size
	got, err := cl.ReadFile(c.ctx, name)
	if err == nil {
		err = errors.Join(difference(got, want), unless(size == int64(len(want)), "its size is %d, not %d", size, len(want)))
	}
	if err != nil {
		c.t.Fatalf("%s reads %s: %v", cl.name, name, err)
	}
}

func (c *cluster) stat(cl *client, name string) nfs4client.Attrs {
	c.t.Helper()
	attrs, err := cl.Stat(c.ctx, name)
	c.must(err)
	return attrs
}

func (c *cluster) open(cl *client, name string, flags int) *nfs4client.File {
	c.t.Helper()
	f, err := cl.Open(c.ctx, name, flags, 0o644)
	c.must(err)
	return f
}

// drained reports what is left to do, once every file has been closed.
func (c *cluster) drained() error {
	var open, orphans []namespace.ID
	err := c.Namespace.View(1, func(v *namespace.View) error {
		open, orphans = v.OpenFiles(0, 8), v.Orphans(0, 8)
		return nil
	})
	switch {
	case err != nil:
		return err
	case len(open)+len(orphans) > 0 || c.NFS.Stats().Grace:
		return fmt.Errorf("files %x are open, %x have no name, and grace is %t", open, orphans, c.NFS.Stats().Grace)
	case !c.Idle(c.ctx):
		return errors.New("moves or deletions are pending")
	}
	return nil
}

// strays reports an object that is neither a copy of a file, nor empty and in a pool.
func (c *cluster) strays() error {
	return c.Namespace.View(1, func(v *namespace.View) error {
		named := make(map[uint64]bool)
		for _, id := range v.Files(0, 1<<20) {
			ino, err := v.Inode(id)
			if err != nil {
				return err
			}
			for version := range ino.Versions() {
				for _, held := range version.Copies {
					named[held.Stored()] = true
				}
			}
		}
		for name, volume := range c.volumes {
			if c.member(name).Health().Lost {
				continue
			}
			for _, id := range slices.DeleteFunc(volume.IDs(), func(id uint64) bool { return named[id] }) {
				info, _ := volume.Stat(c.ctx, tiers.Object{ID: id}) // one that has just gone is not reserved
				if info.Size > 0 || v.ReservedOn(id) == 0 {
					return fmt.Errorf("object %x of %d bytes has leaked on %s", id, info.Size, name)
				}
			}
		}
		return nil
	})
}

// finish waits for the queues to drain, and then wants no leak and a clean check.
func (c *cluster) finish() {
	c.t.Helper()
	c.await(c.drained)
	c.await(c.strays)
	result, err := c.Check(c.ctx)
	if c.must(err); !result.Sound {
		c.t.Fatalf("check: %s", strings.Join(result.Faults, "; "))
	}
}
