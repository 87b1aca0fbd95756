package integration

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/integration/internal/remote"
)

const team = 500

var (
	alice = remote.User{UID: 1001, GID: 1001, Groups: []uint32{7, 8, team}}
	bob   = remote.User{UID: 1002, GID: 1002}
)

var nameChecks = []check{
	{"groups", pair.groups},
	{"sticky folder", pair.stickyFolder},
	{"setgid folder", pair.setgidFolder},
	{"exclusive create", pair.exclusiveCreate},
	{"special files", pair.specialFiles},
	{"renames and links", pair.renamesAndLinks},
	{"any bytes in names", pair.anyBytes},
	{"a changing folder", pair.changingFolder},
	{"xattrs", pair.xattrs},
}

func (h host) wantMode(t *testing.T, name string, mode uint16) {
	t.Helper()
	if got := h.stat(t, name).Mode &^ unix.S_IFMT; got != mode {
		t.Errorf("%s sees mode %o on %s, want %o", h.mount.Guest.Name, got, name, mode)
	}
}

func (p pair) groups(t *testing.T) {
	p.a.put(t, "f", []byte("root's"))
	succeeds(t, p.a.chown("f", 0, team))
	succeeds(t, p.a.chmod("f", 0o660))
	for _, h := range []host{p.a, p.b} {
		failsWith(t, unix.EACCES, h.as(bob).tryOpen("f", unix.O_RDONLY))
		h.as(alice).put(t, "f", []byte("alice's"))
		failsWith(t, unix.EACCES, h.as(bob).tryOpen("f", unix.O_WRONLY))
		failsWith(t, unix.EACCES, h.as(bob).truncate("f", 0))
		failsWith(t, unix.EPERM, h.as(alice).chmod("f", 0o666))
	}
	p.a.as(alice).holds(t, "f", []byte("alice's"))

	// A file that is created read-only can be written by the descriptor that created it.
	f := must(p.a.as(alice).Open("own", unix.O_WRONLY|unix.O_CREAT, 0o444))(t)
	succeeds(t, f.Write(0, []byte("once")))
	succeeds(t, f.Close())
	failsWith(t, unix.EACCES, p.a.as(alice).tryOpen("own", unix.O_WRONLY))
	p.b.as(bob).holds(t, "own", []byte("once"))
	succeeds(t, p.b.as(alice).chown("own", alice.UID, team))
	failsWith(t, unix.EPERM, p.b.as(alice).chown("own", alice.UID, bob.GID))
	failsWith(t, unix.EPERM, p.b.as(alice).chown("own", bob.UID, team))
}

func (p pair) stickyFolder(t *testing.T) {
	succeeds(t, p.a.chmod(".", 0o1777))
	p.a.as(alice).put(t, "f", nil)
	p.b.as(bob).put(t, "g", nil)
	failsWith(t, unix.EPERM, p.b.as(bob).unlink("f"))
	failsWith(t, unix.EPERM, p.b.as(bob).rename("f", "h"))
	failsWith(t, unix.EPERM, p.b.as(bob).rename("g", "f"))
	succeeds(t, p.b.as(alice).unlink("f"))
}

func (p pair) setgidFolder(t *testing.T) {
	succeeds(t, p.a.chown(".", 0, team))
	succeeds(t, p.a.chmod(".", 0o2777))
	p.a.as(bob).put(t, "f", nil)
	succeeds(t, p.a.as(bob).mkdir("d", 0o755))
	equal(t, "the file's group", p.b.stat(t, "f").Gid, team)
	equal(t, "the folder's group", p.b.stat(t, "d").Gid, team)
	p.b.wantMode(t, "f", 0o644)
	p.b.wantMode(t, "d", 0o2755)
}

