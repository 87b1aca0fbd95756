package policies

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
)

var hundred = strings.Repeat("x", 100)

// smallHosts gives each NVMe volume room for ten hundreds.
func smallHosts(highWater int) func(*harness) {
	return func(h *harness) {
		for i := range 2 {
			h.specs[i].Capacity, h.specs[i].HighWater = 1020, highWater
		}
	}
}

func limited(limits Limits) func(*harness) {
	return func(h *harness) { h.options.Limits = map[namespace.ShareID]Limits{1: limits} }
}

func (h *harness) writeHundreds(dir, volume string, n int) {
	h.t.Helper()
	for i := range n {
		h.Write(fmt.Sprint(dir, "/", i), volume, hundred)
	}
}

// spread returns how many of a folder's files each volume has, such as "gpu1:2 nas:3".
func (h *harness) spread(dir string) string {
	h.t.Helper()
	where, err := h.Where(h.t.Context(), dir)
	h.Must(err)
	var totals []string
	for _, t := range where.Volumes {
		totals = append(totals, fmt.Sprint(t.Volume, ":", t.Files))
	}
	return strings.Join(totals, " ")
}

func (h *harness) expectSpread(dir, want string) {
	h.t.Helper()
	h.eventually(dir+" to be on "+want, func() bool { return h.spread(dir) == want })
	if h.sound(); h.spread(dir) != want {
		h.t.Fatalf("%s went on to %q", dir, h.spread(dir))
	}
}

func (h *harness) stage(name, dir, on string, every bool) error {
	_, err := h.Stage(h.t.Context(), report.StageRequest{Name: name, Path: dir, On: on, Every: every, For: "1h"})
	return err
}

func TestTheLeastRecentlyUsedCachesMakeRoom(t *testing.T) {
	h := newHarness(t, smallHosts(65))
	h.startMover()
	h.apply("objectives: [{name: safe, path: [/ai/d, /ai/pinned], durability: 6}, {name: pin, path: /ai/pinned, place_on: gpu1}]")
	h.Write("/ai/sole", "gpu1", hundred)
	h.Write("/ai/pinned", "gpu1", hundred)
	h.writeHundreds("/ai/d", "gpu1", 4)
	h.expectSpread("/ai/d", "gpu1:4 nas:4")
	for i, idle := range []time.Duration{1, 4, 2, 3} {
		h.Change(fmt.Sprint("/ai/d/", i), func(tx *namespace.Tx, ino *namespace.Inode) { ino.Used = tx.Now.Add(-idle * day) })
	}
	h.Held([]namespace.ID{h.Inode("/ai/d/1").ID})
	h.Write("/ai/new", "gpu1", hundred+hundred)
	h.expectSpread("/ai/d", "gpu1:2 nas:4")
	for name, on := range map[string]string{"sole": "gpu1", "pinned": "gpu1 nas", "d/0": "gpu1 nas", "d/1": "gpu1 nas", "d/2": "nas", "d/3": "nas"} {
		h.Expect("/ai/"+name, on, hundred)
	}
}

func TestASoleCopyGoesDownOnlyUnderAnObjective(t *testing.T) {
	h := newHarness(t, smallHosts(25))
	h.startMover()
	h.writeHundreds("/ai/d", "gpu1", 4)
	h.expectSpread("/ai/d", "gpu1:4")
	h.apply("objectives: [{name: any, copies: 1}]")
	h.expectSpread("/ai/d", "gpu1:2 nas:2")
}

func TestACacheMakesRoomForALargeCopy(t *testing.T) {
	h := newHarness(t, smallHosts(100))
	h.startMover()
	h.apply("objectives: [{name: safe, durability: 6}, {name: hot, path: /ai/large, place_on: gpu1}]")
	h.writeHundreds("/ai/d", "gpu1", 6)
	h.settle()
	large := strings.Repeat(hundred, 7)
	h.Write("/ai/large", "nas", large)
	h.eventually("the large file to arrive", func() bool { return h.On("/ai/large") == "gpu1 nas" })
	h.expectSpread("/ai/d", "gpu1:3 nas:6")
}

func TestOnlyTheLatestReadersGetAFileBack(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.apply("objectives: [{name: hot, when: idle < 1h, place_on: readers}, {name: cold, when: idle > 1d, confine_to: nas}]")
	h.Write("/ai/a", "nas", "bytes")
	for _, host := range []string{"gpu1", "gpu2"} {
		h.Used(h.Inode("/ai/a").ID, host)
		h.settle()
		h.Expect("/ai/a", host+" nas", "bytes")
		h.Change("/ai/a", func(tx *namespace.Tx, ino *namespace.Inode) { ino.Used, ino.Due = tx.Now.Add(-2*day), tx.Now })
		h.settle()
	}
}

