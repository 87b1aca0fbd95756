package policies

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
)

// removeAll deletes as rm -r does, in the order of the entries or against it.
func (h *harness) removeAll(name string, backwards bool) {
	h.t.Helper()
	var entries []namespace.Entry
	id := h.Inode(name).ID
	h.Must(h.Namespace.View(id.Share(), func(v *namespace.View) error {
		entries = slices.Collect(v.Entries(id, 0))
		return nil
	}))
	if backwards {
		slices.Reverse(entries)
	}
	for _, e := range entries {
		h.removeAll(path.Join(name, e.Name), backwards)
		h.settleSurveys() // a survey may come at any point
	}
	h.Remove(name)
}

func (h *harness) settleSurveys() {
	h.t.Helper()
	h.eventually("the surveys", func() (done bool) {
		h.Must(h.Namespace.View(h.shares[0].ID, func(v *namespace.View) error {
			due, _ := v.DueFamilies(time.Now(), 1)
			files, _ := v.Due(time.Now(), 1)
			done = due == nil && files == nil && walking.list(v, 0, 1) == nil
			return nil
		}))
		return done
	})
}

func (h *harness) expectDeleted(want ...string) {
	h.t.Helper()
	h.settleSurveys()
	sets, err := h.DeletedSets(h.t.Context(), "/ai", report.List)
	h.Must(err)
	var got []string
	for _, set := range sets {
		got = append(got, fmt.Sprint(path.Base(set.Path), " ", set.Files))
	}
	if !slices.Equal(got, want) {
		h.t.Fatalf("the deleted sets and their files are %q, want %q", got, want)
	}
}

func (h *harness) recoverSet(name string) report.Set {
	h.t.Helper()
	sets, err := h.DeletedSets(h.t.Context(), name, report.BringBack)
	if h.Must(err); len(sets) == 0 || !sets[0].Done {
		h.t.Fatalf("recovering %s gave %+v", name, sets)
	}
	return sets[0]
}

// safeThenBehind leaves step-1 safe, and the movers stopped.
func (h *harness) safeThenBehind() {
	h.t.Helper()
	h.apply(keepNewest(2, ".metadata"))
	h.startMover()
	h.checkpoint(1, ".metadata")
	h.settle()
	h.restart()
}

func TestADeletedSetIsHeldUntilANewerOneIsSafe(t *testing.T) {
	for _, backwards := range []bool{false, true} {
		t.Run(fmt.Sprint("marker first=", backwards), func(t *testing.T) {
			h := newHarness(t)
			h.safeThenBehind()
			old := h.Inode(step(1) + "/0").ID
			h.checkpoint(2, ".metadata")
			h.expectState(step(2), report.Complete)
			h.removeAll(step(1), backwards)
			h.restart()
			h.expectDeleted("step-1 3")
			if _, err := h.Namespace.Inode(old); err == nil {
				t.Error("a deleted file's handle still works")
			}
			h.startMover()
			h.sound()
			h.expectDeleted()
			if files := h.status().Files; files != 7 {
				t.Errorf("%d files and folders are left, want those of one set and the two above it", files)
			}
		})
	}
}

func TestALossNamesTheSetToResumeFrom(t *testing.T) {
	h := newHarness(t)
	h.safeThenBehind()
	h.Rename(step(1), "/ai/run/trash") // as some trainers do first
	h.settleSurveys()
	h.removeAll("/ai/run/trash", false)
	h.checkpoint(2, ".metadata")
	h.Member("gpu2").SetLost(true)
	h.expectState(step(2), report.Lost)
	damage, err := h.DamagedSets(t.Context(), []report.Casualty{{Path: step(2) + "/rank/1"}})
	if h.Must(err); len(damage) != 1 || len(damage[0].Damaged) != 1 || damage[0].NewestWhole == nil || damage[0].NewestWhole.Path != step(1) {
		t.Fatalf("the damage is %+v", damage)
	}
	h.startMover()
	h.settle()
	h.expectDeleted("step-1 3")
	h.recoverSet("/ai/run")
	h.settle()
	h.Expect(step(1)+"/0", "gpu1 nas", "first of 1")
	h.Expect(step(1)+"/rank/1", "nas", "second of 1")
	h.expectState(step(1), report.Safe)
	h.expectDeleted()
}