func (p pair) exclusiveCreate(t *testing.T) {
	for i := range 10 {
		name := fmt.Sprint(i)
		var errs [2]error
		var race sync.WaitGroup
		for i, h := range []host{p.a, p.b} {
			race.Go(func() { errs[i] = h.as(alice).tryOpen(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL) })
		}
		race.Wait()
		winner := slices.Index(errs[:], nil)
		if winner < 0 {
			t.Fatalf("neither host created the file: %v", errs)
		}
		failsWith(t, unix.EEXIST, errs[1-winner])
		p.b.wantMode(t, name, 0o644)
	}
	// Some servers keep the verifier in the times.
	if f, dir := p.b.stat(t, "0"), p.b.stat(t, "."); max(dir.Mtime.Sec-f.Mtime.Sec, f.Atime.Sec-dir.Mtime.Sec) > 600 {
		t.Errorf("a new file has mtime %v and atime %v, and its folder %v", f.Mtime, f.Atime, dir.Mtime)
	}
}

func (p pair) specialFiles(t *testing.T) {
	for name, kind := range map[string]uint32{"fifo": unix.S_IFIFO, "socket": unix.S_IFSOCK, "char": unix.S_IFCHR, "block": unix.S_IFBLK} {
		var major, minor uint32
		if kind == unix.S_IFCHR || kind == unix.S_IFBLK {
			major, minor = 240, 70000
		}
		succeeds(t, p.a.Do(unix.SYS_MKNOD, p.a.Path(name), remote.N(kind|0o640), remote.N(int64(unix.Mkdev(major, minor)))))
		got := p.b.stat(t, name)
		equal(t, name, [3]uint32{uint32(got.Mode), got.Rdev_major, got.Rdev_minor}, [3]uint32{kind | 0o640, major, minor})
	}
	succeeds(t, p.b.tryOpen("fifo", unix.O_RDWR))

	target := strings.Repeat("\xff../", 1000)
	succeeds(t, p.a.Do(unix.SYS_SYMLINK, remote.Text(target), p.a.Path("long")))
	got := must(p.b.Call(unix.SYS_READLINK, p.b.Path("long"), remote.Arg{Out: 4096}, remote.N(4096)))(t)
	sameBytes(t, "the link", got.Out[:got.N], []byte(target))
	equal(t, "the link's size", p.b.stat(t, "long").Size, uint64(len(target)))

	succeeds(t, p.a.Do(unix.SYS_SYMLINK, remote.Text("real"), p.a.Path("dangling")))
	p.b.put(t, "dangling", []byte("through"))
	p.a.holds(t, "real", []byte("through"))
}

func (p pair) renamesAndLinks(t *testing.T) {
	p.a.put(t, "f", []byte("old"))
	succeeds(t, p.a.link("f", "g"))
	f, g := p.b.stat(t, "f"), p.b.stat(t, "g")
	equal(t, "the second name's inode", g.Ino, f.Ino)
	equal(t, "the link count", g.Nlink, 2)
	p.b.holds(t, "f", []byte("old"))
	p.a.put(t, "new", []byte("newer"))
	succeeds(t, p.a.rename("new", "f"))
	p.b.stat(t, ".") // which makes the client check its cached names
	p.hold(t, "f", []byte("newer"))
	p.hold(t, "g", []byte("old"))
	equal(t, "the link count", p.b.stat(t, "g").Nlink, 1)

	for _, dir := range []string{"d", "d/sub", "e"} {
		succeeds(t, p.a.mkdir(dir, 0o755))
	}
	equal(t, "the folder's link count", p.b.stat(t, "d").Nlink, 3)
	failsWith(t, unix.ENOTEMPTY, p.b.Do(unix.SYS_RMDIR, p.b.Path("d")))
	failsWith(t, unix.ENOTEMPTY, p.b.rename("e", "d"))
	succeeds(t, p.b.rename("d", "e"))
	equal(t, "the parent's link count", p.a.stat(t, ".").Nlink, 3)
}