func TestAStagingIsSpreadAndOutlastsARestart(t *testing.T) {
	h := newHarness(t, smallHosts(30))
	h.writeHundreds("/ai/set", "nas", 8)
	h.Must(h.stage("job", "/ai/set", "gpu1,gpu2", false))
	h.apply("objectives: [{name: cold, when: age > 0s, confine_to: nas}]")
	h.restart()
	if p, err := h.Staged(t.Context(), "job"); err != nil || p.Files != 8 || p.FilesDone != 0 || p.Reason == "" {
		t.Errorf("before any copy: %+v, %v", p, err)
	}
	h.startMover()
	h.eventually("the staging", func() bool {
		p, err := h.Staged(t.Context(), "job")
		return err == nil && p.BytesDone == 800
	})
	if h.sound(); !strings.Contains(h.spread("/ai/set"), "gpu1:") || !strings.Contains(h.spread("/ai/set"), "gpu2:") {
		t.Errorf("it is on %s", h.spread("/ai/set"))
	}
	if names, _ := h.Objectives(); len(names.Names) != 1 {
		t.Errorf("the objectives are %q", names.Names)
	}
	_, err := h.Release("job")
	h.Must(err)
	h.expectSpread("/ai/set", "nas:8")
	if _, err := h.Release("job"); !report.IsBadInput(err) {
		t.Errorf("a second release gave %v", err)
	}
}

func TestAStagingExpires(t *testing.T) {
	h := newHarness(t)
	h.Write("/ai/a[1]*", "nas", "bytes")
	h.startMover()
	h.Must(h.stage("job", "/ai/a[1]*", "nvme", true))
	h.sound()
	h.Expect("/ai/a[1]*", "gpu1 gpu2 nas", "bytes")
	_, err := h.Stage(t.Context(), report.StageRequest{Name: "job", Path: "/ai/a[1]*", On: "nvme", Every: true, For: "10ms"})
	h.Must(err)
	h.eventually("the staging to end", func() bool { return len(h.Stagings()) == 0 })
}

func TestAStagingThatCannotFitIsRefused(t *testing.T) {
	h := newHarness(t, smallHosts(0))
	h.writeHundreds("/ai/a", "nas", 6)
	h.writeHundreds("/ai/b", "nas", 6)
	h.Must(h.stage("a", "/ai/a", "gpu1", false))
	refused := func(why string) {
		t.Helper()
		if err := h.stage("b", "/ai/b", "gpu1", false); err == nil || !strings.Contains(err.Error(), "no room for 200 B") || len(h.Stagings()) != 1 {
			t.Fatalf("%s, the second staging gave %v", why, err)
		}
	}
	refused("while the first has yet to arrive")
	h.startMover()
	h.expectSpread("/ai/a", "gpu1:6 nas:6")
	refused("once the first is there")

	_, err := h.Release("a")
	h.Must(err)
	h.Must(h.stage("b", "/ai/b", "gpu1", false))
	h.eventually("the caches to make room", func() bool { return h.spread("/ai/b") == "gpu1:6 nas:6" })
}

func TestAPreviewCountsTheCopiesThatLandWhileItRuns(t *testing.T) {
	for _, pack := range []bool{false, true} {
		t.Run(fmt.Sprint("pack ", pack), func(t *testing.T) {
			h := newHarness(t, limited(Limits{Quota: map[tiers.Tier]int64{tiers.NVMe: 700}}))
			h.writeHundreds("/ai/a", "nas", 3)
			h.apply(fmt.Sprintf("objectives: [{name: a, place_on: gpu1, pack: %t}]", pack))
			p, err := h.newPreview(t.Context(), h.objectives.Load())
			h.Must(err)
			h.startMover()
			h.eventually("the copies", func() bool { return strings.HasPrefix(h.spread("/ai/a"), "gpu1:3") })
			h.Must(p.walk(t.Context(), []string{"/ai/a"}))
			if left := p.shares[1].Left(tiers.NVMe); left != 400 {
				t.Errorf("the quota leaves %d bytes, want 400", left)
			}
			if p.close(); len(h.landings.watches) > 0 {
				t.Error("the preview still watches")
			}
		})
	}
}

