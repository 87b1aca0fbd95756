package adopt_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/server"
	"github.com/terracefs/terrace/internal/source"
	"github.com/terracefs/terrace/internal/testenv"
)

func TestAttributesAreKept(t *testing.T) {
	onEachTree(t, func(t *testing.T, w *world) {
		w.put("a/b/file=text", "empty=", "new\nline \xff%=odd", strings.Repeat("n", 255)+"=long", "a/.snapshot/hourly/file=old")
		w.all(os.Link(w.at("a/b/file"), w.at("link")), os.Symlink("../\xfe", w.at("a/symlink")), unix.Mkfifo(w.at("fifo"), 0o640))
		if os.Getuid() == 0 {
			w.all(os.Chown(w.at("link"), 1200, 1300), os.Lchown(w.at("a/symlink"), 7, 8), os.Chown(w.dir, 5, 6))
		}
		w.all(unix.Chmod(w.at("link"), 0o4755), unix.Chmod(w.at("a"), 0o3775), os.Chtimes(w.at("a/b"), w.clock, time.Unix(86400, 5)))
		start := time.Now().Truncate(time.Millisecond)
		r := w.scan()
		w.counted(r, 9, 0, 0)
		w.noted(r)
		w.Must(filepath.WalkDir(w.dir, func(path string, e fs.DirEntry, err error) error {
			if err != nil || e.Name() == ".snapshot" {
				return filepath.SkipDir
			}
			var st unix.Stat_t
			w.Must(unix.Lstat(path, &st))
			ino := w.Inode("/ai/old" + path[len(w.dir):])
			target, _ := os.Readlink(path)
			got, want := fmt.Sprint(ino.Mode, ino.UID, ino.GID, ino.Mtime.UnixNano(), ino.Target), fmt.Sprint(st.Mode&0o7777, st.Uid, st.Gid, st.Mtim.Nano(), target)
			if got != want || !e.IsDir() && (ino.Size != st.Size || fmt.Sprint(ino.Links) != fmt.Sprint(st.Nlink)) {
				t.Errorf("%q is %s, %+v; want %s", path, got, ino, want)
			}
			return nil
		}))
		if link := w.Inode("/ai/old/link"); link.ID != w.Inode("/ai/old/a/b/file").ID || link.Used.Before(start) || w.Inode("/ai/old/fifo").Type != namespace.FIFO {
			t.Errorf("the hard link is %+v", link)
		}
		if _, err := w.nfs().Stat("old/a/.snapshot"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("the snapshots: %v", err)
		}
		w.counted(w.scan(), 0, 0, 0)
	})
}

func TestADryRunSaysWhatWouldHappen(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.put("hot/a=123", "hot/b.tmp=1", "cold/c=12345", "cold/cache/d=1", "cache/e=1")
	w.apply("{name: hot, path: /ai/deep/old/hot, place_on: gpu1}, {name: idle, when: idle > 1d, place_on: gpu1}")
	req := report.AdoptRequest{Path: "/ai/deep/old", DryRun: true, Exclude: &[]string{"*.tmp", "/cold/cache/"}}
	r := w.begin(req)
	if want := []report.Flow{{From: "old", To: "gpu1", Files: 1, Bytes: 3}}; r.Added != 6 || r.Bytes != 9 || !slices.Equal(r.Plan.Moves, want) {
		t.Fatalf("%+v, %+v", r, r.Plan)
	}
	if entries, err := w.nfs().ReadDir("."); len(entries) != 0 || err != nil || len(w.Volumes.All()) != len(w.opts.Config.Volumes) {
		t.Fatalf("it left %v and %d volumes: %v", entries, len(w.Volumes.All()), err)
	}
	req.DryRun = false
	w.begin(req)
	w.counted(w.scanned(), 6, 0, 0)
	w.align("/ai/deep")
	w.begin(report.AdoptRequest{Path: req.Path}) // the excludes still hold
	w.scanned()
	w.same("the tree", w.contents(w.nfs(), "deep/old"), []string{"cache/e=1", "cold/c=12345", "hot/a=123"})
	if hot, cold := w.Inode("/ai/deep/old/hot/a"), w.Inode("/ai/deep/old/cold/c"); len(hot.Copies) != 2 || len(cold.Copies) != 1 {
		t.Errorf("the copies are %v and %v", hot.Copies, cold.Copies)
	}
}

