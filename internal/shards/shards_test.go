package shards

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/testenv"
)

var usual = Options{ShardSize: 16 << 10, Parallel: 4}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// dataset makes a folder with awkward names and sizes.
func dataset(t *testing.T) string {
	sizes := map[string]int{
		"a": 1, "a-1.jpg": 512, "a.jpg": 513, "a.seg.png": 0, "a.d/x.jpg": 7, ".hidden": 3, "big.bin": 2*chunk + 1, "big.cls": chunk,
		"\xff\xfe\n\x1b.jpg": 9, "-rf é.txt": 9, strings.Repeat("n", 96) + ".100": 5, strings.Repeat("n", 97) + ".101": 5,
		strings.Repeat(strings.Repeat("\xe9", 253)+"/", 2) + ".512": 5,
	}
	for i := range 20 {
		sizes[fmt.Sprintf("train/%02d.jpg", i)], sizes[fmt.Sprintf("train/%02d.cls", i)] = 200*i, 2
	}
	dir, random := t.TempDir(), rand.NewChaCha8([32]byte{})
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		data, path := make([]byte, sizes[name]), filepath.Join(dir, name)
		_, _ = random.Read(data)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600))
	}
	return dir
}

func contents(t *testing.T, dir string) map[string]string {
	all := map[string]string{}
	must(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		all[path[len(dir)+1:]] = string(data)
		return err
	}))
	return all
}

func pack(t *testing.T, dir string, opts Options) (string, Result) {
	out := filepath.Join(t.TempDir(), "out")
	result, err := Pack(t.Context(), dir, out, opts)
	must(t, err)
	return out, result
}

func TestIndexFindsEveryFileAndSamplesStayTogether(t *testing.T) {
	dir, opts := dataset(t), usual
	opts.Shuffle = true
	out, result := pack(t, dir, opts)
	if result.Files != 53 || result.Samples != 30 || result.Unkeyed != 3 {
		t.Errorf("got %+v", result)
	}
	packed := contents(t, out)
	index := bytes.NewBufferString(packed[IndexName])
	var header indexHeader
	must(t, binary.Read(index, binary.LittleEndian, &header))
	starts, records := make([]uint64, header.Samples+1), make([]indexRecord, header.Files)
	must(t, binary.Read(index, binary.LittleEndian, starts), binary.Read(index, binary.LittleEndian, records))

	got, homes := map[string]string{}, map[string]indexRecord{}
	for i, r := range records {
		name, shard := index.String()[r.NameAt:][:r.NameLen], packed[ShardName(int(r.Shard))]
		got[name] = shard[r.Offset:][:r.Length]
		if home, ok := homes[name[:r.KeyLen]]; ok && (home.Sample != r.Sample || home.Shard != r.Shard) {
			t.Errorf("%q is apart from its sample", name)
		}
		homes[name[:r.KeyLen]] = r
		if uint64(i) < starts[r.Sample] || uint64(i) >= starts[r.Sample+1] {
			t.Errorf("%q is outside the rows of its sample", name)
		}
		if int64(len(shard)) > opts.ShardSize && !strings.HasPrefix(name, "big.") {
			t.Errorf("%q is in a shard of %d bytes", name, len(shard))
		}
	}
	if !maps.Equal(got, contents(t, dir)) || len(packed) != int(header.Shards)+1 {
		t.Error("the index does not lead to the original files")
	}
}

func TestGNUTarExtractsTheShards(t *testing.T) {
	dir, back := dataset(t), t.TempDir()
	out, result := pack(t, dir, usual)
	for n := range result.Shards {
		if text, err := exec.Command("tar", "-xf", filepath.Join(out, ShardName(n)), "-C", back).CombinedOutput(); err != nil || len(text) > 0 {
			t.Fatalf("%v: %s", err, text)
		}
	}
	if !maps.Equal(contents(t, back), contents(t, dir)) {
		t.Error("tar extracted other files than were packed")
	}
}

func TestOutputDependsOnlyOnFilesAndSeed(t *testing.T) {
	run := func(readers int, seed uint64) map[string]string {
		out, _ := pack(t, dataset(t), Options{ShardSize: 1 << 20, Parallel: readers, Shuffle: true, Seed: seed})
		return contents(t, out)
	}
	if first := run(1, 7); !maps.Equal(first, run(32, 7)) || maps.Equal(first, run(1, 8)) {
		t.Error("the same seed must give the same bytes, and another seed others")
	}
}

