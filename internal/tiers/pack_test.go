package tiers_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

const packID = 1000

func claimed(t *testing.T) *memvol.Volume {
	v := memvol.New()
	if _, err := v.Claim(t.Context()); err != nil {
		t.Fatal(err)
	}
	return v
}

// looseFiles stores each path as its own contents.
func looseFiles(t *testing.T, paths ...string) (*memvol.Volume, []tiers.PackFile) {
	v, files := claimed(t), make([]tiers.PackFile, len(paths))
	for i, path := range paths {
		files[i] = tiers.PackFile{
			Source: tiers.Object{ID: uint64(1 + i)}, Size: int64(len(path)),
			Path: path, Mode: 0o640, UID: 1 << 31, Mtime: time.Unix(1_700_000_000+int64(i), 999_999_999),
		}
		if err := v.Put(t.Context(), files[i].Source.ID, strings.NewReader(path), files[i].Size); err != nil {
			t.Fatal(err)
		}
	}
	return v, files
}

func packed(id uint64, f tiers.PackFile, at tiers.Packed) tiers.Object {
	return tiers.Object{ID: id + 1, In: tiers.Extent{Pack: id, Offset: at.Offset, Length: f.Size}}
}

func TestTarUnpacksAPack(t *testing.T) {
	if _, err := exec.LookPath("tar"); err != nil {
		testenv.Skip(t, "tar is not installed")
	}
	v, files := looseFiles(t, "/ai/a", "/ai/-x/not\xffUTF-8\n\\", "/ai/"+strings.Repeat(strings.Repeat("é", 120)+"/", 5)+"long")
	size, _, err := tiers.Pack(t.Context(), tiers.Transfer{From: v, To: v, Target: packID}, files)
	archive := make([]byte, size)
	if _, readErr := v.ReadAt(t.Context(), tiers.Object{ID: packID}, archive, 0); err != nil || readErr != nil {
		t.Fatal(err, readErr)
	}
	tar := exec.Command("tar", "--no-same-owner", "-xpf", "-")
	tar.Dir, tar.Stdin = t.TempDir(), bytes.NewReader(archive)
	if out, err := tar.CombinedOutput(); err != nil || len(out) > 0 {
		t.Fatalf("tar: %v: %s", err, out)
	}
	for _, f := range files {
		path := filepath.Join(tar.Dir, f.Path)
		if got, err := os.ReadFile(path); err != nil || string(got) != f.Path {
			t.Fatalf("%q holds %q: %v", f.Path, got, err)
		}
		if info, _ := os.Stat(path); info.Mode() != 0o640 || info.ModTime().Unix() != f.Mtime.Unix() {
			t.Errorf("%q has mode %v and mtime %v", f.Path, info.Mode(), info.ModTime())
		}
	}
}

func TestPackLeavesOutBadSources(t *testing.T) {
	v, files := looseFiles(t, "/missing", "/good", "/short", "/long", "/corrupt", "/good too")
	files[0].Source.ID, files[4].Want = 99, 7
	files[2].Size++
	files[3].Size--
	_, outcomes, err := tiers.Pack(t.Context(), tiers.Transfer{From: v, To: v, Target: packID}, files)
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []error{tiers.ErrNotFound, nil, tiers.ErrCorrupt, tiers.ErrCorrupt, tiers.ErrCorrupt, nil} {
		f, got := files[i], outcomes[i]
		if !errors.Is(got.Err, want) || want != nil && !errors.Is(got.Err, tiers.ErrSource) {
			t.Errorf("%s: got %v, want %v", f.Path, got.Err, want)
		}
		if want != nil {
			continue
		}
		buf := make([]byte, 100)
		n, err := tiers.ReadAt(t.Context(), v, packed(packID, f, got), buf, 1)
		sum, sumErr := tiers.Sum(t.Context(), v, packed(packID, f, got), f.Size)
		if err != nil || sumErr != nil || string(buf[:n]) != f.Path[1:] || sum != got.Checksum {
			t.Errorf("%s reads %q with checksum %x: %v, %v", f.Path, buf[:n], sum, err, sumErr)
		}
	}
	if size, _, err := tiers.Pack(t.Context(), tiers.Transfer{From: v, To: v, Target: 2000}, files[:1]); size != 0 || err != nil || len(v.IDs()) != 7 {
		t.Errorf("with no good source: %d bytes, %v, and the objects %v", size, err, v.IDs())
	}
}

func TestPackIsReadBack(t *testing.T) {
	v, files := looseFiles(t, "/a", "/b")
	v.SetHook(func(op string, id uint64) error {
		if op == "put done" {
			v.Corrupt(id)
		}
		return nil
	})
	if _, _, err := tiers.Pack(t.Context(), tiers.Transfer{From: v, To: v, Target: packID}, files); !errors.Is(err, tiers.ErrCorrupt) || errors.Is(err, tiers.ErrSource) {
		t.Fatalf("a target that spoils the pack gives %v", err)
	}
}

func TestRewritingAPackReadsItOnce(t *testing.T) {
	var paths []string
	for i := range 50 {
		paths = append(paths, fmt.Sprint("/file", i))
	}
	v, files := looseFiles(t, paths...)
	_, first, err := tiers.Pack(t.Context(), tiers.Transfer{From: v, To: v, Target: packID}, files)
	if err != nil {
		t.Fatal(err)
	}
	var live []tiers.PackFile
	for i := len(files) - 1; i >= 0; i -= 3 {
		files[i].Source, files[i].Want = packed(packID, files[i], first[i]), first[i].Checksum
		live = append(live, files[i])
	}
	before := v.Reads()
	_, second, err := tiers.Pack(t.Context(), tiers.Transfer{From: v, To: claimed(t), Target: 2000}, live)
	for _, got := range second {
		err = errors.Join(err, got.Err)
	}
	if reads := v.Reads() - before; err != nil || reads != 1 {
		t.Fatalf("%d reads: %v", reads, err)
	}
}
