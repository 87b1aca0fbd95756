package integration

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/integration/internal/remote"
	"github.com/terracefs/terrace/internal/testenv"
)

// dataChecks hold on every kind of volume, and with NFSv4.1.
var dataChecks = []check{
	{"close to open", pair.closeToOpen},
	{"a write clears setuid", pair.setuidCleared},
	{"open but unlinked", pair.openButUnlinked},
	{"times", pair.times},
	{"truncate", pair.truncation},
	{"sparse", pair.sparse},
	{"mmap", pair.mmap},
	{"O_DIRECT", pair.direct},
	{"separate ranges", pair.ranges},
	{"random calls", pair.randomCalls},
}

// rangeChecks need NFSv4.2.
var rangeChecks = []check{
	{"ALLOCATE", pair.allocate},
	{"DEALLOCATE and SEEK", pair.deallocate},
	{"copy_file_range", pair.copyRange},
}

// The size stays the same and the rounds are quick, so only the change attribute can tell.
func (p pair) closeToOpen(t *testing.T) {
	const size = 20000
	p.a.put(t, "f", noise(0, size))
	for round := range byte(12) {
		writer, reader, data := p.a, p.b, noise(round+1, size)
		if round%4 >= 2 {
			writer, reader = reader, writer
		}
		f := writer.open(t, "f", []int{unix.O_WRONLY, unix.O_RDWR | unix.O_DIRECT, unix.O_WRONLY | unix.O_TRUNC}[round%3])
		succeeds(t, f.Write(0, data))
		succeeds(t, f.Close())
		reader.holds(t, "f", data)
		writer.holds(t, "f", data)
	}
}

func (p pair) setuidCleared(t *testing.T) {
	for _, writer := range []host{p.a, p.b} {
		p.a.put(t, "f", []byte("program"))
		succeeds(t, p.a.chmod("f", 0o6777))
		f := writer.as(bob).open(t, "f", unix.O_WRONLY)
		succeeds(t, f.Write(0, []byte("P")))
		succeeds(t, f.Close())
		p.a.wantMode(t, "f", 0o777)
		p.b.wantMode(t, "f", 0o777)
		p.hold(t, "f", []byte("Program"))
	}

	// The writer has its layout before the bit is set.
	f := must(p.a.as(alice).Open("g", unix.O_WRONLY|unix.O_CREAT|unix.O_SYNC, 0o755))(t)
	succeeds(t, f.Write(0, []byte("one")))
	succeeds(t, p.b.chmod("g", 0o4755))
	succeeds(t, f.Write(3, []byte("two")))
	succeeds(t, f.Close())
	p.b.wantMode(t, "g", 0o755)

	// As install(1) does it: the bit comes after the writes, and stays.
	f = must(p.a.as(alice).Open("h", unix.O_WRONLY|unix.O_CREAT, 0o600))(t)
	succeeds(t, f.Write(0, []byte("installed")))
	succeeds(t, f.Do(unix.SYS_FCHMOD, remote.N(0o4755)))
	succeeds(t, f.Close())
	p.b.wantMode(t, "h", 0o4755)
}

func (p pair) openButUnlinked(t *testing.T) {
	for i, remover := range []host{p.a, p.b} {
		name, data := fmt.Sprint(i), noise(1, 100000)
		p.a.put(t, name, data[:50000])
		f := p.a.open(t, name, unix.O_RDWR|unix.O_DIRECT)
		succeeds(t, remover.unlink(name))
		succeeds(t, f.Write(50000, data[50000:]))
		succeeds(t, f.Do(unix.SYS_FSYNC))
		sameBytes(t, "the unlinked file", must(f.Read(0, 2*len(data)))(t), data)
		equal(t, "its size", must(f.Stat())(t).Size, uint64(len(data)))
		succeeds(t, f.Close())
	}
	p.a.put(t, "f", []byte("replaced"))
	f := p.b.open(t, "f", unix.O_RDONLY|unix.O_DIRECT)
	p.a.put(t, "new", []byte("new"))
	succeeds(t, p.a.rename("new", "f"))
	sameBytes(t, "the replaced file", must(f.Read(0, 100))(t), []byte("replaced"))
	succeeds(t, f.Close())
	testenv.Eventually(t, "the client to remove its .nfs name", func() bool { return slices.Equal(p.b.list(t, nil), []string{"f"}) })
}

func nanoseconds(ts unix.StatxTimestamp) int64 { return ts.Sec*1e9 + int64(ts.Nsec) }