// Files that need nothing get their verdict as they arrive. It must be the one that the engine would give.
func TestArrivalsAreJudgedAsAnyFile(t *testing.T) {
	t.Parallel()
	for tier, atRisk := range map[string]int64{"nas": 0, "nvme": 6} {
		w := newWorld(t)
		w.put("a=1", "b/c=12345", "empty=")
		w.volume = strings.Replace(w.volume, "nas", tier, 1)
		w.scan()
		testenv.Eventually(t, "the mds to be idle", func() bool { return w.mds.Idle(t.Context()) })
		if status, err := w.admin.Status(t.Context()); err != nil || status.BytesAtRisk != atRisk {
			t.Errorf("on %s, %d bytes are at risk: %v", tier, status.BytesAtRisk, err)
		}
		w.apply("{name: two, copies: 2}")
		w.align("/ai/old")
		w.put("new=1")
		w.scan()
		w.align("/ai/old")
	}
}

func TestBadRequestsChangeNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.put("a=1")
	w.Create("/ai/full/file", namespace.Regular)
	refused := func(want string, req report.AdoptRequest) {
		t.Helper()
		if _, err := w.request(req); !report.IsBadInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %q", err, want)
		}
	}
	refused("not empty", report.AdoptRequest{Path: "/ai/full"})
	refused("not a folder", report.AdoptRequest{Path: "/ai/full/file/x"})
	refused("starts with its share", report.AdoptRequest{Path: "ai/old"})
	refused("starts with its share", report.AdoptRequest{Path: "/other/old"})
	refused("not a valid name", report.AdoptRequest{Path: "/ai/new/" + strings.Repeat("x", 256)})
	refused("cannot exclude", report.AdoptRequest{Exclude: &[]string{"[a"}})
	refused("the rate", report.AdoptRequest{Rate: new(int64(-1))})
	refused("not a schedule", report.AdoptRequest{Schedule: new("often")})
	refused("for S3 objects", report.AdoptRequest{Mode: new("644")})
	refused("not a mode", report.AdoptRequest{Mode: new("4755")})
	refused("not an owner", report.AdoptRequest{Owner: new("root")})
	if n := len(w.Volumes.All()); n != len(w.opts.Config.Volumes) {
		t.Fatalf("there are %d volumes", n)
	}
	w.scan()
	refused(`adopted at "/ai/old"`, report.AdoptRequest{Path: "/ai/second", TakeOver: new(true)})
	if w.scanned().TakeOver {
		t.Error("a request that was refused has taken the source over")
	}
}

// crawl begins a scan that would take minutes.
func (w *world) crawl() {
	for i := range 200 {
		w.put(fmt.Sprintf("slow/%d=", i))
	}
	w.begin(report.AdoptRequest{Rate: new(int64(1))})
}

func TestAFolderIsScannedWhenItIsEntered(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, dir := range []string{"read/deep", "list", "create", "mkdir", "remove", "rmdir", "from", "to", "over", "stage/a", "stage/b"} {
		w.put(dir+"/1=one", dir+"/2=two", dir+"/3=three")
	}
	w.crawl()
	nfs := w.nfs()
	if text, err := nfs.ReadFile("old/read/deep/3"); err != nil || string(text) != "three" {
		t.Errorf("read %q: %v", text, err)
	}
	if entries, err := nfs.ReadDir("old/list"); err != nil || len(entries) != 3 {
		t.Errorf("listed %v: %v", entries, err)
	}
	if _, err := nfs.OpenFile("old/create/3", os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644); !errors.Is(err, fs.ErrExist) {
		t.Errorf("create: %v", err)
	}
	if err := nfs.Mkdir("old/mkdir/3", 0o755); !errors.Is(err, fs.ErrExist) {
		t.Errorf("mkdir: %v", err)
	}
	w.all(nfs.Remove("old/remove/3"), nfs.Rename("old/from/3", "old/to/2"), nfs.Mkdir("old/new", 0o755))
	if rmdir, over := nfs.Remove("old/rmdir"), nfs.Rename("old/new", "old/over"); !errors.Is(rmdir, fs.ErrExist) || !errors.Is(over, fs.ErrExist) {
		t.Errorf("rmdir: %v; rename over a folder: %v", rmdir, over)
	}
	_, err := w.admin.Stage(t.Context(), report.StageRequest{Name: "job", Path: "/ai/old/stage", On: "gpu1", For: "1h"})
	w.Must(err)
	if staged, err := w.admin.Staged(t.Context(), "job"); err != nil || staged.Files != 6 {
		t.Errorf("%+v, %v", staged, err)
	}
	if r := w.begin(report.AdoptRequest{Rate: new(int64(0))}); r.Scan != 1 {
		t.Errorf("the first scan has ended in spite of its rate: %+v", r)
	}
	w.noted(w.scanned())
	for dir, want := range map[string][]string{"remove": {"1=one", "2=two"}, "from": {"1=one", "2=two"}, "to": {"1=one", "2=three", "3=three"}} {
		w.same(dir, w.contents(nfs, "old/"+dir), want)
	}
}

