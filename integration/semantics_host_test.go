package integration

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"path"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/integration/internal/lab"
	"github.com/terracefs/terrace/integration/internal/remote"
)

// host is a folder on a mount, and a process that makes system calls there.
type host struct {
	remote.Process
	mount lab.Mount
	dir   string
}

// attach starts a process in the mount's guest.
func attach(t *testing.T, c client) host {
	t.Helper()
	g := c.Guest
	g.Start(t, "remoted-"+g.Name, lab.Command(c.lab.BuildForGuests(t, "./integration/internal/remote/remoted"), g.Address)).Await(t, "listening", 1)
	return host{Process: must(remote.Dial(g.Address))(t)}.on(c.Mount)
}

// on returns the process at the top of another mount in its guest.
func (h host) on(m lab.Mount) host { return host{h.In(m.Dir), m, m.Dir} }

func (h host) in(name string) host {
	dir := path.Join(h.dir, name)
	return host{h.In(dir), h.mount, dir}
}

func (h host) as(u remote.User) host { return host{h.As(u), h.mount, h.dir} }

// must(f())(t) is the result of a call that must succeed.
func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		succeeds(t, err)
		return v
	}
}

func succeeds(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func failsWith(t *testing.T, want unix.Errno, err error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func sameBytes(t *testing.T, what string, got, want []byte) {
	t.Helper()
	if bytes.Equal(got, want) {
		return
	}
	i := 0
	for i < len(got) && i < len(want) && got[i] == want[i] {
		i++
	}
	t.Errorf("%s has %d bytes, want %d; at %d it has %q, want %q",
		what, len(got), len(want), i, got[i:min(i+16, len(got))], want[i:min(i+16, len(want))])
}

// noise returns bytes that follow from a seed.
func noise(seed byte, length int) []byte {
	data := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func (h host) open(t *testing.T, name string, flags int) remote.File {
	t.Helper()
	return must(h.Open(name, flags, 0o644))(t)
}

// tryOpen reports whether a file can be opened.
func (h host) tryOpen(name string, flags int) error {
	f, err := h.Open(name, flags, 0o644)
	if err != nil {
		return err
	}
	return f.Close()
}

// put creates or truncates a file, and writes it.
func (h host) put(t *testing.T, name string, data []byte) {
	t.Helper()
	f := h.open(t, name, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC)
	succeeds(t, errors.Join(f.Write(0, data), f.Close()))
}

// get opens a file and reads it to its end.
func (h host) get(name string, flags int) (data []byte, err error) {
	f, err := h.Open(name, flags, 0)
	if err != nil {
		return nil, err
	}
	const piece = 256 << 10
	for {
		more, err := f.Read(len(data), piece)
		if data = append(data, more...); err != nil || len(more) < piece {
			return data, errors.Join(err, f.Close())
		}
	}
}

// holds checks a file's bytes, through whatever the client has cached.
func (h host) holds(t *testing.T, name string, want []byte) {
	t.Helper()
	sameBytes(t, h.mount.Guest.Name+"'s "+name, must(h.get(name, 0))(t), want)
}

// stores checks a file's size and bytes at the servers.
func (h host) stores(t *testing.T, name string, want []byte) {
	t.Helper()
	equal(t, "the size of "+name, h.stat(t, name).Size, uint64(len(want)))
	sameBytes(t, h.mount.Guest.Name+"'s "+name, must(h.get(name, unix.O_DIRECT))(t), want)
}

func (h host) stat(t *testing.T, name string) unix.Statx_t {
	t.Helper()
	return must(h.Stat(name))(t)
}

func (h host) mkdir(name string, mode uint32) error {
	return h.Do(unix.SYS_MKDIR, h.Path(name), remote.N(mode))
}

func (h host) chmod(name string, mode uint32) error {
	return h.Do(unix.SYS_CHMOD, h.Path(name), remote.N(mode))
}

func (h host) chown(name string, uid, gid uint32) error {
	return h.Do(unix.SYS_CHOWN, h.Path(name), remote.N(uid), remote.N(gid))
}

func (h host) truncate(name string, size int) error {
	return h.Do(unix.SYS_TRUNCATE, h.Path(name), remote.N(size))
}

func (h host) unlink(name string) error     { return h.Do(unix.SYS_UNLINK, h.Path(name)) }
func (h host) link(from, to string) error   { return h.Do(unix.SYS_LINK, h.Path(from), h.Path(to)) }
func (h host) rename(from, to string) error { return h.Do(unix.SYS_RENAME, h.Path(from), h.Path(to)) }

// list returns the folder's sorted names, without the two dots. Between reads it calls meanwhile.
func (h host) list(t *testing.T, meanwhile func()) (names []string) {
	t.Helper()
	h.stat(t, ".") // or the client may go by its cache
	dir := h.open(t, ".", unix.O_DIRECTORY)
	for more := must(dir.Names())(t); len(more) > 0; more = must(dir.Names())(t) {
		if names = append(names, more...); meanwhile != nil {
			meanwhile()
		}
	}
	succeeds(t, dir.Close())
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool { return name == "." || name == ".." })
}

// text reads one of the kernel's files, which come in short pieces.
func (h host) text(t *testing.T, name string) string {
	t.Helper()
	f := h.open(t, name, unix.O_RDONLY)
	var text []byte
	for more := must(f.Read(0, 64<<10))(t); len(more) > 0; more = must(f.Read(len(text), 64<<10))(t) {
		text = append(text, more...)
	}
	succeeds(t, f.Close())
	return string(text)
}

// counters is Mount.Stats, but quick, since it starts no process.
func (h host) counters(t *testing.T) lab.MountStats {
	t.Helper()
	return must(lab.ParseMountStats(host{Process: h.In("/proc/self")}.text(t, "mountstats"), h.mount.Dir))(t)
}

// count returns how often the mount made a call during some work.
func (h host) count(t *testing.T, op string, work func()) int64 {
	t.Helper()
	before, ok := h.counters(t).Ops[op]
	if !ok {
		t.Fatalf("the mount does not count %s", op)
	}
	work()
	return h.counters(t).Ops[op] - before
}

// pair is one folder as two hosts see it.
type pair struct{ a, b host }

// check is a subtest that needs only a folder.
type check struct {
	name string
	run  func(pair, *testing.T)
}

// in makes a folder that anyone may use.
func (p pair) in(t *testing.T, name string) pair {
	t.Helper()
	succeeds(t, p.a.mkdir(name, 0o777))
	return pair{p.a.in(name), p.b.in(name)}
}

func (p pair) run(t *testing.T, checks ...[]check) {
	for _, c := range slices.Concat(checks...) {
		t.Run(c.name, func(t *testing.T) { c.run(p.in(t, c.name), t) })
	}
}

// hold checks a file's bytes on both hosts, cached and not.
func (p pair) hold(t *testing.T, name string, want []byte) {
	t.Helper()
	for _, h := range []host{p.b, p.a} {
		h.holds(t, name, want)
		h.stores(t, name, want)
	}
}