func TestOnlyTheNewestAndTheNewestSafeDeletedSetsAreHeld(t *testing.T) {
	h := newHarness(t)
	h.safeThenBehind()
	for n := 2; n <= 5; n++ {
		h.checkpoint(n, ".metadata")
		h.settleSurveys()
		h.removeAll(step(n-1), false)
	}
	h.expectDeleted("step-4 3", "step-1 3")
	h.removeAll("/ai/run", false)
	h.startMover()
	h.sound()
	if files := h.status().Files; files != 1 {
		t.Errorf("%d files and folders outlive the run's folder", files-1)
	}
}

func TestWhatIsNoCheckpointIsNotHeld(t *testing.T) {
	h := newHarness(t)
	h.safeThenBehind()
	h.checkpoint(2, "scratch")
	h.settleSurveys()
	h.Remove(step(2) + "/scratch")
	h.Write(step(2)+"/more", "gpu1", "bytes")
	h.expectDeleted()
	h.removeAll(step(2), false)
	h.expectDeleted()
}

func TestAHalfDeletedSetRejoinsItsRest(t *testing.T) {
	h := newHarness(t)
	h.safeThenBehind()
	h.Remove(step(1) + "/rank/1")
	h.expectDeleted("step-1 1")
	if set := h.recoverSet(step(1)); set.Path != step(1) {
		t.Errorf("it came back as %s", set.Path)
	}
	h.expectLocal(map[int]bool{1: true})
}

func TestASetWhoseNameIsUsedAgainComesBackBesideIt(t *testing.T) {
	h := newHarness(t)
	h.safeThenBehind()
	h.removeAll(step(1)+"/rank", false)
	h.Remove(step(1) + "/0")
	h.Remove(step(1) + "/.metadata")
	h.Write(step(1)+"/0", "gpu1", "newer")
	h.expectDeleted("step-1 3")
	back := h.recoverSet(step(1)).Path
	h.Expect(back+"/0", "gpu1 nas", "first of 1")
	h.Expect(step(1)+"/0", "gpu1", "newer")
}

func TestASetThatIsOpenOrLinkedIsHeldToo(t *testing.T) {
	h := newHarness(t)
	h.safeThenBehind()
	shared, reader := h.Inode(step(1)+"/0"), h.Inode(step(1)+"/rank/1")
	h.Must(h.Namespace.Update(shared.ID.Share(), func(tx *namespace.Tx) error {
		_, err := tx.Link(namespace.Cred{}, shared.ID, shared.ID.Share().Root(), "best")
		return err
	}))
	h.Rename(step(1)+"/rank/1", step(1)+"/rank/.nfs0001")
	h.Remove(step(1) + "/0")
	h.Remove(step(1) + "/.metadata")
	if sets, err := h.DeletedSets(t.Context(), step(1), report.BringBack); err != nil || !strings.Contains(sets[0].Error, "open") {
		t.Errorf("recovering a set that is still open gave %+v, %v", sets, err)
	}
	h.removeAll(step(1), false)
	h.Remove("/ai/best")
	h.expectDeleted("step-1 3")
	h.recoverSet(step(1))
	h.expectLocal(map[int]bool{1: true})
	if back := h.Inode(step(1) + "/rank/1"); !back.Mtime.Equal(reader.Mtime) || back.Mode != reader.Mode {
		t.Errorf("it came back as %+v, and was %+v", back, reader)
	}
}

