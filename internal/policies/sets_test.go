package policies

import (
	"fmt"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tree"
)

// keepNewest keeps so many sets of /ai/run local, given their markers.
func keepNewest(n int, markers string) string {
	sets := "path: /ai/run/step-*"
	if markers != "" {
		sets += ", complete_when: " + markers
	}
	return fmt.Sprintf(`objectives: [{name: safe, durability: 6},
 {name: new, %[1]s, newest: %[2]d, place_on: writer}, {name: old, %[1]s, except_newest: %[2]d, exclude_from: nvme}]`, sets, n)
}

func step(n int) string { return fmt.Sprint("/ai/run/step-", n) }

// checkpoint writes a shard on each host, and then any markers.
func (h *harness) checkpoint(n int, markers ...string) {
	h.t.Helper()
	h.Write(step(n)+"/0", "gpu1", fmt.Sprint("first of ", n))
	h.Write(step(n)+"/rank/1", "gpu2", fmt.Sprint("second of ", n))
	for _, name := range markers {
		h.Write(step(n)+"/"+name, "gpu1", "done")
	}
}

// expectLocal checks, for every set, whether it is still on its writers.
func (h *harness) expectLocal(local map[int]bool) {
	h.t.Helper()
	h.sound()
	for n, stays := range local {
		on := map[bool][2]string{true: {"gpu1 nas", "gpu2 nas"}, false: {"nas", "nas"}}[stays]
		h.Expect(step(n)+"/0", on[0], fmt.Sprint("first of ", n))
		h.Expect(step(n)+"/rank/1", on[1], fmt.Sprint("second of ", n))
	}
}

func (h *harness) expectState(name, want string) {
	h.t.Helper()
	where, err := h.Where(h.t.Context(), name)
	h.Must(err)
	word, err := h.FolderStatus(h.t.Context(), h.Inode(name).ID)
	h.Must(err)
	wait, err := h.Wait(h.t.Context(), name, true, 0)
	h.Must(err)
	if safe := want == report.Safe; where.State != want || word != want || where.Safe != safe || wait.Met != safe {
		h.t.Fatalf("%s should be %s; its status is %s, where gives %+v, and wait %+v", name, want, word, where, wait)
	}
}

func (h *harness) setMtimes(name string, at time.Time) {
	h.t.Helper()
	top, err := tree.Find(h.Namespace, name)
	h.Must(err)
	h.Must(tree.Walk(h.t.Context(), h.Namespace, top, func(f tree.File) error {
		h.setAttrs(f.Path, namespace.Changes{Mtime: &namespace.NewTime{At: at}})
		return nil
	}))
}

func TestOnlyACompleteSetDisplacesAnother(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.apply(keepNewest(1, "[.metadata, state/done]"))
	h.checkpoint(900, ".metadata")
	h.checkpoint(1000)
	h.expectLocal(map[int]bool{900: true, 1000: true})
	h.expectState(step(1000), report.Writing)
	h.expectState(step(1000)+"/rank", report.Writing)

	h.Begin(step(1000)+"/late", "gpu1", "bytes")
	h.Write(step(1000)+"/state/done", "gpu1", "done")
	h.expectLocal(map[int]bool{900: true, 1000: true})
	h.Seal(step(1000) + "/late")
	h.expectLocal(map[int]bool{900: false, 1000: true})
	h.expectState(step(1000), report.Safe)

	t.Log("what is added to an old set does not make it new")
	h.Write(step(900)+"/eval.json", "gpu1", "results")
	h.expectLocal(map[int]bool{900: false, 1000: true})

	t.Log("when the newest goes, the one before it comes back")
	h.removeAll(step(1000), false)
	h.expectLocal(map[int]bool{900: true})
}

func TestSetsAreOrderedByTimeAndThenByNumber(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	then := time.Now().Add(-time.Hour)
	for _, n := range []int{1000, 900, 95} {
		h.checkpoint(n)
		h.setMtimes(step(n), then)
	}
	h.apply(keepNewest(1, ""))
	h.expectLocal(map[int]bool{95: false, 900: false, 1000: true})
	h.checkpoint(900) // after a roll-back
	h.expectLocal(map[int]bool{95: false, 900: true, 1000: false})
}

func TestAnAbandonedSetCountsAsOlder(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.apply(keepNewest(1, ".metadata"))
	h.checkpoint(1, ".metadata")
	h.checkpoint(2)
	h.setMtimes(step(2), time.Now().Add(200*time.Millisecond-day))
	h.eventually("the set to leave", func() bool { return h.On(step(2)+"/0") == "nas" })
	h.expectLocal(map[int]bool{1: true, 2: false})
}

func TestAPointerCompletesASetForGood(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.apply(keepNewest(1, "../latest"))
	for i, text := range []string{"step-1", "00002\n", "/mnt/run/step-3/"} {
		h.checkpoint(i + 1)
		h.settle()
		h.expectState(step(i+1), report.Writing)
		h.Write("/ai/run/latest", "gpu1", text)
		h.settle()
		h.restart()
		h.startMover()
	}
	h.checkpoint(30)
	h.expectLocal(map[int]bool{1: false, 2: false, 3: true, 30: true})
	h.expectState(step(1), report.Safe)
	h.expectState(step(30), report.Writing)
}

func TestAFileCanBeASet(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.apply(keepNewest(1, ""))
	h.Write(step(1), "gpu1", "one")
	h.Write(step(2), "gpu1", "two")
	h.sound()
	h.Expect(step(1), "nas", "one")
	h.restart()
	h.Write(step(3), "gpu1", "three")
	h.Remove(step(2))
	h.expectDeleted("step-2 1")
	h.recoverSet(step(2))
	h.startMover()
	h.sound()
	h.Expect(step(2), "nas", "two")
}

func TestPlanRanksSetsUnderObjectivesThatAreNotInForce(t *testing.T) {
	h := newHarness(t)
	for n := range 3 {
		h.checkpoint(n, ".metadata")
	}
	p, err := h.Plan(t.Context(), "test.yaml", []byte(keepNewest(1, ".metadata")))
	if h.Must(err); len(p.Warnings) > 0 || p.Objectives[1].Files != 3 || p.Objectives[2].Files != 6 {
		t.Errorf("got %+v", p)
	}
}

func TestAnEmptyFolderIsNeverSafe(t *testing.T) {
	h := newHarness(t)
	h.apply(keepNewest(1, ""))
	for _, name := range []string{step(1), "/ai/plain"} {
		h.Create(name, namespace.Dir)
		h.expectState(name, report.Writing)
	}
}

func TestASetFromTheFutureIsNotNewestForEver(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.apply(keepNewest(1, ".metadata"))
	h.checkpoint(1, ".metadata")
	h.setMtimes(step(1), time.Unix(time.Now().UnixMilli(), 0))
	h.checkpoint(2, ".metadata")
	h.expectLocal(map[int]bool{1: false, 2: true})
}
