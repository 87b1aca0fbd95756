package policies

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/namespace"
)

func TestMoveIsInvisible(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.Write("/ai/a", "gpu1", "weights")
	before := h.Inode("/ai/a")
	h.apply(onlyOnNAS)
	h.sound()
	h.Expect("/ai/a", "nas", "weights")
	after := h.Inode("/ai/a")
	if !after.Ctime.Equal(before.Ctime) || !after.Mtime.Equal(before.Mtime) || after.Version != before.Version {
		t.Errorf("the move shows: %+v became %+v", before, after)
	}
	if c := after.Copies[0]; c.Handle == "" || c.Owner == 0 || after.Checksum == 0 || !after.Safe || !after.Due.IsZero() {
		t.Errorf("the record is incomplete: %+v", after)
	}
	if h.recaller.count(after.ID) == 0 {
		t.Error("the file was never recalled")
	}
}

func TestCopyRacesAChange(t *testing.T) {
	const path = "/ai/a"
	for name, c := range map[string]struct {
		change         func(h *harness)
		verdict        job.Verdict
		path, on, text string
	}{
		"rewrite in place": {func(h *harness) { h.Rewrite(path, "gpu1", "new") }, job.Refused, path, "gpu1 nas", "new"},
		"overwrite":        {func(h *harness) { h.Write(path, "gpu2", "new") }, job.Refused, path, "gpu2 nas", "new"},
		"truncate":         {func(h *harness) { h.Rewrite(path, "gpu1", "o") }, job.Refused, path, "gpu1 nas", "o"},
		"truncate to none": {func(h *harness) { h.Rewrite(path, "gpu1", "") }, job.Refused, path, "", ""},
		"still open":       {func(h *harness) { h.Begin(path, "gpu2", "new") }, job.Refused, path, "gpu2", "new"},
		"rename":           {func(h *harness) { h.Rename(path, "/ai/d/b") }, job.Committed, "/ai/d/b", "gpu1 nas", "old"},
		"delete":           {func(h *harness) { h.Remove(path) }, job.Refused, "", "", ""},
		"rename over": {func(h *harness) {
			h.Write("/ai/tmp", "gpu2", "new")
			h.Rename("/ai/tmp", path)
		}, job.Refused, path, "gpu2 nas", "new"},
		"open without a write": {func(h *harness) {
			h.Change(path, func(_ *namespace.Tx, ino *namespace.Inode) { ino.Open(ino.Copies[0]) })
			h.Seal(path)
		}, job.Committed, path, "gpu1 nas", "old"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			h.apply(alsoOnNAS)
			h.Write(path, "gpu1", "old")
			result := h.perform(h.take())
			c.change(h)
			h.report(result, c.verdict)
			h.startMover()
			h.sound()
			if c.path != "" {
				h.Expect(c.path, c.on, c.text)
			} else if files := h.status().Files; files != 1 {
				t.Errorf("%d inodes are left, want only the root", files)
			}
		})
	}
}

func TestHeartbeatStopsAPointlessCopy(t *testing.T) {
	h := newHarness(t)
	h.apply(alsoOnNAS)
	h.Write("/ai/a", "gpu1", "old")
	beat := job.Heartbeat{Mover: job.Mover{Name: "hand"}, Jobs: []job.Progress{{ID: h.take().ID, Done: 2}}}
	if orders, _ := h.Heartbeat(t.Context(), beat); len(orders.Stop) != 0 || h.Jobs(0)[0].Done != 2 {
		t.Fatalf("orders %+v, jobs %+v", orders, h.Jobs(0))
	}
	h.Remove("/ai/a")
	if orders, _ := h.Heartbeat(t.Context(), beat); len(orders.Stop) != 1 {
		t.Fatalf("the copy of a deleted file goes on: %+v", orders)
	}
}

func TestLateReportIsRefused(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.options.Timing.Lease = 200 * time.Millisecond })
	h.apply(alsoOnNAS)
	h.Write("/ai/a", "gpu1", "bytes")
	silent := h.take()
	result := h.perform(silent)
	h.startMover()
	h.sound()
	h.report(result, job.Refused)
	h.Expect("/ai/a", "gpu1 nas", "bytes")
	if h.Copy("/ai/a", "nas").Object == silent.ID {
		t.Error("the silent mover's copy was committed")
	}
}

