package policies

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/tiers"
)

const packedOnNAS = "objectives: [{name: a, confine_to: nas, pack: true}]"

func nth(i int) (name, text string) {
	return fmt.Sprint("/ai/f", i), fmt.Sprintf("%-2000d", i)
}

// queueFiles writes n files, and has them all wait for a mover.
func (h *harness) queueFiles(n int, objectives string) {
	for i := range n {
		name, text := nth(i)
		h.Write(name, "gpu1", text)
	}
	h.apply(objectives)
	h.eventually("the files to be queued", func() bool { return h.status().Backlog.Queued == n && h.walked() })
}

// walked reports whether every file that is due is waiting for a job.
func (h *harness) walked() (done bool) {
	h.Must(h.Namespace.View(1, func(v *namespace.View) error {
		done = v.NextDue(time.UnixMilli(0)).Equal(moving.time())
		return nil
	}))
	return done
}

// onePack puts n files in one pack on the NAS, and leaves a mover running.
func (h *harness) onePack(n int) uint64 {
	h.queueFiles(n, packedOnNAS)
	h.startMover()
	h.soundPacks()
	if ids := h.disks["nas"].IDs(); len(ids) != 1 {
		h.t.Fatalf("the NAS has the objects %x", ids)
	}
	return h.disks["nas"].IDs()[0]
}

// soundPacks is sound for copies that share objects. It also compares the counters with the disks.
func (h *harness) soundPacks() {
	h.t.Helper()
	h.settle()
	if result, err := h.auditor().Check(h.t.Context()); err != nil || !result.Sound {
		h.t.Fatalf("check: %v %q", err, result.Faults)
	}
	for name, disk := range h.disks {
		var held int64
		for _, id := range disk.IDs() {
			info, err := disk.Stat(h.t.Context(), tiers.Object{ID: id})
			h.Must(err)
			held += info.Size
		}
		id := namespace.VolumeID(h.Member(name).ID)
		if usage, err := h.usage(id); err != nil || usage[id].Bytes+usage[id].Slack != held {
			h.t.Fatalf("%s holds %d bytes, and counts %+v (%v)", name, held, usage[id], err)
		}
	}
}

func (h *harness) expectFiles(on string, numbers ...int) {
	h.t.Helper()
	for _, i := range numbers {
		name, text := nth(i)
		h.Expect(name, on, text)
	}
}

func (h *harness) removeFiles(numbers ...int) {
	for _, i := range numbers {
		name, _ := nth(i)
		h.Remove(name)
	}
}

func (h *harness) pack(id uint64) (p namespace.Pack) {
	h.Must(h.Namespace.View(1, func(v *namespace.View) error {
		p, _ = v.Pack(id)
		return nil
	}))
	return p
}

func (h *harness) performPack(j job.Job) job.Result {
	files := make([]tiers.PackFile, len(j.Members))
	for i, m := range j.Members {
		files[i] = tiers.PackFile{Source: tiers.Object{ID: m.Source, In: m.In}, Size: m.Size, Want: m.Checksum, Path: string(m.Path)}
	}
	size, packed, err := tiers.Pack(h.t.Context(), tiers.Transfer{From: h.disks[j.From.Spec.Name], To: h.disks[j.To.Spec.Name], Target: j.ID}, files)
	h.Must(err)
	result := job.Result{ID: j.ID, Size: size}
	for _, p := range packed {
		h.Must(p.Err)
		result.Members = append(result.Members, job.Packed{Offset: p.Offset, Checksum: p.Checksum})
	}
	return result
}

func TestPackIsRewrittenWhenMostlyDeadAndDeletedWhenEmpty(t *testing.T) {
	h := newHarness(t)
	first := h.onePack(8)
	h.removeFiles(0, 1, 2, 3)
	if h.soundPacks(); h.Copy("/ai/f4", "nas").Pack != first {
		t.Fatal("a pack that is half alive was rewritten")
	}
	h.removeFiles(4)
	h.soundPacks()
	if h.expectFiles("nas", 5, 6, 7); slices.Contains(h.disks["nas"].IDs(), first) {
		t.Fatal("a pack that is mostly dead is still there")
	}
	h.removeFiles(5, 6, 7)
	if h.soundPacks(); len(h.disks["nas"].IDs()) != 0 {
		t.Fatal("a pack has outlived its members")
	}
}