func (p pair) times(t *testing.T) {
	const atime, mtime = -1234567890_123456789, 5000000000_987654321
	times := remote.Struct([2]unix.Timespec{unix.NsecToTimespec(atime), unix.NsecToTimespec(mtime)})
	// As tar does it: the times are set before the close.
	f := p.a.open(t, "f", unix.O_WRONLY|unix.O_CREAT)
	succeeds(t, f.Write(0, noise(1, 5000)))
	succeeds(t, f.Do(unix.SYS_UTIMENSAT, remote.N(0), times, remote.N(0)))
	succeeds(t, f.Close())
	set := p.b.stat(t, "f")
	equal(t, "atime", nanoseconds(set.Atime), atime)
	equal(t, "mtime", nanoseconds(set.Mtime), mtime)

	succeeds(t, p.b.tryOpen("f", unix.O_RDWR))
	p.hold(t, "f", noise(1, 5000))
	equal(t, "mtime after an open with no write", p.a.stat(t, "f").Mtime, set.Mtime)
	equal(t, "ctime after an open with no write", p.a.stat(t, "f").Ctime, set.Ctime)

	f = p.b.open(t, "f", unix.O_WRONLY)
	succeeds(t, f.Write(0, []byte("x")))
	succeeds(t, f.Close())
	written := p.a.stat(t, "f")
	if now := nanoseconds(written.Mtime); now == mtime || now <= nanoseconds(set.Ctime) || nanoseconds(written.Ctime) < now {
		t.Errorf("after a write, mtime is %v and ctime %v; ctime was %v", written.Mtime, written.Ctime, set.Ctime)
	}
	// Tar and rsync complain of a file that changes while they read it.
	p.hold(t, "f", append([]byte("x"), noise(1, 5000)[1:]...))
	equal(t, "mtime some time after the close", p.b.stat(t, "f").Mtime, written.Mtime)
}

func (p pair) truncation(t *testing.T) {
	data := noise(1, 300000)
	p.a.put(t, "f", data)
	p.hold(t, "f", data)
	succeeds(t, p.b.truncate("f", 1001))
	p.hold(t, "f", data[:1001])
	succeeds(t, p.a.truncate("f", 9000))
	p.hold(t, "f", slices.Concat(data[:1001], make([]byte, 7999)))

	// Under a writer that keeps its descriptor, by itself and by the other host.
	f := p.a.open(t, "f", unix.O_RDWR|unix.O_SYNC)
	for _, cutter := range []host{p.a, p.b} {
		for _, size := range []int{500, 0} {
			succeeds(t, f.Write(0, data))
			succeeds(t, cutter.truncate("f", size))
			equal(t, "the size", p.a.stat(t, "f").Size, uint64(size))
			succeeds(t, f.Write(8192, []byte("end")))
			// Linux keeps a writer's cache whatever other hosts do, so the writer reads past it.
			want := slices.Concat(data[:size], make([]byte, 8192-size), []byte("end"))
			p.b.holds(t, "f", want)
			p.a.stores(t, "f", want)
		}
	}
	succeeds(t, f.Close())
}

func (p pair) sparse(t *testing.T) {
	const far = 1 << 40 // far more than any volume holds
	f := p.a.open(t, "f", unix.O_WRONLY|unix.O_CREAT)
	succeeds(t, f.Write(far, []byte("far")))
	succeeds(t, f.Close())
	equal(t, "the size", p.b.stat(t, "f").Size, far+3)
	f = p.b.open(t, "f", unix.O_RDONLY)
	sameBytes(t, "the hole", must(f.Read(1<<32-100, 200))(t), make([]byte, 200))
	sameBytes(t, "the end", must(f.Read(far-2, 100))(t), []byte("\x00\x00far"))
	succeeds(t, f.Close())
	succeeds(t, p.a.unlink("f"))
}

func (p pair) mmap(t *testing.T) {
	data := make([]byte, 200001)
	f := p.a.open(t, "f", unix.O_RDWR|unix.O_CREAT)
	succeeds(t, f.Do(unix.SYS_FTRUNCATE, remote.N(len(data))))
	succeeds(t, f.Close())
	for i, h := range []host{p.a, p.b, p.a} {
		at, change := 1000*i+7, noise(byte(i), 150000)
		f := h.open(t, "f", unix.O_RDWR)
		sameBytes(t, "the mapping", must(f.Swap(at, change))(t), data[at:at+len(change)])
		succeeds(t, f.Close())
		copy(data[at:], change)
	}
	p.hold(t, "f", data)
}

