package policies

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
)

func TestMissingCopyIsNotReliedOn(t *testing.T) {
	for name, spoil := range map[string]func(*harness, namespace.Copy){
		"missing": func(h *harness, c namespace.Copy) { h.Must(h.disks["nas"].Remove(h.t.Context(), c.Object)) },
		"short":   func(h *harness, c namespace.Copy) { h.Scribble(c, "by") },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			h.startMover()
			h.apply(alsoOnNAS)
			h.Write("/ai/a", "gpu1", "bytes")
			h.settle()
			spoil(h, h.Copy("/ai/a", "nas"))
			h.apply(onlyOnNAS)
			h.sound()
			h.Expect("/ai/a", "nas", "bytes")
		})
	}
}

func TestLastCopyStaysEvenIfDamaged(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.Write("/ai/a", "gpu1", "bytes")
	h.Scribble(h.Copy("/ai/a", "gpu1"), "by")
	h.apply(onlyOnNAS)
	h.settle()
	if on, blocked := h.On("/ai/a"), h.status().Backlog.Blocked; on != "gpu1!" || blocked != 1 || len(h.disks["gpu1"].IDs()) != 1 {
		t.Errorf("the file is on %q, and %d are blocked", on, blocked)
	}
}

func TestOldVersionStaysUntilTheNewIsProtected(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.apply(alsoOnNAS)
	h.Write("/ai/a", "gpu1", "old")
	h.settle()
	h.setDown("nas", true)
	h.Rewrite("/ai/a", "gpu1", "new")
	h.settle()
	if ino := h.Inode("/ai/a"); ino.Kept == nil || ino.Safe || h.status().BytesAtRisk != 3 {
		t.Fatalf("with the NAS down: %+v", ino)
	}
	h.setDown("nas", false)
	h.sound()
	h.Expect("/ai/a", "gpu1 nas", "new")
	if ino := h.Inode("/ai/a"); ino.Kept != nil || !ino.Safe || h.status().BytesAtRisk != 0 {
		t.Fatalf("with the NAS back: %+v", ino)
	}
}

func TestFileLostBeforeItsSizeWasKnownKeepsItsOldVersion(t *testing.T) {
	h := newHarness(t)
	h.Write("/ai/a", "nas", "old")
	h.Begin("/ai/a", "gpu1", "")
	h.Change("/ai/a", func(tx *namespace.Tx, ino *namespace.Inode) {
		ino.Copies[0].Damaged = true
		ino.Seal(tx.Now)
	})
	h.settle()
	if where, _ := h.Where(t.Context(), "/ai/a"); where.Aligned || where.Safe || h.Inode("/ai/a").Kept == nil {
		t.Errorf("it passes for an empty file: %+v", where)
	}
}

func TestOpenFileIsLeftAlone(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.Begin("/ai/a", "gpu1", "bytes")
	h.apply(onlyOnNAS)
	h.settle()
	h.Expect("/ai/a", "gpu1", "bytes")
	h.Seal("/ai/a")
	h.sound()
	h.Expect("/ai/a", "nas", "bytes")
}

func TestWalksTouchOnlyWhatCanBeAffected(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	for _, path := range []string{"/ai/runs/1/out/a", "/ai/runs/1/logs/a", "/ai/other/a"} {
		h.Write(path, "gpu1", path)
	}
	h.settle()
	// Any evaluation would put these false verdicts right.
	untouched := []string{"/ai/runs/1/logs/a", "/ai/other/a"}
	for _, path := range untouched {
		h.Change(path, func(_ *namespace.Tx, ino *namespace.Inode) { ino.Safe = true })
	}
	h.apply("objectives: [{name: a, path: /ai/runs/*/out, confine_to: nas}]")
	h.settle()
	h.restart()
	h.startMover()
	h.settle()
	h.Expect("/ai/runs/1/out/a", "nas", "/ai/runs/1/out/a")
	for _, path := range untouched {
		if !h.Inode(path).Safe {
			t.Errorf("%s was evaluated", path)
		}
	}
	h.Rename("/ai/other", "/ai/runs/2/out")
	h.sound()
	h.Expect("/ai/runs/2/out/a", "nas", "/ai/other/a")
}

