package policies

import (
	"fmt"
	"testing"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/tiers"
)

const onEveryHost = "objectives: [{name: boot, path: /ai/images, place_on_every: nvme}]"

// addHost takes effect at the next start.
func (h *harness) addHost(name string) {
	h.disks[name] = memvol.New()
	h.specs = append(h.specs, tiers.Spec{Name: name, URL: "nfs://" + name + ".invalid/nvme", Host: name, Tier: tiers.NVMe})
}

func TestCopiesFanOutFromOneReadOfTheOrigin(t *testing.T) {
	h := newHarness(t, func(h *harness) {
		for i := 3; i <= 8; i++ {
			h.addHost(fmt.Sprint("gpu", i))
		}
	})
	h.Write("/ai/images/os", "nas", "bytes")
	h.apply(onEveryHost)
	reads := map[string]int{}
	for _, wave := range []int{1, 1, 2, 4} {
		var jobs []job.Job
		h.eventually("a wave", func() bool {
			// This mover would rather read the origin, which is on its own host.
			jobs = append(jobs, h.offer(job.Mover{Name: "hand", Local: []string{"nas"}}, 8)...)
			return len(jobs) >= wave
		})
		for _, j := range jobs {
			reads[j.From.Spec.Name]++
			h.report(h.perform(j), job.Committed)
		}
	}
	h.sound()
	h.Expect("/ai/images/os", "gpu1 gpu2 gpu3 gpu4 gpu5 gpu6 gpu7 gpu8 nas", "bytes")
	if reads["nas"] != 1 || len(reads) < 5 {
		t.Errorf("reads by source: %v", reads)
	}
}

func TestHostAddedLaterGetsItsCopy(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.apply(onEveryHost)
	h.Write("/ai/images/a/os", "nas", "bytes")
	h.Write("/ai/other", "nas", "bytes")
	h.settle()
	h.addHost("gpu3")
	h.restart()
	h.startMover()
	h.sound()
	h.Expect("/ai/images/a/os", "gpu1 gpu2 gpu3 nas", "bytes")
	h.Expect("/ai/other", "nas", "bytes")
}

func TestHostThatWasGoneCatchesUp(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.options.RepairAfter = 0 })
	h.startMover()
	h.apply(onEveryHost)
	h.setDown("gpu2", true)
	h.Write("/ai/images/os", "nas", "bytes")
	h.settle()
	if backlog := h.status().Backlog.Files; backlog != 0 {
		t.Errorf("%d files wait for a host that is gone", backlog)
	}
	h.setDown("gpu2", false)
	h.sound()
	h.Expect("/ai/images/os", "gpu1 gpu2 nas", "bytes")
}

func TestVolumesDeclareSpeedAndAvailability(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.specs[1].ReadSpeed, h.specs[2].Availability = 3e9, 5 })
	h.startMover()
	h.apply("objectives: [{name: a, path: /ai/a, read_speed: 2GB/s}, {name: b, path: /ai/b, availability: 7}]")
	h.Write("/ai/a", "gpu1", "bytes")
	h.Write("/ai/b", "gpu1", "bytes")
	h.sound()
	h.Expect("/ai/a", "gpu1 gpu2", "bytes")
	h.Expect("/ai/b", "gpu1 nas", "bytes")
}

func TestFilesFollowTheirReaders(t *testing.T) {
	h := newHarness(t)
	h.startMover()
	h.apply("objectives: [{name: follow, path: /ai/data, place_on: [readers, nas]}]")
	for _, path := range []string{"/ai/data/a", "/ai/other"} {
		h.Write(path, "nas", "bytes")
		for _, host := range []string{"gpu2", "nas", ""} {
			h.Used(h.Inode(path).ID, host)
		}
	}
	h.sound()
	h.Expect("/ai/data/a", "gpu2 nas", "bytes")
	if h.Expect("/ai/other", "nas", "bytes"); h.Inode("/ai/other").Readers != nil {
		t.Error("readers are recorded where no objective cares")
	}
	h.Used(h.Inode("/ai/data/a").ID, "gpu1")
	h.sound()
	h.Expect("/ai/data/a", "gpu1 gpu2 nas", "bytes")

	h.Write("/ai/data/a", "nas", "unread")
	h.sound()
	h.Expect("/ai/data/a", "nas", "unread")
}
