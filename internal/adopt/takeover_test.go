package adopt_test

import (
	"context"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/server"
	"github.com/terracefs/terrace/internal/source"
	"github.com/terracefs/terrace/internal/testenv"
)

func TestATakeOverDeletesOnlyWhatHasMovedAndLosesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.put("go/a=1", "go/empty=", "go/log=first", "stay/b=2", "stay/changed=3")
	w.Must(os.Link(w.at("go/a"), w.at("go/link")))
	w.begin(report.AdoptRequest{TakeOver: new(true)})
	w.scanned()
	w.put("stay/changed=three")
	w.Must(os.Chmod(w.at("stay/b"), 0o600))
	w.scan()
	w.apply("{name: go, path: /ai/old/go, exclude_from: old}")
	testenv.Eventually(t, "the files to be deleted", func() bool {
		left, err := os.ReadDir(w.at("go"))
		return err == nil && len(left) == 0
	})
	w.same("the source", w.contents(os.DirFS(w.dir), "."), []string{"go/", "stay/b=2", "stay/changed=three"})
	w.put("go/log=appended") // by a writer who finds no file there
	r := w.scan()
	w.counted(r, 1, 0, 0)
	w.noted(r, "conflict /go/log")
	w.shows("go/a=1", "go/link=1", "go/empty=", "go/log=first", "go/log.conflict=appended", "stay/b=2", "stay/changed=three")
}

func TestATakenOverSourceThatIsSuddenlyEmptyCostsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.put("a=1", "late/b=2", "lost+found/#12=3")
	aside := t.TempDir()
	move := func(from, to string) { _, _ = os.Rename(from+"/a", to+"/a"), os.Rename(from+"/late", to+"/late") }
	var once sync.Once
	w.setTamper(func(_ context.Context, path string, _ *source.Page) error {
		if path == "late" {
			once.Do(func() { move(w.dir, aside) })
			return os.ErrNotExist
		}
		return nil
	})
	w.begin(report.AdoptRequest{TakeOver: new(true)})
	if r := w.await("the scan to wait", func(r report.Adoption) bool { return r.Stalled != "" || !r.Ended.IsZero() }); r.Unscanned == 0 {
		t.Fatalf("%+v", r)
	}
	w.setTamper(honest)
	move(aside, w.dir)
	w.noted(w.scanned())
	move(w.dir, aside)
	if _, refused := w.request(report.AdoptRequest{}); refused == nil {
		w.counted(w.scanned(), 0, 0, 0)
	}
	move(aside, w.dir)
	if r := w.scan(); r.Added+r.Removed > 0 { // a rename may have changed a ctime
		t.Errorf("%+v", r)
	}
	w.mirrors()
}

func TestWhatWasMissedHoldsUpRetirement(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.put("a/b=1")
	var once sync.Once
	w.setTamper(func(_ context.Context, path string, _ *source.Page) (err error) {
		if path == "a" {
			once.Do(func() { _, err = os.Rename(w.at("a"), w.at("z")), os.ErrNotExist })
		}
		return err
	})
	w.noted(w.scan(), "skipped /a")
	drain, err1 := w.admin.Drain(t.Context(), "old")
	removal, err2 := w.admin.RemoveVolumes(t.Context(), "old")
	if w.all(err1, err2); drain.Done || removal.Done {
		t.Fatalf("%+v, %+v", drain, removal)
	}
	w.noted(w.scan())
	testenv.Eventually(t, "the drain", func() bool {
		drain, err := w.admin.Draining(t.Context(), "old")
		return err == nil && drain.Done
	})
	w.shows("a/", "z/b=1")
}

func TestAFileThatIsAdoptedAgainIsNotDeleted(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(o *server.Options) { o.Config.DeleteAfter = time.Hour })
	w.put("d/file=1", "other=2")
	w.begin(report.AdoptRequest{TakeOver: new(true)})
	w.scanned()
	w.Must(w.nfs().Remove("old/d/file"))
	queued := func() (path string) {
		w.Must(w.Namespace.View(w.Inode("/ai").ID.Share(), func(v *namespace.View) error {
			for _, g := range v.Garbage(namespace.VolumeID(w.Member("old").ID), namespace.Garbage{}, time.Now(), 10) {
				path += g.Origin.Path
			}
			return nil
		}))
		return path
	}
	if path := queued(); path != "d/file" {
		t.Fatalf("%q is to be deleted", path)
	}
	w.Must(os.Rename(w.at("d"), w.at("e")))
	w.scan()
	w.Must(os.Rename(w.at("e"), w.at("d")))
	w.scan()
	if w.mirrors(); queued() != "" {
		t.Fatalf("%q is to be deleted", queued())
	}
}