// With O_DIRECT, hosts see each other's writes with no close in between.
func (p pair) direct(t *testing.T) {
	const block = 128 << 10
	a := p.a.open(t, "f", unix.O_RDWR|unix.O_CREAT|unix.O_DIRECT)
	b := p.b.open(t, "f", unix.O_RDWR|unix.O_DIRECT)
	data := noise(1, 4*block+13)
	for at := 0; at < len(data); at += block {
		piece := data[at:min(at+block, len(data))]
		succeeds(t, a.Write(at, piece))
		sameBytes(t, "the other host's read", must(b.Read(at, block))(t), piece)
		a, b = b, a
	}
	succeeds(t, a.Close())
	succeeds(t, b.Close())
	p.hold(t, "f", data)
}

// Hosts that write separate ranges learn of each other's when they sync.
func (p pair) ranges(t *testing.T) {
	const half = 8192
	data := noise(1, 2*half)
	a, b := p.a.open(t, "f", unix.O_WRONLY|unix.O_CREAT), p.b.open(t, "f", unix.O_WRONLY)
	must(a.Stat())(t)
	succeeds(t, b.Write(half, data[half:]))
	succeeds(t, b.Do(unix.SYS_FSYNC))
	succeeds(t, a.Write(0, data[:half]))
	succeeds(t, a.Do(unix.SYS_FSYNC))
	equal(t, "the size", must(a.Stat())(t).Size, 2*half)
	succeeds(t, a.Close())
	succeeds(t, b.Close())
	p.hold(t, "f", data)
}

func fallocate(f remote.File, mode, offset, length int) error {
	return f.Do(unix.SYS_FALLOCATE, remote.N(mode), remote.N(offset), remote.N(length))
}

func seek(f remote.File, offset, whence int) (int, error) {
	reply, err := f.Process.Call(unix.SYS_LSEEK, f.FD, remote.N(offset), remote.N(whence))
	return int(reply.N), err
}

func (p pair) allocate(t *testing.T) {
	f := p.a.open(t, "f", unix.O_RDWR|unix.O_CREAT)
	succeeds(t, f.Write(0, []byte("head")))
	succeeds(t, fallocate(f, 0, 0, 100000))
	succeeds(t, fallocate(f, 0, 0, 10))
	equal(t, "the size", must(f.Stat())(t).Size, 100000)
	succeeds(t, f.Write(99996, []byte("tail")))
	succeeds(t, f.Close())
	p.hold(t, "f", slices.Concat([]byte("head"), make([]byte, 99992), []byte("tail")))
}

const holeStart, holeEnd, holeyFile = 64 << 10, 192 << 10, 300000

func (p pair) deallocate(t *testing.T) {
	data := noise(1, holeyFile)
	p.a.put(t, "f", data)
	p.hold(t, "f", data)
	f := p.b.open(t, "f", unix.O_RDWR)
	const punch = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE
	succeeds(t, fallocate(f, punch, holeStart, holeEnd-holeStart))
	succeeds(t, fallocate(f, punch, len(data)-10, mib))
	clear(data[holeStart:holeEnd])
	clear(data[len(data)-10:])

	// A file system need not know its holes, but must not call data a hole.
	equal(t, "the number of SEEKs", p.b.count(t, "SEEK", func() {
		equal(t, "the first data", must(seek(f, 0, unix.SEEK_DATA))(t), 0)
		if hole := must(seek(f, 0, unix.SEEK_HOLE))(t); hole != holeStart && hole != len(data) {
			t.Errorf("the first hole is at %d", hole)
		}
		equal(t, "the last hole", must(seek(f, holeEnd, unix.SEEK_HOLE))(t), len(data))
		failsWith(t, unix.ENXIO, errorOf(seek(f, len(data), unix.SEEK_DATA)))
	}), 4)
	succeeds(t, f.Close())
	p.hold(t, "f", data)
}

func (p pair) copyRange(t *testing.T) {
	data := noise(1, mib+12345)
	p.b.put(t, "from", data)
	p.b.put(t, "to", bytes.Repeat([]byte("x"), 2*mib))
	from, to := p.a.open(t, "from", unix.O_RDONLY), p.a.open(t, "to", unix.O_WRONLY)
	must(seek(from, 5, unix.SEEK_SET))(t)
	must(seek(to, mib, unix.SEEK_SET))(t)
	for copied := int64(1); copied > 0; {
		copied = must(p.a.Call(unix.SYS_COPY_FILE_RANGE, from.FD, remote.N(0), to.FD, remote.N(0), remote.N(1<<30), remote.N(0)))(t).N
	}
	succeeds(t, from.Close())
	succeeds(t, to.Close())
	p.hold(t, "to", slices.Concat(bytes.Repeat([]byte("x"), mib), data[5:]))
}