func TestMembersCommitWithoutThoseThatChanged(t *testing.T) {
	h := newHarness(t)
	h.queueFiles(5, packedOnNAS)
	j := h.take()
	result := h.performPack(j)
	h.Rewrite("/ai/f0", "gpu1", "new")
	h.removeFiles(1)
	h.report(result, job.Committed)
	h.report(result, job.Committed)
	if p := h.pack(j.ID); p.Written.Count != 5 || p.Live.Count != 3 || !p.Mixed || h.On("/ai/f0") != "gpu1" {
		t.Fatalf("the pack is %+v, and the changed file is on %s", p, h.On("/ai/f0"))
	}
	h.startMover()
	h.soundPacks()
	h.Expect("/ai/f0", "nas", "new")
	h.expectFiles("nas", 2, 3, 4)
}

func TestPackIsRefused(t *testing.T) {
	for name, spoil := range map[string]func(*harness, *job.Result){
		"no file wants it":      func(h *harness, _ *job.Result) { h.removeFiles(0, 1) },
		"members overlap":       func(_ *harness, r *job.Result) { r.Members[1].Offset = r.Members[0].Offset },
		"one lies past the end": func(_ *harness, r *job.Result) { r.Members[1].Offset = r.Size - 1 },
		"one is not reported":   func(_ *harness, r *job.Result) { r.Members = r.Members[:1] },
		"one has no checksum":   func(_ *harness, r *job.Result) { r.Members[0].Checksum = 0 },
		"it has another size":   func(_ *harness, r *job.Result) { r.Size++ },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			h.queueFiles(2, packedOnNAS)
			result := h.performPack(h.take())
			spoil(h, &result)
			h.report(result, job.Refused)
			h.startMover()
			if h.soundPacks(); slices.Contains(h.disks["nas"].IDs(), result.ID) {
				t.Fatal("the pack is still there")
			}
		})
	}
}

func TestMissingSourceSpoilsNoPack(t *testing.T) {
	h := newHarness(t)
	h.queueFiles(3, packedOnNAS)
	h.Must(h.disks["gpu1"].Remove(t.Context(), h.Copy("/ai/f1", "gpu1").Object))
	m := h.startMover()
	h.settle()
	if h.expectFiles("nas", 0, 2); h.On("/ai/f1") != "gpu1!" || m.Status().Failed > 0 {
		t.Fatalf("the missing file is on %s, and the mover says %+v", h.On("/ai/f1"), m.Status())
	}
}

func TestPackFollowsTheObjective(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.Write("/ai/large", "gpu1", strings.Repeat("x", smallFile+1))
	h.Write("/ai/a", "gpu1", "small")
	for _, step := range []struct {
		keys          string
		onGPU1, onNAS bool
	}{
		{"place_on: [gpu1, nas]", false, false},
		{"place_on: gpu1, pack: true}, {name: b, place_on: nas", true, false},
		{"pack: true}, {name: b, place_on: [gpu1, nas]", true, true},
		{"place_on: [gpu1, nas]", false, false},
	} {
		h.apply("objectives: [{name: a, " + step.keys + "}]")
		if outcome, err := h.Wait(t.Context(), "/ai/a", false, time.Minute); err != nil || !outcome.Met {
			t.Fatalf("%s: %+v, %v", step.keys, outcome, err)
		}
		if h.Copy("/ai/a", "gpu1").Packed() != step.onGPU1 || h.Copy("/ai/a", "nas").Packed() != step.onNAS {
			t.Fatalf("%s: the copies are %+v", step.keys, h.Inode("/ai/a").Copies)
		}
		h.soundPacks()
		if h.Expect("/ai/a", "gpu1 nas", "small"); h.Copy("/ai/large", "gpu1").Packed() {
			t.Fatal("a large file was packed")
		}
	}
}

func TestFileLeavesItsPackWhenNoObjectiveReachesIt(t *testing.T) {
	for name, change := range map[string]func(*harness) (path string){
		"the objectives are dropped": func(h *harness) string {
			h.apply("objectives: []")
			return "/ai/set/deep/a"
		},
		"they move elsewhere": func(h *harness) string {
			h.apply("objectives: [{name: a, path: /ai/other, pack: true}]")
			return "/ai/set/deep/a"
		},
		"the folder is renamed": func(h *harness) string {
			h.Rename("/ai/set", "/ai/away")
			return "/ai/away/deep/a"
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			h.startMover()
			h.Create("/ai/set", namespace.Dir)
			h.Create("/ai/set/deep", namespace.Dir)
			h.Write("/ai/set/deep/a", "gpu1", "small")
			h.apply("objectives: [{name: a, path: /ai/set, pack: true}]")
			if h.soundPacks(); !h.Copy("/ai/set/deep/a", "gpu1").Packed() {
				t.Fatal("the file was not packed")
			}
			path := change(h)
			if h.soundPacks(); h.Copy(path, "gpu1").Packed() {
				t.Fatal("the file is still packed")
			}
			h.Expect(path, "gpu1", "small")
		})
	}
}

