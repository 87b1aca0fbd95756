package bench

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/load"
	"github.com/terracefs/terrace/internal/testenv"
)

// looseThreads keep the disk's queue full.
const looseThreads = 64

var packedPart = flag.Int("packed-part", 1, "read one in so many of the packed files")

// evictBelow drops the pages of every file in a folder.
func evictBelow(b *testing.B, folder string) {
	names, err := filesBelow(folder)
	must(b, err)
	disk := onDisk(b, folder).Clients[0]
	inParallel(b, 4, len(names), func(i int) error { return disk.Evict(names[i], 0, 0) })
}

// writePacked returns once the files are in packs, and the volume has little else.
func (h *ownHost) writePacked(n int) {
	b := h.b
	inParallel(b, smallThreads, smallThreads, func(i int) error { return h.client.Mkdir(filepath.Dir(smallPath(0, i)), 0o755) })
	inParallel(b, smallThreads, n, func(i int) error {
		return h.client.WriteFile(smallPath(0, i), numbered(make([]byte, smallSize), i), 0o644)
	})
	_, err := h.admin.Apply(b.Context(), "bench.yaml", []byte("objectives: [{name: packed, confine_to: local, pack: true}]"))
	must(b, err)
	testenv.Eventually(b, "the files to be packed", func() bool {
		outcome, err := h.admin.Wait(b.Context(), "/ai", false, 20*time.Second)
		must(b, err)
		return outcome.Met
	})
	awaitQuiet()
}

func (h *ownHost) packedReads(order []int) side {
	names := make([]string, len(order))
	for i, file := range order {
		names[i] = smallPath(0, file)
	}
	return side{name: "Terrace", prepare: func() { awaitQuiet(); evictBelow(h.b, h.volume) }, run: func() {
		c, i := h.dial(), 0 // a new client, which has yet to borrow the packs
		for file, err := range c.ReadFiles(names) {
			if i++; err != nil || !isNumbered(file.Data, order[i-1], smallSize) {
				h.b.Fatalf("%s has the wrong bytes, or: %v", file.Name, err)
			}
		}
		if must(h.b, c.Close()); i != len(names) {
			h.b.Fatalf("%d files of %d were read", i, len(names))
		}
	}}
}

func looseReads(b *testing.B, all int, order []int) side {
	dir := b.TempDir()
	disk := onDisk(b, dir).Clients[0]
	inParallel(b, 1, smallThreads, func(i int) error { return disk.Mkdir(b.Context(), filepath.Dir(smallPath(0, i))) })
	inParallel(b, 4, all, func(i int) error {
		return os.WriteFile(filepath.Join(dir, smallPath(0, i)), numbered(make([]byte, smallSize), i), 0o644)
	})
	// Dirty pages cannot be dropped, so the sync comes first.
	return side{name: "loose files", prepare: func() { syscall.Sync(); evictBelow(b, dir) }, run: func() { readLoose(b, disk, order) }}
}

func readLoose(b *testing.B, disk load.FS, order []int) {
	inParallel(b, looseThreads, len(order), func(i int) error {
		data, err := disk.ReadFile(b.Context(), smallPath(0, order[i]), make([]byte, smallSize))
		if err == nil && !isNumbered(data, order[i], smallSize) {
			err = fmt.Errorf("%s has the wrong bytes", smallPath(0, order[i]))
		}
		return err
	})
}

func BenchmarkDirectPacked(b *testing.B) {
	h, order := startOwnHost(b), rand.New(rand.NewPCG(1, 2)).Perm(*smallFiles)[:*smallFiles / *packedPart]
	h.writePacked(*smallFiles)
	loose := looseReads(b, *smallFiles, order)
	h.bypassing(func() {
		compare(b, row{work: h.packedReads(order), peer: loose, amount: float64(len(order)), unit: "files", target: 2})
	})
}
