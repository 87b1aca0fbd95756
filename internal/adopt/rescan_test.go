package adopt_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/server"
	"github.com/terracefs/terrace/internal/source"
	"github.com/terracefs/terrace/internal/testenv"
)

// littleMemory has even small folders scanned as huge ones are.
func littleMemory(o *server.Options) { o.ScanMemory = 2 }

func TestChangesOutsideArePickedUp(t *testing.T) {
	onEachTree(t, func(t *testing.T, w *world) {
		w.put("same=1", "changed=2", "saved=3", "removed=4", "chmod=5", "tree/a/b=6", "file=7", "folder/a=8", "moved/a=9")
		w.Must(os.Symlink("same", w.at("symlink")))
		w.scan()
		w.mirrors()
		id, change := w.Inode("/ai/old/saved").ID, w.Inode("/ai/old").Change()
		w.put("changed=two", "saved.new=three", "added/a=10")
		w.all(os.Rename(w.at("saved.new"), w.at("saved")), os.Remove(w.at("removed")), os.Chmod(w.at("chmod"), 0o600), os.RemoveAll(w.at("tree")),
			os.Remove(w.at("file")), os.RemoveAll(w.at("folder")), os.Rename(w.at("moved"), w.at("there")), os.Chmod(w.dir, 0o711),
			os.Remove(w.at("symlink")), os.Symlink("changed", w.at("symlink")))
		w.put("file/a=11", "folder=12")
		r := w.scan()
		w.noted(r)
		w.counted(r, 8, 4, 10)
		w.mirrors()
		root := w.Inode("/ai/old")
		info, err := os.Stat(w.dir)
		if w.Must(err); w.Inode("/ai/old/chmod").Mode != 0o600 || w.Inode("/ai/old/saved").ID != id || root.Mode != 0o711 || root.Change() <= change || !root.Mtime.Equal(info.ModTime()) {
			t.Errorf("the attributes did not follow: %+v", root)
		}
		w.counted(w.scan(), 0, 0, 0)
	}, littleMemory)
}

func TestHardLinksAndKeptFoldersFollowARename(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.put("a/1=one", "b/2=two", "c/old=3")
	w.all(os.Link(w.at("a/1"), w.at("b/1")), os.Link(w.at("b/2"), w.at("a/2")))
	w.scan()
	w.all(w.nfs().WriteFile("old/c/mine", []byte("4"), 0o644), os.RemoveAll(w.at("c")))
	for _, move := range []string{"a x", "b y"} { // which changes no stamp of a file
		from, to, _ := strings.Cut(move, " ")
		w.Must(os.Rename(w.at(from), w.at(to)))
		w.scan()
	}
	w.put("c/new=5")
	w.noted(w.scan())
	w.shows("x/1=one", "y/1=one", "x/2=two", "y/2=two", "c/mine=4", "c/new=5")
	if x, y := w.Inode("/ai/old/x/1"), w.Inode("/ai/old/y/1"); x.ID != y.ID {
		t.Errorf("the links have parted: %+v and %+v", x, y)
	}
}

func TestChangesInsideAreKept(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.put("deleted=1", "renamed=2", "private=3", "edited=4", "gone/a=5", "moved/a=6", "orphan=7", "both=8", "stranded=9")
	w.scan()
	nfs := w.nfs()
	w.all(nfs.Remove("old/deleted"), nfs.Rename("old/renamed", "old/name"), nfs.Chmod("old/private", 0o600), nfs.WriteFile("old/edited", []byte("mine"), 0),
		nfs.Remove("old/gone/a"), nfs.Remove("old/gone"), nfs.Rename("old/moved", "old/place"), nfs.WriteFile("old/orphan", []byte("kept"), 0),
		nfs.Chmod("old/both", 0o660), nfs.Rename("old/stranded", "lost"))
	w.counted(w.scan(), 0, 0, 0)
	w.put("renamed=two", "private=three", "moved/b=new", "gone/b=unseen")
	w.all(os.Chmod(w.at("deleted"), 0o600), os.Chmod(w.at("edited"), 0o640), os.Remove(w.at("orphan")), os.Chmod(w.at("both"), 0o604), os.Remove(w.at("stranded")))
	w.noted(w.scan(), "skipped /gone/b", "lost /stranded")
	w.shows("name=two", "private=three", "edited=mine", "place/a=6", "place/b=new", "orphan=kept", "both=8")
	for name, want := range map[string]uint32{"private": 0o600, "edited": 0o640, "both": 0o600} {
		if got := w.Inode("/ai/old/" + name).Mode; got != want {
			t.Errorf("%s has mode %o, want %o", name, got, want)
		}
	}
}

func TestAChangeOnBothSidesKeepsBothVersions(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	long := strings.Repeat("n", 255)
	w.put("edited=1", "saved=2", "deleted=3", long+"=4")
	w.scan()
	nfs := w.nfs()
	for _, name := range []string{"edited", "new", "tmp", long} {
		w.Must(nfs.WriteFile("old/"+name, []byte("in"), 0o644))
	}
	w.all(nfs.Rename("old/tmp", "old/saved"), nfs.Remove("old/deleted"))
	w.put("edited=out", "saved=out", "deleted=out", "new=out", long+"=out")
	w.noted(w.scan(), "conflict /edited", "conflict /saved", "conflict /deleted", "conflict /new", "conflict /"+long)
	w.put("edited=again")
	w.Must(os.Remove(w.at("new")))
	w.noted(w.scan())
	w.shows("edited=in", "edited.conflict=again", "saved=in", "saved.conflict=out", "deleted=out", "new=in", long+"=in", long[:246]+".conflict=out")
}