func TestApplyIsAllOrNothingAcrossACrash(t *testing.T) {
	for commits := range int64(3) {
		t.Run(fmt.Sprint("after commit ", commits), func(t *testing.T) {
			h := newHarness(t)
			h.Write("/ai/d/a", "gpu1", "bytes")
			h.settle()
			h.Close()
			var seen atomic.Int64
			h.failpoint.Store(new(func(step string) error {
				if step == "commit" && seen.Add(1) > commits {
					return errInjected
				}
				return nil
			}))
			if _, err := h.Apply("test.yaml", []byte(onlyOnNAS)); !errors.Is(err, errInjected) {
				t.Fatalf("apply: %v", err)
			}
			h.failpoint.Store(nil)
			h.restart()
			h.startMover()
			h.sound()
			if h.objectives.Load().Len() == 0 {
				h.Expect("/ai/d/a", "gpu1", "bytes")
			} else {
				h.Expect("/ai/d/a", "nas", "bytes")
			}
		})
	}
}

func TestNeitherFileNorApplyUndoesTheOther(t *testing.T) {
	h := newHarness(t)
	inForce := func(want string) {
		t.Helper()
		if got, err := h.Objectives(); err != nil || got.Text != want {
			t.Fatalf("in force: %q, %v; want %q", got.Text, err, want)
		}
	}
	h.Must(h.ApplyFile("o.yaml", []byte(alsoOnNAS)))
	h.apply(twoCopies)
	h.restart()
	h.Must(h.ApplyFile("o.yaml", []byte(alsoOnNAS)))
	inForce(twoCopies)
	for _, bad := range []string{"", "objectives: [", "objectives: [{name: a, confine_to: nass}]"} {
		if err := h.ApplyFile("o.yaml", []byte(bad)); !errors.As(err, new(report.InputError)) {
			t.Errorf("%q: %v", bad, err)
		}
	}
	inForce(twoCopies)
	h.Must(h.ApplyFile("o.yaml", []byte(onlyOnNAS)))
	inForce(onlyOnNAS)
}

func TestImpossibleObjectiveWaitsForAChange(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.specs = h.specs[:1] })
	h.startMover()
	h.apply(twoCopies)
	h.Write("/ai/a", "gpu1", "bytes")
	h.settle()
	if b := h.status().Backlog; b.Files != 1 || b.Blocked != 1 || !h.Inode("/ai/a").Due.Equal(blocked.time()) {
		t.Fatalf("backlog %+v", b)
	}
	h.specs = h.specs[:2]
	h.restart()
	h.startMover()
	h.sound()
	h.Expect("/ai/a", "gpu1 gpu2", "bytes")
}

func TestCapacityHoldsFilesBackUntilThereIsRoom(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.specs[2].Capacity, h.options.DeleteAfter = 1000, time.Hour })
	h.startMover()
	h.apply(alsoOnNAS)
	text := strings.Repeat("x", 600)
	h.Write("/ai/a", "gpu1", text)
	h.settle()
	h.Write("/ai/b", "gpu1", text)
	h.settle()
	h.Expect("/ai/b", "gpu1", text)
	first := h.Copy("/ai/a", "nas").Object
	h.Remove("/ai/a")
	h.eventually("the second copy, and the early end of the first", func() bool {
		return h.On("/ai/b") == "gpu1 nas" && !slices.Contains(h.disks["nas"].IDs(), first)
	})
	if len(h.disks["gpu1"].IDs()) != 2 {
		t.Error("garbage went early from a volume that has room")
	}
}

func TestDownHostIsWaitedForAndThenReplaced(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.apply(twoCopies)
	h.Write("/ai/a", "gpu1", "bytes")
	h.settle()
	h.setDown("gpu2", true)
	h.settle()
	h.Expect("/ai/a", "gpu1 gpu2", "bytes")

	h.options.RepairAfter = 20 * time.Millisecond
	h.restart()
	h.startMover()
	h.eventually("the repair", func() bool { return h.On("/ai/a") == "gpu1 gpu2 nas" })
	h.setDown("gpu2", false)
	h.sound()
	h.Expect("/ai/a", "gpu1 gpu2 nas", "bytes")
}

