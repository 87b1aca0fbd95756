package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"

	"github.com/terracefs/terrace/internal/nfs4client"
)

// story is something to crash in the middle of.
type story struct {
	name  string
	path  option
	needs []string
	// placed is the objective that its files start under, and moveTo the one that replaces it.
	placed, moveTo string
	script         func(*telling)
	// packed has its files start in one pack, on the NAS.
	packed bool
}

const looseOnNAS, packedOnNAS = "confine_to: nas", "confine_to: nas, pack: true"

func (s story) objective() string { return cmp.Or(s.placed, "place_on: [gpu1, filer]") }

var a, aAndB = []string{"a"}, []string{"a", "b"}

var mostOfAPack = []string{"a", "b", "c", "d"}

var stories = []story{
	{name: "create by layout", path: byLayout, script: create},
	{name: "create through the mds", path: throughMDS, script: create},
	{name: "create enough to refill a pool", path: byLayout, script: createMany},
	{name: "write by layout", path: byLayout, needs: a, script: update(0, (*nfs4client.File).Sync)},
	{name: "write by layout with fdatasync", path: byLayout, needs: a, script: update(0, (*nfs4client.File).Datasync)},
	{name: "write through the mds", path: throughMDS, needs: a, script: update(0, (*nfs4client.File).Sync)},
	{name: "write through the mds with O_SYNC", path: throughMDS, needs: a, script: update(os.O_SYNC, (*nfs4client.File).Datasync)},
	{name: "write to a file in S3", path: byLayout, needs: a, placed: "confine_to: s3", script: update(0, (*nfs4client.File).Datasync)},
	{name: "overwrite by layout", path: byLayout, needs: a, script: create},
	{name: "overwrite through the mds", path: throughMDS, needs: a, script: create},
	{name: "truncate an open file", path: byLayout, needs: a, script: truncateOpen},
	{name: "truncate by name", path: throughMDS, needs: a, script: truncateByName},
	{name: "move to the NAS", path: byLayout, placed: "confine_to: gpu1", moveTo: "confine_to: nas"},
	{name: "move to S3", path: byLayout, moveTo: "confine_to: s3"},
	{name: "pack loose files", path: byLayout, needs: aAndB, placed: looseOnNAS, moveTo: packedOnNAS},
	{name: "write to a packed file", path: byLayout, needs: a, placed: packedOnNAS, script: update(0, (*nfs4client.File).Datasync)},
	{name: "rewrite a pack", path: byLayout, needs: mostOfAPack, placed: packedOnNAS, packed: true, script: func(t *telling) {
		for _, name := range mostOfAPack {
			t.remove(name)
		}
	}},
	{name: "delete", path: byLayout, needs: a, script: func(t *telling) { t.remove("a") }},
	{name: "delete an open file", path: byLayout, needs: a, script: removeOpen},
	{name: "rename over", path: byLayout, needs: aAndB, script: func(t *telling) { t.rename("a", "b") }},
	{name: "write and rename over", path: byLayout, needs: []string{"b"}, script: func(t *telling) {
		create(t)
		t.rename("a", "b")
	}},
}

func create(t *telling) {
	t.open("a", os.O_RDWR|os.O_CREATE|os.O_TRUNC)
	t.write("a", (*nfs4client.File).Close)
}

func createMany(t *telling) {
	for i := range 4 {
		t.open(fmt.Sprint("n", i), os.O_RDWR|os.O_CREATE|os.O_EXCL)
		t.close()
	}
}

type syncFunc func(*nfs4client.File, context.Context) error

func update(flags int, sync syncFunc) func(*telling) {
	return func(t *telling) {
		t.open("a", os.O_RDWR|flags)
		t.write("a", sync)
		// This gives a crash a place after a write that the mds has not heard of.
		t.do("", nil, func() error { return t.client.SetAttr(t.ctx, "", nfs4client.NewAttrs{Mode: new(uint32(0o777))}) })
		t.write("a", sync)
		t.close()
	}
}

func truncateOpen(t *telling) {
	t.open("a", os.O_RDWR)
	t.write("a", (*nfs4client.File).Datasync)
	t.truncate("a", func(size int64) error { return t.file.Truncate(t.ctx, size) })
	t.close()
}

func truncateByName(t *telling) {
	t.truncate("a", func(size int64) error { return t.client.Truncate(t.ctx, "a", size) })
}

func removeOpen(t *telling) {
	was := t.acked["a"]
	t.open("a", os.O_RDWR)
	t.remove("a")
	// A client whose lease lapses loses a file that has no name.
	if t.err == nil && t.leaseIsSafe {
		p := noise(t.rng, 100)
		want := patched(was, p, 10)
		t.do("", nil, func() error {
			err := t.file.WriteAt(t.ctx, p, 10)
			got, readErr := t.file.ReadAll(t.ctx)
			return cmp.Or(err, readErr, difference(got, want))
		})
	}
	t.close()
}

// telling is one run of a story. It stops at the first action that fails.
type telling struct {
	ctx         context.Context
	client      *client
	rng         *rand.Rand
	leaseIsSafe bool
	done        chan struct{}

	file *nfs4client.File
	// acked is what the client has been promised, and tried what an action that failed would have made.
	acked, tried world
	touched      []string
	err          error
}

func (t *telling) run(script func(*telling)) {
	defer close(t.done)
	if script != nil {
		script(t)
	}
}

func (t *telling) running() error {
	select {
	case <-t.done:
		return nil
	default:
		return errors.New("the story has not ended")
	}
}

// do runs an action that must happen wholly or not at all.
func (t *telling) do(name string, effect func(world), action func() error) {
	if t.err != nil {
		return
	}
	next := maps.Clone(t.acked)
	if effect != nil {
		effect(next)
		t.touched = append(t.touched, name)
	}
	if t.err = action(); t.err == nil {
		t.acked = next
	} else {
		t.tried = next
	}
}

func (t *telling) open(name string, flags int) {
	var effect func(world)
	if flags&os.O_CREATE != 0 {
		effect = func(w world) { w[name] = nil }
	}
	t.do(name, effect, func() (err error) {
		t.file, err = t.client.Open(t.ctx, name, flags, 0o644)
		return err
	})
}

// write overwrites the end of a file and goes past it.
func (t *telling) write(name string, sync syncFunc) {
	p := noise(t.rng, 100+t.rng.IntN(200))
	offset := max(len(t.acked[name])-t.rng.IntN(100), 0)
	t.do(name, func(w world) { w[name] = patched(w[name], p, offset) }, func() error {
		if err := t.file.WriteAt(t.ctx, p, int64(offset)); err != nil {
			return err
		}
		return sync(t.file, t.ctx)
	})
}

func (t *telling) truncate(name string, truncate func(int64) error) {
	size := 1 + t.rng.IntN(len(t.acked[name])*9/8+1) // mostly shorter
	if size == len(t.acked[name]) {
		size++
	}
	t.do(name, func(w world) { w[name] = resized(w[name], size) }, func() error { return truncate(int64(size)) })
}

func (t *telling) close() { t.do("", nil, func() error { return t.file.Close(t.ctx) }) }

func (t *telling) remove(name string) {
	t.do(name, func(w world) { delete(w, name) }, func() error { return repeated(t.client.Remove(t.ctx, name)) })
}

func (t *telling) rename(from, to string) {
	t.touched = append(t.touched, from)
	t.do(to, func(w world) {
		w[to] = w[from]
		delete(w, from)
	}, func() error { return repeated(t.client.Rename(t.ctx, from, to)) })
}
