package bench

import (
	"bytes"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

// sourceFolderSize is about what a tree of source code has.
const sourceFolderSize = 16

// oldExport is a Ganesha export with files that nobody has adopted.
type oldExport struct {
	*url.URL
	files int
}

// fillExport makes sparse files of one byte: some in one folder, and the others in a tree of small folders.
func fillExport(b *testing.B, files, inOneFolder int) oldExport {
	u, err := url.Parse(testenv.Ganesha(b))
	must(b, err)
	for i := range files {
		dir, n := filepath.Join(u.Path, "huge"), i/sourceFolderSize
		if i >= inOneFolder {
			dir = filepath.Join(u.Path, fmt.Sprint(n/1024, "/", n/32%32, "/", n%32))
		}
		if i%sourceFolderSize == 0 || i == inOneFolder {
			must(b, os.MkdirAll(dir, 0o755))
		}
		name := filepath.Join(dir, fileName(i))
		must(b, os.WriteFile(name, nil, 0o644))
		must(b, os.Truncate(name, 1))
	}
	return oldExport{u, files}
}

// adopt returns when the scan has ended. It calls meanwhile at each look.
func (c *cluster) adopt(from oldExport, meanwhile func()) {
	item := fmt.Appendf(nil, "{name: old, url: %q, tier: nas}", from)
	r, err := c.mds.Adopt(c.b.Context(), report.AdoptRequest{Volume: item, Path: "/ai/old"})
	for err == nil && r.Ended.IsZero() && r.Stalled == "" {
		time.Sleep(5 * time.Millisecond)
		meanwhile()
		r, err = c.mds.Adoption(c.b.Context(), "old", false)
	}
	if must(c.b, err); r.Bytes != int64(from.files) || r.Ended.IsZero() {
		c.b.Fatalf("of %d files: %+v", from.files, r)
	}
}

func emptyCluster(b *testing.B) *cluster {
	return startCluster(b, "objectives: []", folder(b, "near", tiers.NVMe))
}

func BenchmarkAdopt(b *testing.B) {
	if _, err := exec.LookPath("nfs-ls"); err != nil {
		testenv.Skip(b, "nfs-ls is not installed; Debian has it in libnfs-utils")
	}
	export := fillExport(b, min(fewFiles, *manyFiles), 0)
	defer runtime.KeepAlive(make([]byte, 64<<20)) // the floor that `mds serve` puts under its heap
	var c *cluster
	var listed []byte
	compare(b, row{
		work: side{
			name: "mds adopt", prepare: func() { c = emptyCluster(b); c.settle() }, run: func() { c.adopt(export, func() {}) },
			finish: func() { must(b, c.mds.Close()) },
		},
		peer: side{name: "nfs-ls -R", run: func() {
			var err error
			listed, err = exec.Command("nfs-ls", "-R", fmt.Sprintf("nfs://%s%s?nfsport=%s&%s", export.Hostname(), export.Path, export.Port(), export.RawQuery)).Output()
			must(b, err)
		}, finish: func() {
			if n := bytes.Count(listed, []byte("\n")); n < export.files {
				b.Fatalf("nfs-ls listed %d of %d files", n, export.files)
			}
		}},
		amount: float64(export.files), unit: "files", target: 1,
	})
}

// BenchmarkAdoptMemory compares the most that the live heap grows by during a scan and a second one. The
// database is mapped, and is left out as the page cache that it is.
func BenchmarkAdoptMemory(b *testing.B) {
	b.Run("Tree", func(b *testing.B) { adoptMemory(b, 0) })
	b.Run("HugeFolder", func(b *testing.B) { adoptMemory(b, 50) })
}

func adoptMemory(b *testing.B, percentInOneFolder int) {
	const target = 1.5
	peak := func(files int) float64 {
		export, c := fillExport(b, files, files*percentInOneFolder/100), emptyCluster(b)
		defer func() { must(b, c.mds.Close()) }()
		runtime.GC()
		live, most := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, uint64(0)
		look := func() {
			metrics.Read(live)
			most = max(most, live[0].Value.Uint64())
		}
		look()
		before := most // what earlier servers have left
		c.adopt(export, look)
		export.files = 0 // are new
		c.adopt(export, look)
		return float64(most-before) / (1 << 20)
	}
	fewer := min(fewFiles, *manyFiles/3)
	few, many := peak(fewer), peak(*manyFiles)
	verdict := map[bool]string{true: "met", false: "MISSED"}[many <= target*few]
	fmt.Printf("\n%s: %.1f MiB of heap at %d files, %.1f at %d: %.2f x (target at most %g: %s)\n",
		strings.TrimPrefix(b.Name(), "Benchmark"), few, fewer, many, *manyFiles, many/few, target, verdict)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(many/few, "x-memory")
}
