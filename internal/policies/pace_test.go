package policies

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/namespace"
)

func TestOverdueAndOldestAtRisk(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.setDown("nas", true)
	h.apply("objectives: [{name: a, path: /ai/a, place_on: nas, within: 1ms}, {name: b, path: /ai/b, place_on: nas, within: 1h}]")
	h.Write("/ai/b", "gpu1", "first")
	h.Write("/ai/a", "gpu1", "second")
	h.settle()
	before := h.Inode("/ai/b")
	h.restart()
	h.startMover()
	h.settle()
	if after := h.Inode("/ai/b"); !after.Deadline.Equal(before.Behind.Add(time.Hour)) {
		t.Errorf("behind since %v, and overdue at %v", before.Behind, after.Deadline)
	}
	h.eventually("a to be overdue", func() bool { return h.status().Backlog.Overdue > 0 })
	if s := h.status(); s.Backlog.Overdue != 1 || s.Backlog.MostOverdue.Path != "/ai/a" || s.OldestAtRisk.Path != "/ai/b" {
		t.Errorf("backlog %+v, oldest %+v", s.Backlog, s.OldestAtRisk)
	}
	h.setDown("nas", false)
	h.sound()
	if s := h.status(); s.Backlog.Overdue != 0 || s.Backlog.MostOverdue != nil || s.OldestAtRisk != nil {
		t.Errorf("backlog %+v, oldest %+v", s.Backlog, s.OldestAtRisk)
	}
}

func TestRiskAndThenPriorityOrderTheBacklog(t *testing.T) {
	h := newHarness(t)
	h.apply(`objectives:
  - {name: bulk, path: /ai/bulk, place_on: nas}
  - {name: urgent, path: /ai/urgent, place_on: nas, priority: 5}
  - {name: sooner, path: /ai/sooner, place_on: gpu2, priority: 1}
  - {name: safe, path: /ai/safe, place_on: gpu2, priority: 100}`)
	for i := range laneDepth + 1 {
		h.Write(fmt.Sprint("/ai/bulk/", i), "gpu1", "x")
	}
	h.eventually("a full lane", func() bool { return h.status().Backlog.Queued == laneDepth })
	h.Write("/ai/safe", "nas", "x")
	h.Write("/ai/sooner", "gpu1", "x")
	h.Write("/ai/urgent", "gpu1", "x")
	h.eventually("all to be planned", func() bool {
		return h.Inode("/ai/urgent").Due.Equal(moving.time()) && h.status().Backlog.Queued == laneDepth+2
	})
	for _, want := range []string{"/ai/urgent", "/ai/sooner", "/ai/bulk/"} {
		j := h.take()
		if !strings.HasPrefix(j.Path, want) {
			t.Errorf("got %s, want %s", j.Path, want)
		}
		h.report(h.perform(j), job.Committed)
	}
	h.startMover()
	h.sound()
	if where, _ := h.Where(t.Context(), "/ai"); !where.Aligned {
		t.Errorf("a job that gave up its place was forgotten: %s", where.Reason)
	}
}

// farOff returns objectives whose one run in a year is months away.
func farOff() string {
	month := time.Now().AddDate(0, 6, 0).Month()
	return fmt.Sprintf(`objectives: [{name: yearly, confine_to: nas, schedule: "0 0 1 %d *", within: 1ms}]`, month)
}

func TestMovesWaitForTheirScheduleAndAMissedRunIsMadeUp(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.apply(farOff())
	h.Write("/ai/a", "gpu1", "bytes")
	h.settle()
	h.Expect("/ai/a", "gpu1", "bytes")
	where, _ := h.Where(t.Context(), "/ai/a")
	if b := h.status().Backlog; b.Scheduled != 1 || b.Blocked+b.Overdue != 0 || !strings.Contains(where.Reason, "waits for its schedule") {
		t.Fatalf("backlog %+v, reason %q", b, where.Reason)
	}

	h.stop()
	h.Change("/ai/a", func(_ *namespace.Tx, ino *namespace.Inode) { // as if it were down for a year
		ino.Waiting, ino.Alarm = ino.Waiting.AddDate(-1, 0, 0), ino.Alarm.AddDate(-1, 0, 0)
	})
	h.restart()
	h.startMover()
	h.Write("/ai/later", "gpu1", "bytes")
	h.sound()
	h.Expect("/ai/a", "nas", "bytes")
	h.Expect("/ai/later", "gpu1", "bytes")

	h.apply("objectives: []")
	if h.settle(); h.status().Backlog.Files != 0 || !h.Inode("/ai/later").Deadline.IsZero() {
		t.Errorf("a file waits for an objective that is gone: %+v", h.Inode("/ai/later"))
	}
}

func TestScheduleComes(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.apply(`objectives: [{name: often, confine_to: nas, schedule: "@every 1s"}]`)
	h.Write("/ai/a", "gpu1", "bytes")
	h.awaitOn("/ai/a", "nas")
}
