package export_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/export"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/testenv"
)

func (f *fixture) lstat(name string) (st unix.Stat_t) {
	f.t.Helper()
	f.Must(unix.Lstat(filepath.Join(f.dir, name), &st))
	return st
}

func TestKeepsEveryAttribute(t *testing.T) {
	if os.Geteuid() != 0 {
		testenv.Skip(t, "owners and devices need root")
	}
	f := newFixture(t)
	const odd = "-\xff\n \\*"
	sparse := strings.Repeat("\x00", 1<<20) + "middle" + strings.Repeat("\x00", 1<<20)
	f.protect("/ai/t/d/program", "#!/bin/sh")
	f.Write("/ai/t/"+odd, "gpu2", "odd")
	f.Write("/ai/t/sparse", "nas", sparse)
	f.Create("/ai/t/empty", namespace.Regular)
	f.add("/ai/t/symlink", namespace.NewFile{Type: namespace.Symlink, Target: "../\xfe"})
	f.add("/ai/t/fifo", namespace.NewFile{Type: namespace.FIFO})
	f.add("/ai/t/socket", namespace.NewFile{Type: namespace.Socket})
	f.add("/ai/t/null", namespace.NewFile{Type: namespace.CharDevice, Device: 1<<32 | 3})
	f.link("/ai/t/d/program", "/ai/t/twin")
	f.link("/ai/t/symlink", "/ai/t/d/symlink")
	f.link("/ai/t/empty", "/ai/outside")
	modes := map[string]uint32{
		"": unix.S_IFDIR | 0o1775, "d": unix.S_IFDIR | 0o2500, "d/program": unix.S_IFREG | 0o6755, odd: unix.S_IFREG, "sparse": unix.S_IFREG | 0o644,
		"empty": unix.S_IFREG | 0o400, "symlink": unix.S_IFLNK | 0o777, "fifo": unix.S_IFIFO | 0o666, "socket": unix.S_IFSOCK | 0o750, "null": unix.S_IFCHR | 0o620,
	}
	for name, mode := range modes {
		f.Change("/ai/t/"+name, func(tx *namespace.Tx, ino *namespace.Inode) {
			n := int64(ino.ID.Serial())
			ino.Mode, ino.UID, ino.GID = mode&0o7777, uint32(1000+n), uint32(2000+n)
			ino.Atime, ino.Mtime = time.Unix(1e9+n, 999_999_999-n), time.Unix(-n, 123_456_789+n)
			if ino.Type == namespace.Dir || ino.Type == namespace.Regular {
				f.Must(tx.SetXattr(namespace.Cred{}, ino, "k\xff", []byte("\x00"+name), namespace.XattrEither))
			}
		})
	}

	r := f.export("/ai/t")
	if f.wantFailures(r); r.Files != 10 || r.Folders != 2 || r.Verified != 1 || r.Unverified != 2 || len(r.NotKept) > 0 {
		t.Errorf("got %+v", r)
	}
	for name, mode := range modes {
		st, ino := f.lstat(name), f.Inode("/ai/t/"+name)
		if st.Mode != mode || st.Uid != ino.UID || st.Gid != ino.GID || st.Atim.Nano() != ino.Atime.UnixNano() || st.Mtim.Nano() != ino.Mtime.UnixNano() {
			t.Errorf("%q is %+v, want %+v", name, st, ino)
		}
		if ino.Type == namespace.Dir || ino.Type == namespace.Regular {
			value := make([]byte, 64)
			if n, err := unix.Lgetxattr(filepath.Join(f.dir, name), "user.k\xff", value); err != nil || string(value[:n]) != "\x00"+name {
				t.Errorf("%q has the xattr %q (%v)", name, value, err)
			}
		}
	}
	for name, other := range map[string]string{"twin": "d/program", "symlink": "d/symlink"} {
		if st := f.lstat(name); st.Ino != f.lstat(other).Ino || st.Nlink != 2 {
			t.Errorf("%s is not one of two links: %+v", name, st)
		}
	}
	if target, _ := os.Readlink(f.dir + "/symlink"); target != "../\xfe" || f.lstat("null").Rdev != unix.Mkdev(1, 3) || f.lstat("empty").Nlink != 1 {
		t.Errorf("the symlink leads to %q, the device is %+v, and the empty file %+v", target, f.lstat("null"), f.lstat("empty"))
	}
	if used := f.lstat("sparse").Blocks * 512; used > 64<<10 {
		t.Errorf("the sparse file takes %d bytes", used)
	}
	f.wantText("sparse", sparse)
	f.wantText("twin", "#!/bin/sh")
	f.wantText(odd, "odd")
	f.wantNames(odd, "d", "empty", "fifo", "null", "socket", "sparse", "symlink", "twin")
}

