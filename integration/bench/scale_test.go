package bench

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/tiers"
)

const (
	fewFiles     = 100_000
	longListing  = 1_000_000
	shortListing = 10_000
	// knfsdHandle is the size of the handles of an ext4 file system that is exported whole.
	knfsdHandle = 28
)

// crowd is an mds with many files, each with one copy that is recorded as one on an export is.
type crowd struct {
	*cluster
	files, runs int
}

func startCrowd(b *testing.B) *crowd {
	return &crowd{cluster: startCluster(b, "objectives: []", folder(b, "near", tiers.NVMe))}
}

// add records files in folders of one size.
func (c *crowd) add(files, perFolder int) *crowd {
	c.Write("/ai/model", "near", "old bytes")
	c.settle()
	model := c.Inode("/ai/model")
	model.Copies[0].Handle, model.Copies[0].Owner = strings.Repeat("h", knfsdHandle), tiers.DefaultOwners.Fresh(0)
	c.files = max(files/perFolder, 1) * perFolder
	c.populate(model, c.files, perFolder)
	return c
}

func (c *crowd) dial(b *testing.B) *nfsServer {
	return dialServer(b, fmt.Sprint(c.files, " files"), c.mds.NFSAddr.String(), "ai/data")
}

// randomFile returns the path of a file in one of so many folders. Each run has other folders.
func (c *crowd) randomFile(run, i, folders int) string {
	all, rng := c.files/filesPerFolder, rand.New(rand.NewPCG(uint64(run), uint64(i)))
	folders = min(folders, all)
	folder := (run + rng.IntN(folders)*(all/folders)) % all
	return fmt.Sprint(folder, "/", fileName(folder*filesPerFolder+rng.IntN(filesPerFolder)))
}

// atRandom times calls that each concern a random file in one of so many folders.
func (c *crowd) atRandom(b *testing.B, folders int, call func(s *nfsServer, run, i int, path string) error) side {
	s := c.dial(b)
	return side{name: s.name, prepare: c.warm, finish: c.settle, run: func() {
		c.runs++
		inParallel(b, smallThreads, *smallFiles, func(i int) error { return call(s, c.runs, i, c.randomFile(c.runs, i, folders)) })
	}}
}

// warm reads the whole database, since a kernel may drop pages that lie idle while the other side runs.
func (c *crowd) warm() { must(c.b, c.Namespace.Snapshot(io.Discard)) }

func createBeside(s *nfsServer, run, i int, path string) error {
	return s.client(i).WriteFile(fmt.Sprint(path, ".", run, ".", i), noise[:smallSize], 0o644)
}

func lookUp(s *nfsServer, _, i int, path string) error {
	_, err := s.client(i).Stat(path)
	return err
}

func BenchmarkScale(b *testing.B) {
	many := startCrowd(b).add(*manyFiles, filesPerFolder)
	var size byteCounter
	must(b, many.Namespace.Snapshot(&size))
	defer many.printFootprint(size)
	few := startCrowd(b).add(min(fewFiles, *manyFiles/10), filesPerFolder)
	measure := func(name string, folders int, call func(*nfsServer, int, int, string) error) {
		b.Run(name, func(b *testing.B) {
			compare(b, row{work: many.atRandom(b, folders, call), peer: few.atRandom(b, folders, call), amount: float64(*smallFiles), unit: "files", target: 0.7})
		})
	}
	measure("Lookup", math.MaxInt, lookUp)
	measure("Create", few.files/filesPerFolder, createBeside)
	measure("Scatter", math.MaxInt, createBeside)
}

type byteCounter int64

func (n *byteCounter) Write(p []byte) (int, error) {
	*n += byteCounter(len(p))
	return len(p), nil
}

// printFootprint restarts the mds. The heap is that of the whole process.
func (c *crowd) printFootprint(size byteCounter) {
	start := time.Now()
	must(c.b, c.mds.Close())
	c.start()
	c.Inode("/ai/model")
	restart := time.Since(start)
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)

	fmt.Printf("\nScale: at %d files\n", c.files)
	figure := func(what string, value, limit float64) {
		fmt.Printf("  %-28s %7.1f (target %g: %s)\n", what, value, limit, map[bool]string{true: "met", false: "MISSED"}[value <= limit])
	}
	figure("bytes of metadata per file", float64(size)/float64(c.files), 400)
	figure("MiB of heap after a restart", float64(memory.HeapInuse)/(1<<20), 1024)
	figure("seconds to restart", restart.Seconds(), 5)
}

// listing reads the one folder, with attributes, until it has seen so many entries.
func (c *crowd) listing(b *testing.B, entries int) side {
	s := c.dial(b)
	return side{name: s.name, run: func() {
		for range entries / c.files {
			dir, err := s.client(0).Open("0")
			must(b, err)
			seen := 0
			for err == nil {
				var page []fs.DirEntry
				page, err = dir.(fs.ReadDirFile).ReadDir(filesPerFolder)
				seen += len(page)
			}
			if must(b, dir.Close()); !errors.Is(err, io.EOF) || seen != c.files {
				b.Fatalf("listed %d of %d entries: %v", seen, c.files, err)
			}
		}
	}}
}

func BenchmarkList(b *testing.B) {
	entries := max(min(*manyFiles, longListing)/shortListing, 1) * shortListing
	long, short := startCrowd(b).add(entries, entries), startCrowd(b).add(shortListing, shortListing)
	compare(b, row{work: long.listing(b, entries), peer: short.listing(b, entries), amount: float64(entries), unit: "entries", target: 0.8})
}