func TestRepeatedReportIsNeverRefused(t *testing.T) {
	h := newHarness(t)
	h.apply(alsoOnNAS)
	h.Write("/ai/a", "gpu1", "old")
	result := h.perform(h.take())
	h.report(result, job.Committed)
	h.report(result, job.Committed)
	// The copy passes to another file, as the version that it keeps.
	h.Write("/ai/tmp", "gpu1", "new")
	h.Rename("/ai/tmp", "/ai/a")
	h.restart()
	h.report(result, job.Unknown)
	if h.Inode("/ai/a").Kept.Copy(result.ID) == nil {
		t.Error("the old version is not kept")
	}
}

func TestCommitOfUnknownOutcomeIsNeverRefused(t *testing.T) {
	h := newHarness(t)
	h.apply(alsoOnNAS)
	h.Write("/ai/a", "gpu1", "bytes")
	result := h.perform(h.take())
	h.failpoint.Store(new(func(step string) error {
		if step == "commit done" {
			return errInjected
		}
		return nil
	}))
	if verdict, err := h.Report(t.Context(), result); err == nil {
		t.Fatalf("the verdict is %q, want an error", verdict)
	}
	h.failpoint.Store(nil)
	h.report(result, job.Unknown)
	h.sound()
	h.Expect("/ai/a", "gpu1 nas", "bytes")
}

func TestBacklogSurvivesARestart(t *testing.T) {
	h := newHarness(t)
	const files = laneDepth + 50
	for i := range files {
		h.Write(fmt.Sprint("/ai/d/", i), "gpu1", fmt.Sprint("file ", i))
	}
	h.apply(onlyOnNAS)
	interrupted := h.perform(h.take())
	h.eventually("every file to wait", func() bool { return h.status().Backlog.Files == files })
	if queued := h.status().Backlog.Queued; queued > laneDepth {
		t.Errorf("%d jobs are in memory", queued)
	}
	h.restart()
	h.report(interrupted, job.Refused)
	h.startMover()
	h.sound()
	for i := range files {
		h.Expect(fmt.Sprint("/ai/d/", i), "nas", fmt.Sprint("file ", i))
	}
}

func TestStuckVolumeStarvesNoOther(t *testing.T) {
	h := newHarness(t)
	stuck := make(chan struct{})
	h.disks["nas"].SetHook(func(op string, _ uint64) error {
		if op == "put" {
			<-stuck
		}
		return nil
	})
	defer close(stuck)
	h.apply("objectives: [{name: cold, path: /ai/cold, place_on: nas}, {name: hot, path: /ai/hot, place_on: gpu2}]")
	h.startMover()
	for i := range laneDepth + 50 {
		h.Write(fmt.Sprint("/ai/cold/", i), "gpu1", "cold")
	}
	h.Write("/ai/hot", "gpu1", "hot")
	h.eventually("the later file's copy", func() bool { return h.On("/ai/hot") == "gpu1 gpu2" })
}

func TestJobGoesToTheLocalMoverFirst(t *testing.T) {
	h := newHarness(t)
	near, far := job.Mover{Name: "near", Local: []string{"gpu1"}}, job.Mover{Name: "far"}
	h.offer(near, 1)
	h.apply(alsoOnNAS)
	h.Write("/ai/a", "gpu1", "bytes")
	h.eventually("the job", func() bool { return h.status().Backlog.Queued == 1 })
	// The job leaves the queue for a moment if its file is evaluated again.
	h.eventually("the near mover to get it", func() bool {
		if jobs := h.offer(far, 1); len(jobs) != 0 {
			t.Fatalf("the far mover got %+v", jobs)
		}
		return len(h.offer(near, 1)) == 1
	})
}