func TestAnUnscannedTreeIsNeitherSafeNorDrained(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.put("done/a=1", "late/b=2")
	release := make(chan struct{})
	w.setTamper(func(ctx context.Context, path string, _ *source.Page) error {
		if path == "late" {
			select {
			case <-release:
			case <-ctx.Done():
			}
		}
		return ctx.Err()
	})
	w.begin(report.AdoptRequest{})
	w.await("the rest to be scanned", func(r report.Adoption) bool { return r.Listed == 2 })
	verdicts := func() string {
		where, err1 := w.admin.Where(t.Context(), "/ai")
		aligned, err2 := w.mds.Wait(t.Context(), "/ai", false, 0)
		safe, err3 := w.mds.Wait(t.Context(), "/ai/old", true, 0)
		word, err4 := w.mds.FolderStatus(t.Context(), w.Inode("/ai/old").ID)
		w.all(err1, err2, err3, err4)
		return fmt.Sprint(where.Aligned, where.Safe, aligned.Met, safe.Met, " ", word)
	}
	if got := verdicts(); got != "false false false false writing" {
		t.Errorf("half way: %s", got)
	}
	_, err := w.admin.Drain(t.Context(), "old")
	w.Must(err)
	testenv.Eventually(t, "the known file to leave", func() bool {
		return w.Inode("/ai/old/done/a").Copies[0].Volume != namespace.VolumeID(w.Member("old").ID)
	})
	drain, err1 := w.admin.Draining(t.Context(), "old")
	removal, err2 := w.admin.RemoveVolumes(t.Context(), "old")
	if w.all(err1, err2); drain.Done || removal.Done {
		t.Fatalf("%+v, %+v", drain, removal)
	}
	close(release)
	w.scanned()
	testenv.Eventually(t, "the drain", func() bool {
		drain, err := w.admin.Draining(t.Context(), "old")
		return err == nil && drain.Done
	})
	removal, err = w.admin.RemoveVolumes(t.Context(), "old")
	if w.Must(err); !removal.Done {
		t.Fatalf("%+v", removal)
	}
	testenv.Eventually(t, "the source to be forgotten", func() (gone bool) {
		w.Must(w.Namespace.View(w.Inode("/ai").ID.Share(), func(v *namespace.View) error {
			v.Check(func(fault string) { t.Error(fault) })
			gone = len(v.Adoptions()) == 0
			return nil
		}))
		return gone
	})
	w.mirrors()
}