func TestAJobThatEndsDuringALookStillTakesRoom(t *testing.T) {
	h := newHarness(t, smallHosts(100), limited(Limits{Quota: map[tiers.Tier]int64{tiers.NVMe: 700}}))
	h.Write("/ai/a", "nas", hundred)
	h.apply("objectives: [{name: a, place_on: gpu1}]")
	j := h.take()
	_, volumes, shares, err := h.roomLeft(func() (*picture, error) {
		defer h.report(h.perform(j), job.Committed)
		return h.volumes.measure()
	})
	h.Must(err)
	if free, left := volumes[0].Free, shares[1].Left(tiers.NVMe); free != 920 || left != 600 {
		t.Errorf("%d bytes are free and %d allowed, want 920 and 600", free, left)
	}
}

func TestAFileOfTwoStagingsNeedsItsRoomOnce(t *testing.T) {
	h := newHarness(t, smallHosts(0))
	h.writeHundreds("/ai/a", "nas", 4)
	h.writeHundreds("/ai/b", "nas", 6)
	h.Must(h.stage("one", "/ai/a", "gpu1", false))
	h.Must(h.stage("two", "/ai/a", "gpu1", false))
	h.Must(h.stage("three", "/ai/b", "gpu1", false))
}

func TestBadStagings(t *testing.T) {
	h := newHarness(t)
	h.Write("/ai/a", "nas", "bytes")
	h.apply("objectives: [{name: policy, exclude_from: gpu2}]")
	for want, req := range map[string]report.StageRequest{
		"no such file":       {Path: "/ai/b", On: "gpu1", For: "1s"},
		"selects no volume":  {Path: "/ai/a", On: "gpu9", For: "1s"},
		"only for objective": {Path: "/ai/a", On: "readers", For: "1s"},
		"needs a time":       {Path: "/ai/a", On: "gpu1", For: "0s"},
		"not a name":         {Path: "/ai/a", On: "gpu1", For: "1s", Name: "a\nb"},
		`"policy" forbids`:   {Path: "/ai/a", On: "gpu2", For: "1s"},
	} {
		if _, err := h.Stage(t.Context(), req); err == nil || !strings.Contains(err.Error(), want) || len(h.Stagings()) > 0 {
			t.Errorf("%+v gave %v, want %q", req, err, want)
		}
	}
}

func TestAQuotaCountsStagings(t *testing.T) {
	h := newHarness(t, limited(Limits{Quota: map[tiers.Tier]int64{tiers.NVMe: 700}}))
	h.startMover()
	h.writeHundreds("/ai/a", "nas", 3)
	h.writeHundreds("/ai/b", "nas", 3)
	h.Must(h.stage("a", "/ai/a", "nvme", true))
	if err := h.stage("b", "/ai/b", "gpu1", false); err == nil || !strings.Contains(err.Error(), "quota") {
		t.Errorf("a staging beyond the quota gave %v", err)
	}
	h.expectSpread("/ai/a", "gpu1:3 gpu2:3 nas:3")
	gpu1, nas := namespace.VolumeID(h.Member("gpu1").ID), namespace.VolumeID(h.Member("nas").ID)
	if total, free, _ := h.Space(1); total != 700 || free != 100 || h.Allowance(1, gpu1) != 100 || h.Allowance(1, nas) != math.MaxInt64 {
		t.Errorf("%d of %d bytes are free, and %d allowed", free, total, h.Allowance(1, gpu1))
	}

	t.Log("once released, its copies give way")
	_, err := h.Release("a")
	h.Must(err)
	h.Must(h.stage("b", "/ai/b", "gpu1", false))
	h.expectSpread("/ai/b", "gpu1:3 nas:3")
}

func TestASharesVolumesConfineTheFilesThatItHas(t *testing.T) {
	h := newHarness(t)
	h.Write("/ai/a", "gpu1", "bytes")
	h.settle()
	only, err := objectives.ParseSelector("gpu2")
	h.Must(err)
	limited(Limits{Volumes: []objectives.Selector{only}})(h)
	h.restart()
	h.startMover()
	h.sound()
	h.Expect("/ai/a", "gpu2", "bytes")
	if id, err := h.Place(1, []string{"/b"}, "gpu1", 0); err != nil || uint32(id) != h.Member("gpu2").ID {
		t.Errorf("a new file goes to volume %d, %v", id, err)
	}
}

func TestAPausedVolumeIsNotRepairedUntilThePauseIsOver(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.options.RepairAfter = time.Millisecond })
	h.startMover()
	h.apply(twoCopies)
	h.Write("/ai/a", "gpu1", "bytes")
	h.settle()
	h.Member("gpu1").SetPaused(time.Now().Add(time.Hour))
	h.setDown("gpu1", true)
	h.settle()
	h.Expect("/ai/a", "gpu1 gpu2", "bytes")
	h.Member("gpu1").SetPaused(time.Time{})
	h.eventually("the repair", func() bool { return h.On("/ai/a") == "gpu1 gpu2 nas" })
}