func TestJobGoesToAnyMoverAfterAWait(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.options.Timing.LocalWait = 10 * time.Millisecond })
	h.offer(job.Mover{Name: "busy", Local: []string{"gpu1"}}, 1)
	h.apply(alsoOnNAS)
	h.Write("/ai/a", "gpu1", "bytes")
	h.report(h.perform(h.take()), job.Committed)
}

func TestFolderIsOnlyForAMoverThatHasIt(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.specs[2].URL, h.options.Timing.LocalWait = "/srv/nas", time.Millisecond })
	h.apply(alsoOnNAS)
	h.Write("/ai/a", "gpu1", "bytes")
	h.eventually("the job to be sent back", func() bool {
		if jobs := h.offer(job.Mover{Name: "far", Local: []string{"gpu1"}}, 1); len(jobs) != 0 {
			t.Fatalf("a mover without the folder got %+v", jobs)
		}
		return strings.Contains(h.status().Backlog.Failure, "no mover can reach both nas")
	})
	h.eventually("a job", func() bool { return len(h.offer(job.Mover{Name: "near", Local: []string{"nas"}}, 1)) == 1 })
}

func TestShortTargetIsRefused(t *testing.T) {
	h := newHarness(t)
	h.apply(alsoOnNAS)
	h.Write("/ai/a", "gpu1", "bytes")
	j := h.take()
	result := h.perform(j)
	h.Scribble(namespace.Copy{Volume: namespace.VolumeID(j.To.Marker.Volume), Object: j.ID}, "by")
	h.report(result, job.Refused)
	h.startMover()
	h.sound()
	h.Expect("/ai/a", "gpu1 nas", "bytes")
}

func TestDamagedSourceIsReplacedFromAnother(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.apply(alsoOnNAS)
	h.Write("/ai/a", "gpu1", "bytes")
	h.settle()
	bad := h.Copy("/ai/a", "gpu1").Object
	h.disks["gpu1"].Corrupt(bad)
	h.apply("objectives: [{name: a, place_on: [gpu1, gpu2, nas]}]")
	h.sound()
	h.Expect("/ai/a", "gpu1 gpu2 nas", "bytes")
	if slices.Contains(h.disks["gpu1"].IDs(), bad) {
		t.Error("the damaged object is still there")
	}
}

func TestMoverIsNotTakenAtItsWordOnDamage(t *testing.T) {
	for name, between := range map[string]func(h *harness){
		"a good source":  func(*harness) {},
		"a racing write": func(h *harness) { h.Rewrite("/ai/a", "gpu1", "bytes") },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			h.apply(alsoOnNAS)
			h.Write("/ai/a", "gpu1", "bytes")
			j := h.take()
			between(h)
			h.report(job.Result{ID: j.ID, Fault: job.Damaged, Error: "short"}, job.Refused)
			h.startMover()
			h.sound()
			h.Expect("/ai/a", "gpu1 nas", "bytes")
		})
	}
}

func TestFailingTargetGivesWayToAnother(t *testing.T) {
	h := newHarness(t)
	var puts atomic.Int64
	h.disks["gpu2"].SetHook(func(op string, _ uint64) error {
		if op != "put" {
			return nil
		}
		puts.Add(1)
		return errInjected
	})
	h.startMover()
	h.apply(twoCopies)
	h.Write("/ai/a", "gpu1", "bytes")
	h.sound()
	h.Expect("/ai/a", "gpu1 nas", "bytes")
	if puts.Load() < restAfter {
		t.Errorf("the faster volume was tried %d times", puts.Load())
	}
}

func TestFailureBacksOff(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.options.Timing.Backoff = time.Hour })
	h.apply(alsoOnNAS)
	h.Write("/ai/a", "gpu1", "bytes")
	h.report(job.Result{ID: h.take().ID, Fault: job.Target, Error: "disk on fire"}, job.Refused)
	h.eventually("the file to be put off", func() bool { return h.Inode("/ai/a").Due.Before(walking.time()) })
	if due, b := h.Inode("/ai/a").Due, h.status().Backlog; time.Until(due) < 30*time.Minute || b.Queued != 0 || !strings.Contains(b.Failure, "disk on fire") {
		t.Errorf("due at %v, with backlog %+v", due, b)
	}
}