func TestReturningHostCountsAgain(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.specs, h.options.RepairAfter = h.specs[:2], time.Millisecond })
	m := h.startMover()
	h.apply(twoCopies)
	h.Write("/ai/a", "gpu1", "bytes")
	h.settle()
	h.setDown("gpu2", true)
	h.eventually("the file to be at risk", func() bool { return h.status().BytesAtRisk == 5 })
	h.setDown("gpu2", false)
	h.sound()
	if s := h.status(); s.BytesAtRisk != 0 || s.Backlog.Files != 0 || m.Status().Done != 1 {
		t.Errorf("status %+v, after %d copies", s, m.Status().Done)
	}
}

func TestVolumeThatLeftTheConfigurationIsGoneButNotDropped(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.apply(twoCopies)
	h.Write("/ai/a", "gpu1", "bytes")
	h.settle()
	h.specs = slices.Delete(h.specs, 1, 2)
	h.restart()
	h.startMover()
	h.settle()
	h.Expect("/ai/a", "gpu1 gpu2 nas", "bytes")
	s := h.status()
	if v := s.Volumes[2]; v.Name != "gpu2" || v.State != report.Down || !strings.Contains(fmt.Sprint(s.Warnings), "gpu2 is not in the configuration") {
		t.Errorf("status: %+v", s)
	}
}

func TestGarbageWaitsForItsRecallAlone(t *testing.T) {
	h := newHarness(t)
	h.Write("/ai/held", "gpu1", "bytes")
	h.Write("/ai/free", "gpu1", "bytes")
	id, held := h.Inode("/ai/held").ID, h.Copy("/ai/held", "gpu1").Object
	release := h.recaller.hold(id)
	h.Remove("/ai/held")
	h.eventually("the recall", func() bool { return h.recaller.count(id) > 0 })
	h.Remove("/ai/free")
	h.eventually("the other file's object to go", func() bool { return slices.Equal(h.disks["gpu1"].IDs(), []uint64{held}) })
	release()
	h.sound()
}

func TestGarbageIsKept(t *testing.T) {
	var backup atomic.Int64
	for name, c := range map[string]struct{ hold, release func(*harness) }{
		"for delete_after": {func(h *harness) { h.options.DeleteAfter = time.Hour }, func(h *harness) {
			h.options.DeleteAfter = 0
			h.restart()
		}},
		"for a backup": {func(h *harness) {
			h.options.KeepSince = func() time.Time { return time.UnixMilli(backup.Load()) }
		}, func(*harness) { backup.Store(time.Now().Add(time.Second).UnixMilli()) }},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, c.hold)
			h.Write("/ai/a", "gpu1", "bytes")
			kept := h.Copy("/ai/a", "gpu1").Object
			h.Remove("/ai/a")
			h.Begin("/ai/empty", "gpu1", "")
			h.Seal("/ai/empty")
			h.eventually("only the empty object to go", func() bool { return slices.Equal(h.disks["gpu1"].IDs(), []uint64{kept}) })
			c.release(h)
			h.sound()
		})
	}
}

func TestCheckIsExactDuringWritesAndMoves(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.apply("objectives: [{name: a, place_on: [gpu1, nas], exclude_from: gpu2}]")
	done := make(chan struct{})
	var checking sync.WaitGroup
	checking.Go(func() {
		for {
			if result, err := h.auditor().Check(t.Context()); err != nil || !result.Sound {
				t.Errorf("check: %q, %v", result.Faults, err)
			}
			select {
			case <-done:
				return
			default:
			}
		}
	})
	defer checking.Wait()
	defer close(done)
	for i := range 150 {
		path := fmt.Sprint("/ai/", i%7)
		h.Write("/ai/tmp", []string{"gpu1", "gpu2"}[i%2], "first")
		if i%2 == 0 {
			h.Rewrite("/ai/tmp", "gpu1", "the second")
		}
		h.Rename("/ai/tmp", path)
	}
}

