package policies

import (
	"fmt"
	"math/rand/v2"
	"path"
	"testing"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tree"
)

// Whatever is done to sets, the records stay consistent, and nothing outlives their folder.
func TestRandomChangesToSetsLeakNothing(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h, random := newHarness(t), rand.New(rand.NewPCG(seed, 0))
			h.startMover()
			h.apply(keepNewest(1, "[done, ../latest]"))
			h.Create("/ai/run", namespace.Dir)
			for i := range 200 {
				if h.changeAtRandom(random); i%50 == 49 {
					h.sound()
				}
			}
			h.removeAll("/ai/run", false)
			if h.sound(); h.status().Files != 1 || len(h.disks["nas"].IDs()) > 0 {
				t.Errorf("%d files and folders are left, and %d objects on the NAS", h.status().Files-1, len(h.disks["nas"].IDs()))
			}
		})
	}
}

func (h *harness) changeAtRandom(random *rand.Rand) {
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	set := func() string { return "/ai/run/" + pick("step-1", "step-2", "step-3", "tmp") }
	file := func() string { return set() + "/" + pick("a", "b", "done", "sub/a", ".nfs1") }
	// An operation that the namespace refuses, for a name that is missing or taken, is skipped.
	try := func(from, to string, fn func(tx *namespace.Tx, from, to namespace.Place) error) {
		src, missing := tree.Find(h.Namespace, path.Dir(from))
		if dst, err := tree.Find(h.Namespace, path.Dir(to)); err == nil && missing == nil {
			_ = h.Namespace.Update(src.ID.Share(), func(tx *namespace.Tx) error {
				return fn(tx, namespace.Place{Dir: src.ID, Name: path.Base(from)}, namespace.Place{Dir: dst.ID, Name: path.Base(to)})
			})
		}
	}
	rename := func(tx *namespace.Tx, from, to namespace.Place) error {
		_, err := tx.Rename(namespace.Cred{}, from, to, nil)
		return err
	}
	switch op := random.IntN(16); op {
	case 0, 1, 2, 3, 4, 5:
		h.Write(file(), pick("gpu1", "gpu2"), fmt.Sprint(random.Int()))
	case 6:
		h.Write("/ai/run/latest", "gpu1", pick("1", "2", "3"))
	case 7, 8, 9:
		if name := pick(file(), file(), set()); h.exists(name) {
			h.removeAll(name, op == 9)
		}
	case 10:
		try(file(), file(), rename)
	case 11:
		try(set(), set(), rename)
	case 12:
		try(file(), file(), func(tx *namespace.Tx, from, to namespace.Place) error {
			ino, err := tx.Lookup(namespace.Cred{}, from.Dir, from.Name)
			if err == nil {
				_, err = tx.Link(namespace.Cred{}, ino.ID, to.Dir, to.Name)
			}
			return err
		})
	default:
		_, err := h.DeletedSets(h.t.Context(), set(), []report.Action{report.BringBack, report.BringBack, report.Discard}[op-13])
		h.Must(err)
	}
}

func (h *harness) exists(name string) bool {
	_, err := tree.Find(h.Namespace, name)
	return err == nil
}