func (p pair) anyBytes(t *testing.T) {
	var every []byte
	for b := 1; b < 256; b++ {
		if b != '/' {
			every = append(every, byte(b))
		}
	}
	names := []string{string(every), strings.Repeat("n", 255), "\n", " ", "...", "\xc3\x28", "\u00e9", "e\u0301", "Case", "case", `a\b`}
	for _, name := range names {
		p.a.put(t, name, []byte(name))
	}
	if slices.Sort(names); !slices.Equal(p.b.list(t, nil), names) {
		t.Errorf("the folder lists %q", p.b.list(t, nil))
	}
	for _, name := range names {
		p.b.holds(t, name, []byte(name))
	}
	failsWith(t, unix.ENAMETOOLONG, p.a.tryOpen(strings.Repeat("n", 256), unix.O_CREAT))
}

// A name that stays is listed exactly once, whatever happens to the others. Long names make for many READDIRs.
func (p pair) changingFolder(t *testing.T) {
	const files, workers = 450, 8
	name := func(kind string, i int) string { return fmt.Sprintf("%0200d-%s", i, kind) }
	kinds := []string{"stays", "stays", "goes"}
	p.a.put(t, "seed", nil)
	var filling sync.WaitGroup
	for w := range workers {
		filling.Go(func() {
			for i := w; i < files; i += workers {
				if err := p.a.link("seed", name(kinds[i%3], i)); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	filling.Wait()
	var names []string
	changes := 0
	calls := p.b.count(t, "READDIR", func() {
		names = p.b.list(t, func() {
			changes++
			i := changes*37%(files/3)*3 + 2
			succeeds(t, p.a.rename(name("goes", i), name("came", files-i)))
		})
	})
	if calls < 3 {
		t.Errorf("the listing took only %d calls", calls)
	}
	equal(t, "the number of different names", len(slices.Compact(slices.Clone(names))), len(names))
	equal(t, "the number of names that stayed", strings.Count(strings.Join(names, " "), "stays"), files/3*2)
	equal(t, "the number of names afterwards", len(p.b.list(t, nil)), files+1)
}

func (h host) setXattr(name, key string, value []byte, flags int) error {
	return h.Do(unix.SYS_SETXATTR, h.Path(name), remote.Text(key), remote.Arg{In: value}, remote.N(len(value)), remote.N(flags))
}

func (h host) xattr(name, key string) ([]byte, error) {
	got, err := h.Call(unix.SYS_GETXATTR, h.Path(name), remote.Text(key), remote.Arg{Out: 4096}, remote.N(4096))
	return got.Out[:got.N], err
}

func (p pair) xattrs(t *testing.T) {
	p.a.put(t, "f", []byte("tagged"))
	for _, name := range []string{"f", "."} {
		succeeds(t, p.a.setXattr(name, "user.a", noise(1, 2000), unix.XATTR_CREATE))
		succeeds(t, p.a.setXattr(name, "user.empty", nil, 0))
		failsWith(t, unix.EEXIST, p.b.setXattr(name, "user.a", nil, unix.XATTR_CREATE))
		failsWith(t, unix.ENODATA, p.b.setXattr(name, "user.b", nil, unix.XATTR_REPLACE))
		sameBytes(t, "the value", must(p.b.xattr(name, "user.a"))(t), noise(1, 2000))
		sameBytes(t, "the empty value", must(p.b.xattr(name, "user.empty"))(t), nil)

		succeeds(t, p.a.setXattr(name, "user.a", []byte("changed"), unix.XATTR_REPLACE))
		succeeds(t, p.a.Do(unix.SYS_REMOVEXATTR, p.a.Path(name), remote.Text("user.empty")))
		p.b.stat(t, name)
		sameBytes(t, "the new value", must(p.b.xattr(name, "user.a"))(t), []byte("changed"))
		failsWith(t, unix.ENODATA, errorOf(p.b.xattr(name, "user.empty")))
		list := must(p.b.Call(unix.SYS_LISTXATTR, p.b.Path(name), remote.Arg{Out: 4096}, remote.N(4096)))(t)
		sameBytes(t, "the list", list.Out[:list.N], []byte("user.a\x00"))
	}
	failsWith(t, unix.EACCES, p.b.as(bob).setXattr("f", "user.a", nil, 0))
}