func TestPlace(t *testing.T) {
	h := newHarness(t)
	h.apply("objectives: [{name: a, path: /ai/cold, exclude_from: nvme}]")
	place := func(path string, need int64) (string, error) {
		id, err := h.Place(h.shares[0].ID, []string{path}, "gpu2", need)
		return h.volumeName(id), err
	}
	for path, want := range map[string]string{"/hot": "gpu2", "/cold/a": "nas"} {
		if got, err := place(path, 0); got != want {
			t.Errorf("%s goes to %s, %v; want %s", path, got, err, want)
		}
	}
	if _, err := place("/hot", 1<<50); !errors.Is(err, tiers.ErrFull) {
		t.Errorf("a huge file: %v", err)
	}
	for name := range h.disks {
		h.setDown(name, true)
	}
	h.eventually("placement to fail", func() bool {
		_, err := place("/hot", 0)
		return errors.Is(err, tiers.ErrUnreachable)
	})
}

func TestWhereAndWait(t *testing.T) {
	h := newHarness(t)
	h.apply(alsoOnNAS)
	h.Create("/ai/none", namespace.Dir)
	h.Create("/ai/d/empty", namespace.Regular)
	h.Write("/ai/d/e/a", "gpu1", "bytes")
	h.Begin("/ai/open", "nas", "bytes")
	for path, want := range map[string][2]bool{
		"/ai/none": {true, false}, "/ai/d/empty": {true, true}, "/ai/d": {false, false}, "/ai/open": {false, false},
	} {
		where, err := h.Where(t.Context(), path)
		aligned, _ := h.Wait(t.Context(), path, false, 0)
		safe, _ := h.Wait(t.Context(), path, true, 0)
		if err != nil || [2]bool{where.Aligned, where.Safe} != want || [2]bool{aligned.Met, safe.Met} != want || !safe.Met && safe.Reason == "" {
			t.Errorf("%s: %+v, %v, %+v, %+v; want %v", path, where, err, aligned, safe, want)
		}
	}
	for _, path := range []string{"/ai/missing", "/ai/open/x", "/", "ai", "/nope"} {
		if _, err := h.Wait(t.Context(), path, false, 0); !errors.As(err, new(report.InputError)) {
			t.Errorf("%s: %v", path, err)
		}
	}
	h.startMover()
	if result, err := h.Wait(t.Context(), "/ai/d", true, time.Minute); !result.Met {
		t.Fatalf("wait: %+v, %v", result, err)
	}
	got, _ := h.Where(t.Context(), "/ai//d/")
	want := report.Where{Path: "/ai/d", Files: new(int64(2)), Size: 5, Aligned: true, Safe: true, State: report.Safe, Volumes: []report.Total{
		{Volume: "gpu1", Tier: "nvme", Files: 1, Bytes: 5}, {Volume: "nas", Tier: "nas", Files: 1, Bytes: 5},
	}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestConvergesUnderRandomChangesAndFaults(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := newHarness(t)
			random, model := rand.New(rand.NewPCG(seed, 1)), map[string]string{}
			var mu sync.Mutex
			faults := rand.New(rand.NewPCG(seed, 2))
			h.disks["nas"].SetHook(func(op string, _ uint64) error {
				mu.Lock()
				defer mu.Unlock()
				if op != "claim" && faults.IntN(8) == 0 {
					return errInjected
				}
				return nil
			})
			h.startMover()
			for step := range 200 {
				name, other := fmt.Sprint("/ai/", random.IntN(3), "/", random.IntN(4)), fmt.Sprint("/ai/0/", random.IntN(4))
				switch n := random.IntN(40); {
				case n == 0:
					h.restart()
					h.startMover()
				case n < 5:
					h.apply([]string{alsoOnNAS, onlyOnNAS, twoCopies, "objectives: [{name: a, confine_to: gpu2}]"}[n-1])
				case n < 25 || model[name] == "":
					model[name] = fmt.Sprint("step ", step)
					h.Write(name, fmt.Sprint("gpu", 1+n%2), model[name])
				case n < 33 && name != other:
					h.Rename(name, other)
					model[other] = model[name]
					delete(model, name)
				default:
					h.Remove(name)
					delete(model, name)
				}
			}
			h.apply(onlyOnNAS)
			h.sound()
			for name, text := range model {
				h.Expect(name, "nas", text)
			}
		})
	}
}
