package plan

import (
	"fmt"
	"slices"
	"testing"

	"github.com/terracefs/terrace/internal/tiers"
)

// load counts the copies that a simulation has each volume read and write.
type load struct {
	reads, writes []int
	origin        int // reads of the filer
}

// simulate places a checkpoint with one shard on each drive, and pins a folder from a filer on every host.
func simulate(tb testing.TB, hosts, pinned int) (checkpoint, folder load) {
	volumes := gpuHosts(hosts)
	filer := uint32(len(volumes))
	c := NewCluster(append(volumes, Volume{ID: filer, Name: "filer", Host: "filer", Tier: tiers.NAS}))
	run := func(ask string, files int, file func(i int) File) load {
		objs := parseObjectives(tb, "[{name: o, "+ask+"}]")
		l := load{reads: make([]int, filer+1), writes: make([]int, filer+1)}
		for i := range files {
			end := c.Forecast(file(i), objs)
			if !end.Plan.Aligned || !end.Plan.Safe {
				tb.Fatalf("%s: file %d ends as %+v", ask, i, end.Plan)
			}
			for _, m := range end.Moves {
				l.reads[m.From]++
				l.writes[m.To]++
			}
		}
		return load{l.reads[:filer], l.writes[:filer], l.reads[filer]}
	}
	checkpoint = run("place_on: writer, copies: 2", len(volumes), func(i int) File {
		f := File{ID: uint64(i), Size: 1 << 30, Writer: fmt.Sprint("gpu", i/drives)}
		id, err := c.Place(nil, f, f.ID)
		if err != nil {
			tb.Fatal(err)
		}
		c.Credit(id, -f.Size)
		f.Copies = []uint32{id}
		return f
	})
	folder = run("place_on_every: nvme", pinned, func(i int) File {
		return File{ID: 1<<32 + uint64(i), Size: 1 << 28, Copies: []uint32{filer}}
	})
	return checkpoint, folder
}

// peak returns the load of the busiest host over that of the average one.
func peak(byVolume []int) float64 {
	var most, total int
	for host := range slices.Chunk(byVolume, drives) {
		sum := 0
		for _, n := range host {
			sum += n
		}
		most, total = max(most, sum), total+sum
	}
	return float64(most) * float64(len(byVolume)/drives) / float64(total)
}

func TestLoadIsEven(t *testing.T) {
	const pinned = 100
	checkpoint, folder := simulate(t, 200, pinned)
	if folder.origin != pinned {
		t.Errorf("the origin of %d files is read %d times", pinned, folder.origin)
	}
	for name, c := range map[string]struct{ got, most float64 }{
		"checkpoint reads":  {peak(checkpoint.reads), 1},
		"checkpoint writes": {peak(checkpoint.writes), 1.25},
		"folder reads":      {peak(folder.reads), 1.6},
		"folder writes":     {peak(folder.writes), 1},
	} {
		if c.got > c.most {
			t.Errorf("%s: the busiest host has %.2f times the mean, want at most %g", name, c.got, c.most)
		}
	}
}

// Benchmark1000Hosts places 8,000 shards and pins 100 files. Its metrics are the busiest host over the mean.
func Benchmark1000Hosts(b *testing.B) {
	var checkpoint, folder load
	for b.Loop() {
		checkpoint, folder = simulate(b, 1000, 100)
	}
	b.ReportMetric(peak(checkpoint.writes), "peak-shard-writes")
	b.ReportMetric(peak(folder.writes), "peak-pin-writes")
	b.ReportMetric(peak(folder.reads), "peak-pin-reads")
}