func TestBadEntriesAreSkippedAndReported(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(o *server.Options) { o.ScanPatience = 2 * time.Second })
	w.put("good=1", "bad=2", "mount/a=3", "acl/file=4", "forbidden/a=5", "hangs/a=6", ".terrace-status=7")
	w.setTamper(func(ctx context.Context, path string, page *source.Page) error {
		for i, e := range page.Entries {
			if page.Entries[i].Mounted = e.Name == "mount"; e.Name == "bad" {
				page.Entries[i] = source.Entry{Name: e.Name, Path: e.Path, Err: syscall.EIO}
			} else if strings.HasPrefix(e.Path, "acl") {
				page.Entries[i].ACL = source.HasACL
			}
		}
		switch path {
		case "forbidden":
			return fs.ErrPermission
		case "hangs":
			<-ctx.Done()
		}
		return ctx.Err()
	})
	r := w.scan()
	w.noted(r, "skipped /bad", "skipped /mount", "skipped /forbidden", "skipped /hangs", "acl /acl", "acl /acl/file", "conflict /.terrace-status")
	if dir, file := w.Inode("/ai/old/acl").Mode, w.Inode("/ai/old/acl/file").Mode; dir != 0o700 || file != 0o600 || r.Unscanned != 2 {
		t.Errorf("the modes are %o and %o, and %d folders are unscanned", dir, file, r.Unscanned)
	}
	if _, err := w.nfs().ReadDir("old/forbidden"); !errors.Is(err, syscall.EIO) {
		t.Errorf("listing what cannot be scanned: %v", err)
	}
	w.setTamper(honest)
	w.begin(report.AdoptRequest{Exclude: &[]string{"hangs"}})
	if r = w.scanned(); r.Unscanned != 0 {
		t.Errorf("%d folders are unscanned", r.Unscanned)
	}
	w.shows("good=1", "bad=2", "mount/a=3", "acl/file=4", "forbidden/a=5", "hangs/", ".terrace-status.conflict=7")
}

func TestAScanWaitsForItsSourceAndUsersDoNot(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(o *server.Options) { o.ScanPatience = time.Second })
	w.put("a/b=1")
	var down atomic.Bool
	w.setTamper(func(_ context.Context, path string, _ *source.Page) error {
		if path == "a" || down.Load() {
			down.Store(true)
			return errors.New("the cable is out")
		}
		return nil
	})
	w.begin(report.AdoptRequest{})
	w.await("the scan to wait", func(r report.Adoption) bool { return r.Stalled == "the cable is out" })
	if _, err := w.nfs().Stat("old/a/b"); !errors.Is(err, syscall.EIO) {
		t.Errorf("a lookup: %v", err)
	}
	w.setTamper(honest)
	w.noted(w.scanned())
	w.mirrors()
}

func TestAScanResumesAfterACrashAtAnyStep(t *testing.T) {
	t.Parallel()
	var left atomic.Int64 // the durable steps until the crash
	left.Store(1 << 60)
	w := newWorld(t, func(o *server.Options) {
		o.Bolt.Failpoint = func(string) error {
			if left.Add(-1) < 0 {
				return errors.New("the power is off")
			}
			return nil
		}
	})
	for i := range 60 {
		w.put(fmt.Sprintf("%d/%d/%d=%[3]d", i%3, i%9, i))
		w.Must(os.MkdirAll(w.at(fmt.Sprint((i+1)%3)), 0o755))
		w.Must(os.Link(w.at(fmt.Sprintf("%d/%d/%d", i%3, i%9, i)), w.at(fmt.Sprintf("%d/link%d", (i+1)%3, i))))
	}
	crashes := 0
	scanAcrossCrashes := func() {
		w.begin(report.AdoptRequest{Rate: new(int64(200))})
		for steps := int64(3); ; steps += 2 {
			left.Store(steps)
			r := w.await("a crash or the end", func(r report.Adoption) bool { return left.Load() < 0 || !r.Ended.IsZero() })
			_ = w.stop() // it has crashed
			left.Store(1 << 60)
			if w.start(); !r.Ended.IsZero() {
				return
			}
			crashes++
		}
	}
	scanAcrossCrashes()
	w.counted(w.scanned(), 132, 0, 0)
	w.Must(os.RemoveAll(w.at("0")))
	w.put("1/1/1=changed", "3/4/5=new")
	scanAcrossCrashes()
	w.noted(w.scanned())
	w.mirrors()
	if a, b := w.Inode("/ai/old/1/1/1"), w.Inode("/ai/old/2/link1"); a.ID != b.ID || a.Version != 2 || crashes < 3 {
		t.Errorf("after %d crashes, the links are %+v and %+v", crashes, a, b)
	}
}