func TestWithoutRootGivesNobodyMoreAccess(t *testing.T) {
	f := newFixture(t)
	f.Write("/ai/closed/program", "gpu1", "secret")
	f.link("/ai/closed/program", "/ai/twin")
	f.add("/ai/null", namespace.NewFile{Type: namespace.CharDevice, Device: 1<<32 | 3})
	f.own("/ai/closed/program", 4242, 4242, 0o6774)
	f.own("/ai/closed", 4242, 4242, 0)
	if os.Geteuid() == 0 {
		f.Must(os.Chmod(filepath.Dir(f.dir), 0o777))
		f.Must(os.Chmod(filepath.Dir(filepath.Dir(f.dir)), 0o755))
		f.Must(syscall.Seteuid(65534))
		defer func() { f.Must(syscall.Seteuid(0)) }()
	}
	r := f.export("/ai")
	f.wantFailures(r, "/ai/null", "only root can make a device")
	f.wantText("twin", "secret")
	if mode := f.lstat("twin").Mode & 0o7777; mode != 0o744 || f.lstat("closed").Mode&0o7777 != 0 {
		t.Errorf("the modes are %o and %o", mode, f.lstat("closed").Mode)
	}
	f.Must(os.Chmod(f.dir+"/closed", 0o700))
	lost := make(map[string]int64)
	for _, n := range r.NotKept {
		if lost[n.What] = n.Files; !n.NeedsRoot {
			t.Errorf("%+v is not put down to the lack of root", n)
		}
	}
	if lost["owner"] != 3 || lost["group"] < 2 || lost["setuid, setgid or group access"] == 0 {
		t.Errorf("not kept: %v", lost)
	}
}

func TestFallsOverToAnotherCopy(t *testing.T) {
	f := newFixture(t)
	long := strings.Repeat("x", 300<<10) + strings.Repeat("\x00", 8<<10) + "end"
	for _, name := range []string{"corrupt", "missing", "short", "hopeless"} {
		f.protect("/ai/"+name, long)
	}
	f.Scribble(f.Copy("/ai/corrupt", "gpu1"), strings.Repeat("y", len(long)))
	f.Must(f.disks["gpu1"].Remove(t.Context(), f.Copy("/ai/missing", "gpu1").Object))
	f.Scribble(f.Copy("/ai/short", "gpu1"), "x")
	f.Scribble(f.Copy("/ai/hopeless", "gpu1"), strings.Repeat("y", len(long)))
	f.Scribble(f.Copy("/ai/hopeless", "nas"), long+"!")
	f.link("/ai/hopeless", "/ai/hopeless2")
	f.Write("/ai/down", "gpu2", "text")
	f.Begin("/ai/down-and-open", "gpu2", "")
	f.disks["gpu2"].SetDown(true)

	r := f.export("/ai")
	f.wantFailures(r, "/ai/down", "on gpu2", "/ai/down-and-open", "open for writing", "/ai/hopeless", "", "/ai/hopeless2", "")
	f.wantNames("corrupt", "missing", "short")
	for _, name := range []string{"corrupt", "missing", "short"} {
		f.wantText(name, long)
	}
	if r.Verified != 3 || r.Bytes != int64(3*len(long)) {
		t.Errorf("got %+v", r)
	}
}

func TestOpenFileHasWhatWasWrittenByLayout(t *testing.T) {
	f := newFixture(t)
	f.Begin("/ai/log", "gpu1", "")
	f.Scribble(f.Copy("/ai/log", "gpu1"), "unseen by the mds")
	f.wantFailures(f.export("/ai"))
	f.wantText("log", "unseen by the mds")
}

func TestFileThatIsWrittenMeanwhileIsReadAgain(t *testing.T) {
	f := newFixture(t)
	f.Write("/ai/a", "gpu1", "old")
	f.from = meddler{Source: f.from, afterRead: sync.OnceFunc(func() { f.Rewrite("/ai/a", "gpu1", "new") })}
	f.wantFailures(f.export("/ai"))
	f.wantText("a", "new")
	if st := f.lstat("a"); st.Mtim.Nano() != f.Inode("/ai/a").Mtime.UnixNano() {
		t.Errorf("it has the old version's mtime: %+v", st)
	}
}

func TestFileThatNeverRestsIsReported(t *testing.T) {
	f := newFixture(t)
	text := "line\n"
	f.Begin("/ai/log", "gpu1", text)
	f.from = meddler{Source: f.from, afterRead: func() {
		text += "line\n"
		f.Scribble(f.Copy("/ai/log", "gpu1"), text)
	}}
	f.wantFailures(f.export("/ai"), "/ai/log", "kept changing")
	f.wantText("log", strings.TrimSuffix(text, "line\n"))
}

