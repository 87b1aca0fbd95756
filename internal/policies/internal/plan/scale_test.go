package plan

import (
	"fmt"
	"math"
	"testing"

	"github.com/terracefs/terrace/internal/tiers"
)

const drives = 8

func gpuHosts(hosts int) []Volume {
	volumes := make([]Volume, hosts*drives)
	for i := range volumes {
		host := fmt.Sprintf("gpu%d", i/drives)
		volumes[i] = Volume{
			ID: uint32(i), Name: fmt.Sprintf("%s-nvme%d", host, i%drives), Host: host,
			Tier: tiers.NVMe, Writable: true, Free: 1 << 40, Total: 1 << 42,
		}
	}
	return volumes
}

func checkShare(t *testing.T, id, got int, want float64) {
	t.Helper()
	if math.Abs(float64(got)-want) > 4*math.Sqrt(want) {
		t.Errorf("volume %d got %d files, want about %.0f", id, got, want)
	}
}

func TestTargetsFollowFreeSpace(t *testing.T) {
	volumes := gpuHosts(3)
	for i := 2 * drives; i < 3*drives; i++ {
		volumes[i].Free *= 3
	}
	c, objs := NewCluster(volumes), parseObjectives(t, "[{name: two, copies: 2}]")
	got := make([]int, len(volumes))
	for id := range uint64(4 * drives * 300) {
		got[c.Plan(File{ID: id, Size: 1, Copies: []uint32{0}}, objs).Add[0]]++
	}
	for id, count := range got {
		checkShare(t, id, count, []float64{0, 300, 900}[id/drives])
	}
}

func TestAWritersDrivesAreBalanced(t *testing.T) {
	c, got := NewCluster(gpuHosts(2)), make([]int, 2*drives)
	for key := range uint64(drives * 500) {
		id, err := c.Place(nil, File{Writer: "gpu1"}, key)
		if err != nil {
			t.Fatal(err)
		}
		got[id]++
	}
	for id, count := range got {
		checkShare(t, id, count, []float64{0, 500}[id/drives])
	}
}

func TestDebitFillsAVolume(t *testing.T) {
	c, objs := NewCluster(gpuHosts(2)), parseObjectives(t, "[{name: pin, place_on: gpu1-nvme0}]")
	f := File{Size: 1 << 39, Copies: []uint32{0}}
	for _, step := range []struct {
		debit int64
		adds  int
	}{{0, 1}, {f.Size, 0}, {-f.Size, 1}} {
		c.Debit(drives, step.debit)
		if p := c.Plan(f, objs); len(p.Add) != step.adds {
			t.Errorf("after a debit of %d: %+v, want %d additions", step.debit, p, step.adds)
		}
	}
}

func TestOnlyAnEmptyFileNeedsNoCopy(t *testing.T) {
	c, objs := NewCluster(gpuHosts(2)), parseObjectives(t, "[{name: two, copies: 2}]")
	if p := c.Plan(File{}, objs); !p.Aligned || !p.Safe || !p.Protected {
		t.Errorf("empty file: %+v", p)
	}
	if p := c.Plan(File{Size: 1, Copies: []uint32{999}}, objs); p.Aligned || p.Safe || p.Protected || len(p.Blocked) != 1 {
		t.Errorf("file on an unknown volume: %+v", p)
	}
}

func Benchmark8000Volumes(b *testing.B) {
	c := NewCluster(gpuHosts(1000))
	for _, bench := range []struct {
		name, ask string
		copies    []uint32
	}{
		{"aligned", "durability: 6", []uint32{0, drives}},
		{"add", "durability: 6", []uint32{0}},
		{"blocked", "confine_to: s3", []uint32{0}},
	} {
		objs := parseObjectives(b, "[{name: o, "+bench.ask+"}]")
		b.Run(bench.name, func(b *testing.B) {
			for id := uint64(0); b.Loop(); id++ {
				c.Plan(File{ID: id, Size: 1, Copies: bench.copies}, objs)
			}
		})
	}
	objs := parseObjectives(b, "[{name: o, confine_to: s3}]")
	b.Run("place-prohibited", func(b *testing.B) {
		for key := uint64(0); b.Loop(); key++ {
			if _, err := c.Place(objs, File{Writer: "gpu7"}, key); err != nil {
				b.Fatal(err)
			}
		}
	})
}