func TestLinksAndSpecialFiles(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/a.txt", []byte("abc"), 0o600), os.Symlink("a.txt", dir+"/b.txt"))
	for what, create := range map[string]func(string) error{
		"a broken link":      func(path string) error { return os.Symlink("nowhere", path) },
		"a link to a folder": func(path string) error { return os.Symlink(".", path) },
		"a pipe":             func(path string) error { return unix.Mkfifo(path, 0o600) },
	} {
		must(t, create(dir+"/odd"))
		if _, err := Pack(t.Context(), dir, t.TempDir(), usual); !strings.Contains(fmt.Sprint(err), `"odd" is `+what) {
			t.Errorf("%s: %v", what, err)
		}
		if _, r := pack(t, dir, Options{ShardSize: 1, Parallel: 1, SkipSpecial: true}); r.Bytes != 6 || !slices.Equal(r.Skipped, []string{"odd"}) {
			t.Errorf("%s: %+v", what, r)
		}
		must(t, os.Remove(dir+"/odd"))
	}
}

// A link that cannot be followed just now may lead to a sample, so --skip-special must not drop it.
func TestOnlyALinkToNothingIsBroken(t *testing.T) {
	dir := t.TempDir()
	deep := dir
	for len(deep) < 3900 {
		deep += "/" + strings.Repeat("d", 100)
	}
	must(t, os.MkdirAll(deep, 0o700), os.WriteFile(deep+"/a.txt", nil, 0o600))
	root, err := os.OpenRoot(deep)
	must(t, err)
	must(t, root.Symlink("a.txt", strings.Repeat("b", 255)), root.Close())
	opts := usual
	opts.SkipSpecial = true
	if r, err := Pack(t.Context(), dir, t.TempDir(), opts); !errors.Is(err, unix.ENAMETOOLONG) {
		t.Errorf("got %v, and %d entries were skipped", err, len(r.Skipped))
	}
}

func TestFailureLeavesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		meddle func(last string, cancel func()) error
		want   string
	}{
		"grown":       {func(last string, _ func()) error { return os.Truncate(last, 1<<20) }, "changed while"},
		"shrunk":      {func(last string, _ func()) error { return os.Truncate(last, 1) }, "changed while"},
		"rewritten":   {func(last string, _ func()) error { return os.Chtimes(last, stamp, stamp) }, "changed while"},
		"now a pipe":  {func(last string, _ func()) error { return errors.Join(os.Remove(last), unix.Mkfifo(last, 0o600)) }, "changed while"},
		"removed":     {func(last string, _ func()) error { return os.Remove(last) }, "no such file"},
		"interrupted": {func(_ string, cancel func()) error { cancel(); return nil }, "canceled"},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			dir, out, opts := dataset(t), filepath.Join(t.TempDir(), "out"), usual
			opts.Progress = func(done, _ int64) {
				if done != 20 {
					return
				}
				for name := range contents(t, out) {
					if !strings.HasSuffix(name, partial) {
						t.Errorf("a kill would leave %s, which looks whole", name)
					}
				}
				must(t, c.meddle(dir+"/train/19.jpg", cancel))
			}
			if _, err := Pack(ctx, dir, out, opts); !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
			if _, err := os.Stat(out); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("the output remains: %v", err)
			}
		})
	}
}

func TestFullDisk(t *testing.T) {
	dir, disk, opts := dataset(t), t.TempDir(), usual
	if err := unix.Mount("tmpfs", disk, "tmpfs", 0, "size=4m"); err != nil {
		testenv.Skip(t, "mounting a small file system needs root: "+err.Error())
	}
	t.Cleanup(func() { _ = unix.Unmount(disk, unix.MNT_DETACH) })
	opts.Progress = func(done, _ int64) {
		if done == 1 {
			must(t, os.WriteFile(disk+"/filler", make([]byte, 2<<20), 0o600))
		}
	}
	// The disk fills during the first run, and is too full for the second to start.
	for _, want := range []string{"no space left", "the shards need 3.1 MiB"} {
		if _, err := Pack(t.Context(), dir, disk+"/out", opts); !strings.Contains(fmt.Sprint(err), want) || len(contents(t, disk)) != 1 {
			t.Errorf("got %v, want %q and nothing left behind", err, want)
		}
	}
}