func TestOldVersionsKeepTheirPack(t *testing.T) {
	h := newHarness(t)
	first := h.onePack(4)
	h.restart() // with no mover, nothing becomes safe
	h.Write("/ai/f0", "gpu1", "rewritten")
	h.Write("/ai/tmp", "gpu1", "renamed")
	h.Rename("/ai/tmp", "/ai/f1")
	h.removeFiles(2, 3)
	for i := range 2 {
		name, text := nth(i)
		h.Change(name, func(tx *namespace.Tx, ino *namespace.Inode) { ino.Recover(tx.Now) })
		if h.Expect(name, "nas", text); h.Copy(name, "nas").Pack != first {
			t.Fatalf("%s has left its pack", name)
		}
	}
	h.soundPacks()
}

func TestPackKnowsWhetherItsMembersAreAlike(t *testing.T) {
	h := newHarness(t)
	id := h.onePack(2)
	if p := h.pack(id); p.Mixed || p.Readership != h.Inode("/ai/f0").Readership() {
		t.Fatalf("the pack is %+v", p)
	}
	h.Change("/ai/f1", func(_ *namespace.Tx, ino *namespace.Inode) { ino.UID++ })
	if h.removeFiles(1); !h.pack(id).Mixed {
		t.Fatal("the pack has forgotten that it holds another user's bytes")
	}
}

func TestDamagedMemberIsScrubbedAndReplaced(t *testing.T) {
	h := newHarness(t)
	h.queueFiles(3, "objectives: [{name: a, place_on: nas, pack: true}, {name: b, place_on: gpu1}]")
	h.startMover()
	h.soundPacks()
	was := h.Copy("/ai/f1", "nas")
	_, err := h.disks["nas"].WriteAt(t.Context(), tiers.Object{ID: was.Pack}, []byte("?"), was.Offset, true)
	h.Must(err)
	a := h.auditor()
	a.Log = h.log
	if result, err := a.Scrub(t.Context(), ""); err != nil || len(result.Damaged) != 1 {
		t.Fatalf("scrub: %+v, %v", result, err)
	}
	h.soundPacks()
	if h.expectFiles("gpu1 nas", 0, 1, 2); h.Copy("/ai/f1", "nas").Pack == was.Pack || h.Copy("/ai/f0", "nas").Pack != was.Pack {
		t.Fatal("not just the damaged member was replaced")
	}
}

func TestDrainEmptiesPacks(t *testing.T) {
	h := newHarness(t)
	h.onePack(3)
	h.apply("objectives: [{name: a, copies: 1, pack: true, exclude_from: gpu1}]")
	h.Member("nas").SetDraining(true)
	h.soundPacks()
	if h.expectFiles("gpu2", 0, 1, 2); len(h.disks["nas"].IDs()) > 0 {
		t.Fatal("the pack is still there")
	}
}

func TestEvictionWaitsForTheRewriteThatFreesTheRoom(t *testing.T) {
	const files = 40
	h := newHarness(t)
	h.queueFiles(files, "objectives: [{name: a, place_on: nas}]")
	h.startMover()
	h.apply("objectives: [{name: a, place_on: nas}, {name: b, pack: true}]")
	h.soundPacks()
	gpu1 := h.Copy("/ai/f0", "gpu1").Volume
	before, err := h.usage(gpu1)
	h.Must(err)
	h.specs[0].Capacity = before[gpu1].Bytes + before[gpu1].Slack
	h.restart()
	h.startMover()
	h.eventually("room", func() bool {
		now, err := h.usage(gpu1)
		return err == nil && now[gpu1].Bytes+now[gpu1].Slack <= highWater(h.specs[0], h.specs[0].Capacity)
	})
	h.soundPacks()
	if after, err := h.usage(gpu1); err != nil || after[gpu1].Files < files/2 {
		t.Fatalf("only %d of %d copies are left (%v)", after[gpu1].Files, files, err)
	}
}