func TestBackupRefusesBytesThatAreNewerThanIt(t *testing.T) {
	f := newFixture(t)
	f.Write("/ai/a", "gpu1", "old")
	f.from = &export.Store{Namespace: f.Namespace, Volumes: f.Volumes, Taken: time.Now().Add(-time.Minute)}
	f.Scribble(f.Copy("/ai/a", "gpu1"), "new")
	f.wantFailures(f.export("/ai"), "/ai/a", "written since the backup")
	f.wantNames()
}

func TestOverwritesNothing(t *testing.T) {
	f := newFixture(t)
	f.Write("/ai/a", "gpu1", "theirs")
	f.Write("/ai/b", "gpu1", "new")
	f.Must(os.Mkdir(f.dir, 0o700))
	f.Must(os.Chmod(f.dir, 0o751))
	f.Must(os.WriteFile(f.dir+"/a", []byte("mine"), 0o600))
	for _, name := range []string{"/ai", "/ai/a", "/ai/none"} {
		if _, err := export.Prepare(t.Context(), f.options(name)); !report.IsBadInput(err) {
			t.Errorf("%s: got %v, want bad input", name, err)
		}
	}
	f.wantFailures(f.export("/ai/b"))
	f.wantNames("a", "b")
	f.wantText("a", "mine")
	f.wantText("b", "new")
	if mode := f.lstat("").Mode & 0o7777; mode != 0o751 {
		t.Errorf("the folder's mode has become %o", mode)
	}
}

func TestDamagedNamesLeadNowhere(t *testing.T) {
	f := newFixture(t)
	outside := t.TempDir()
	f.add("/ai/d/1", namespace.NewFile{Type: namespace.Symlink, Target: outside})
	f.Write("/ai/d/2/inside", "gpu1", "text")
	f.Write("/ai/d/3", "gpu1", "text")
	names := map[string]string{"1": "same", "2": "same", "3": "../escaped", "inside": "inside"}
	f.from = meddler{Source: f.from, listed: func(n *report.Node) { n.Name = []byte(names[string(n.Name)]) }}
	f.wantFailures(f.export("/ai/d"), "/ai/d/../escaped", "not a valid name", "/ai/d/same", "exists")
	leaked, _ := filepath.Glob(outside + "/*")
	if beside, _ := filepath.Glob(filepath.Dir(f.dir) + "/*"); len(leaked) > 0 || len(beside) != 1 {
		t.Errorf("it wrote %q and %q", leaked, beside)
	}
}

func TestManyEntriesAndLongPaths(t *testing.T) {
	f := newFixture(t)
	const files, depth = 600, 20
	for i := range files {
		f.Create(fmt.Sprint("/ai/", i), namespace.Regular)
	}
	deep := strings.Repeat(strings.Repeat("d", 255)+"/", depth) + "leaf"
	f.Write("/ai/"+deep, "gpu1", "text")
	r := f.export("/ai")
	f.wantFailures(r)
	root, err := os.OpenRoot(f.dir)
	f.Must(err)
	defer root.Close()
	entries, _ := os.ReadDir(f.dir)
	if text, err := root.ReadFile(deep); string(text) != "text" || len(entries) != files+1 || r.Folders != depth+1 {
		t.Errorf("got %d entries, %q (%v) and %+v", len(entries), text, err, r)
	}
}

func TestInterruptedExportShowsIt(t *testing.T) {
	f := newFixture(t)
	f.Write("/ai/a", "gpu1", "text")
	ctx, cancel := context.WithCancel(t.Context())
	f.from = meddler{Source: f.from, afterRead: cancel}
	e, err := export.Prepare(ctx, f.options("/ai"))
	f.Must(err)
	r := e.Run(ctx)
	if signs, _ := filepath.Glob(f.dir + "/.terrace-unfinished-*"); r.Stopped != "interrupted" || len(signs) != 1 || f.lstat("").Mode&0o7777 != 0o700 {
		t.Errorf("got %+v and %q", r, signs)
	}
}

func TestWhatAScanSkippedIsReported(t *testing.T) {
	f := newFixture(t)
	f.Write("/ai/old/d/a", "gpu1", "text")
	root := f.Inode("/ai/old").ID
	f.Must(f.Namespace.Update(root.Share(), func(tx *namespace.Tx) error {
		a := namespace.Adoption{Volume: 9, Root: root, ScanCounts: namespace.ScanCounts{Skipped: 5}}
		tx.AddNote(&a, namespace.Note{Path: "d/mount", Kind: report.NoteSkipped, Text: "another file system"})
		tx.AddNote(&a, namespace.Note{Path: "d2/mount", Kind: report.NoteSkipped})
		tx.AddNote(&a, namespace.Note{Path: "d/a", Kind: report.NoteACL})
		tx.SaveAdoption(a)
		return nil
	}))
	f.wantFailures(f.export("/ai/old/d"), "/ai/old", "3 more entries", "/ai/old/d/mount", "another file system")
	f.wantText("a", "text")
}