func TestASetRewrittenInPlaceKeepsItsOldVersionWhole(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.apply(keepNewest(1, ".metadata"))
	h.checkpoint(1, ".metadata")
	h.settle()
	for _, name := range []string{"0", "rank/1"} {
		h.Write(step(1)+"/"+name, "gpu1", "new")
		if h.settle(); h.Inode(step(1)+"/0").Kept == nil {
			t.Fatalf("the first shard's old version went after %s, before the marker was written again", name)
		}
	}
	h.Write(step(1)+"/.metadata", "gpu1", "new")
	h.sound()
	for _, name := range []string{"0", "rank/1", ".metadata"} {
		if h.Inode(step(1)+"/"+name).Kept != nil {
			t.Errorf("%s keeps its old version", name)
		}
	}
}

func (h *harness) expectNewestWhole(want string) {
	h.t.Helper()
	h.settleSurveys()
	family, err := h.surveyPath(h.t.Context(), "/ai/run")
	h.Must(err)
	var got string
	if set := family.NewestWhole(); set != nil {
		got = set.Path
	}
	if got != want {
		h.t.Fatalf("the newest whole set is %q, want %q", got, want)
	}
}

func TestAHalfDeletedSetStandsInForNoOther(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.apply(keepNewest(1, ".metadata"))
	h.checkpoint(1, ".metadata")
	h.checkpoint(2, ".metadata")
	h.Create(step(2)+"/lock", namespace.Regular)
	h.settle()
	h.Remove(step(2) + "/lock")
	h.expectNewestWhole(step(2))
	h.expectLocal(map[int]bool{1: false})

	h.Remove(step(2) + "/0")
	h.Write(step(2)+"/eval.json", "gpu1", "results")
	h.expectLocal(map[int]bool{1: true})
	h.expectNewestWhole(step(1))
	h.recoverSet("/ai")
	h.expectLocal(map[int]bool{1: false, 2: true})
}

func TestAnOldPointerDoesNotCompleteANewSet(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.apply(keepNewest(1, "../latest"))
	h.checkpoint(1)
	h.Write("/ai/run/latest", "gpu1", "1")
	h.settle()
	h.Write(step(1)+"/0", "gpu1", "rewritten")
	if h.settle(); h.Inode(step(1)+"/0").Kept == nil {
		t.Error("one shard's old version went before the pointer was written again")
	}
	h.expectNewestWhole("")

	h.removeAll(step(1), false)
	h.Write(step(1)+"/0", "gpu1", "anew")
	h.settle()
	h.expectState(step(1), report.Writing)
	h.expectDeleted("step-1 2")
}

func TestAMarkerThatIsReplacedKeepsItsOldVersion(t *testing.T) {
	marker := step(1) + "/.metadata"
	for name, vacate := range map[string]func(h *harness) (finish func()){
		"deleted first": func(h *harness) func() {
			h.Remove(marker)
			return func() {}
		},
		"still open": func(h *harness) func() {
			old := h.Inode(marker).ID
			h.Rename(marker, step(1)+"/.nfs01")
			return func() {
				heir := h.Inode(marker).ID
				h.Must(h.Namespace.Update(old.Share(), func(tx *namespace.Tx) error { return tx.Succeed(old, heir) }))
				h.Remove(step(1) + "/.nfs01")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			h.safeThenBehind()
			h.checkpoint(1, ".metadata.tmp")
			finish := vacate(h)
			h.Rename(marker+".tmp", marker)
			finish()
			h.expectDeleted()
			h.expectNewestWhole(step(1))
			if kept := h.Inode(marker).Kept; kept == nil || len(kept.Copies) != 2 {
				t.Errorf("the new marker keeps %+v", kept)
			}
			h.startMover()
			h.sound()
		})
	}
}

func TestASafeSetIsNotGivenUpForOneThatNothingMakesSafe(t *testing.T) {
	h := newHarness(t)
	h.safeThenBehind()
	h.apply(strings.Replace(keepNewest(1, ".metadata"), "{name: safe, durability: 6},", "", 1))
	h.checkpoint(2, ".metadata")
	h.removeAll(step(1), false)
	h.expectDeleted("step-1 3")
	_, err := h.DeletedSets(t.Context(), "/ai/run", report.Discard)
	h.Must(err)
	h.expectDeleted()
	h.startMover() // a job for a file that has gone ends when it is leased
	h.sound()
}