func TestWhatCannotBeSeenIsNotRemoved(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.put("a=1", "missed=2", "folder/b=3")
	w.setTamper(honest)
	w.scan()
	w.setTamper(func(_ context.Context, path string, page *source.Page) error {
		if page.Entries = page.Entries[:1]; path == "folder" {
			return fs.ErrPermission
		}
		return nil
	})
	w.noted(w.scan(), "skipped /folder")
	w.setTamper(honest)
	w.mirrors()

	w.all(os.Remove(w.at("a")), os.Remove(w.at("missed")), os.RemoveAll(w.at("folder")))
	if _, err := w.request(report.AdoptRequest{}); err == nil {
		w.counted(w.scanned(), 0, 0, 0)
	}
	w.put(".snapshot/a=1")
	if _, err := w.request(report.AdoptRequest{}); err == nil {
		w.counted(w.scanned(), 0, 0, 0)
	}
	if entries, err := w.nfs().ReadDir("old"); len(entries) != 3 {
		t.Fatalf("%v are left: %v", entries, err)
	}
}

func TestAReaderNeedNotWaitForAScan(t *testing.T) {
	onEachTree(t, func(t *testing.T, w *world) {
		w.put("a/changed=1", "a/gone=2", "a/first=3")
		w.Must(os.Link(w.at("a/first"), w.at("a/second")))
		w.scan()
		w.put("a/changed=2")
		origin := w.Inode("/ai/old/a/first").Copies[0].Origin
		w.all(os.Remove(w.at("a/gone")), os.Remove(w.at(origin.Path)))
		for name, want := range map[string]string{"a/changed": "2", strings.TrimSuffix(origin.Links, "\x00"): "3"} {
			if text, err := w.nfs().ReadFile("old/" + name); err != nil || string(text) != want {
				t.Errorf("%s reads %q: %v", name, text, err)
			}
		}
		if _, err := w.nfs().ReadFile("old/a/gone"); err == nil {
			t.Error("a file that is gone was read")
		}
		if _, err := w.nfs().Stat("old/a/gone"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a file that is gone: %v", err)
		}
		w.noted(w.scan())
		w.mirrors()
	})
}

func TestAReaderCostsNoGoodCopy(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.put("a=1", "b=2")
	w.volume = strings.Replace(w.volume, "nas", "nvme", 1) // so that a new version is not safe there
	w.apply("{name: safe, durability: 6}")
	w.scan()
	w.align("/ai/old")
	w.apply("{name: later, durability: 6, schedule: '0 0 29 2 *'}")
	w.put("a=one")
	w.scan()
	w.Must(os.Remove(w.at("a")))
	if _, err := w.nfs().ReadFile("old/a"); err == nil || w.Inode("/ai/old/a").Kept == nil {
		t.Fatalf("the read gave %v, and left %+v", err, w.Inode("/ai/old/a"))
	}
}

func TestANewNameOfAKnownFileIsALink(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.put("a=1")
	w.scan()
	w.Must(os.Link(w.at("a"), w.at("b")))
	w.scan()
	if a, b := w.Inode("/ai/old/a"), w.Inode("/ai/old/b"); a.ID != b.ID {
		t.Fatalf("%+v and %+v", a, b)
	}
}

func TestAScheduleOutlivesARestart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.put("a=1")
	w.begin(report.AdoptRequest{Schedule: new("@every 1s")})
	w.scanned()
	w.Must(w.stop())
	w.put("b=2")
	w.start()
	testenv.Eventually(t, "the new file", func() bool {
		_, err := w.nfs().Stat("old/b")
		return err == nil
	})
}

// Whatever is done outside, one scan makes the tree equal to it.
func TestRandomChangesOutside(t *testing.T) {
	t.Parallel()
	w, rng := newWorld(t, littleMemory), rand.New(rand.NewPCG(6, 6))
	name := func() (name string) {
		for range 1 + rng.IntN(3) {
			name += fmt.Sprint("/", rng.IntN(3))
		}
		return w.at(name)
	}
	w.put("anchor=")
	for round := range 40 {
		for step := range 12 {
			switch a, b := name(), name(); rng.IntN(8) { // many of these fail, and change nothing
			case 0:
				_ = os.RemoveAll(a)
			case 1:
				_ = os.Rename(a, b)
			case 2, 3:
				_ = os.Link(a, b)
			case 4:
				_ = os.Symlink(fmt.Sprint("none/", step), a)
			case 5:
				_ = os.MkdirAll(a, 0o755)
			default:
				_ = os.WriteFile(a, []byte(strings.Repeat("x", round*12+step)), 0o644)
			}
		}
		w.noted(w.scan())
		w.mirrors()
	}
}
