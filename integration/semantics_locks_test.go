package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/integration/internal/remote"
	"github.com/terracefs/terrace/internal/testenv"
)

var lockChecks = []check{
	{"byte-range locks", pair.rangeLocks},
	{"flock", pair.flocks},
	{"a blocked waiter", pair.blockedWaiter},
	{"read delegation", pair.readDelegation},
	{"write delegation", pair.writeDelegation},
}

func flock(f remote.File, how int) error { return f.Do(unix.SYS_FLOCK, remote.N(how)) }

func lock(f remote.File, kind int16, start, length int64) error {
	return errorOf(f.Lock(unix.F_SETLK, kind, start, length))
}

// The first locks are taken under a delegation, so the server learns of them only when it recalls that.
func (p pair) rangeLocks(t *testing.T) {
	a := p.a.open(t, "f", unix.O_RDWR|unix.O_CREAT)
	succeeds(t, lock(a, unix.F_WRLCK, 0, 100))
	succeeds(t, lock(a, unix.F_RDLCK, 1<<40, 0))
	b := p.b.open(t, "f", unix.O_RDWR)
	failsWith(t, unix.EAGAIN, lock(b, unix.F_RDLCK, 99, 1))
	failsWith(t, unix.EAGAIN, lock(b, unix.F_WRLCK, 1<<50, 1))
	succeeds(t, lock(b, unix.F_WRLCK, 100, 100))
	succeeds(t, lock(b, unix.F_RDLCK, 1<<50, 1))

	succeeds(t, lock(a, unix.F_UNLCK, 40, 20))
	succeeds(t, lock(b, unix.F_WRLCK, 40, 20))
	other := must(b.Lock(unix.F_GETLK, unix.F_RDLCK, 50, 20))(t)
	equal(t, "the lock in the way", [3]int64{int64(other.Type), other.Start, other.Len}, [3]int64{unix.F_WRLCK, 60, 40})

	succeeds(t, a.Close())
	succeeds(t, lock(b, unix.F_WRLCK, 0, 0))
	succeeds(t, b.Close())
}

func (p pair) flocks(t *testing.T) {
	a, b := p.a.open(t, "f", unix.O_RDWR|unix.O_CREAT), p.b.open(t, "f", unix.O_RDWR)
	succeeds(t, flock(a, unix.LOCK_SH))
	succeeds(t, flock(b, unix.LOCK_SH))
	failsWith(t, unix.EAGAIN, flock(a, unix.LOCK_EX|unix.LOCK_NB))
	succeeds(t, b.Close())
	succeeds(t, flock(a, unix.LOCK_EX))
	b = p.b.open(t, "f", unix.O_RDWR)
	failsWith(t, unix.EAGAIN, flock(b, unix.LOCK_SH|unix.LOCK_NB))
	succeeds(t, a.Close())
	succeeds(t, flock(b, unix.LOCK_EX))
	succeeds(t, b.Close())
}

// awaitLock starts to wait for a write lock on a whole file, and returns once that has been denied.
func (h host) awaitLock(t *testing.T, f remote.File) <-chan error {
	t.Helper()
	before, got := h.counters(t).Ops["LOCK"], make(chan error, 1)
	go func() { got <- errorOf(f.Lock(unix.F_SETLKW, unix.F_WRLCK, 0, 0)) }()
	testenv.Eventually(t, "the lock to be asked for", func() bool { return h.counters(t).Ops["LOCK"] > before })
	if len(got) > 0 {
		t.Fatalf("the waiter did not wait: %v", <-got)
	}
	return got
}

// A lock also makes the waiter see what was written under it.
func (p pair) blockedWaiter(t *testing.T) {
	p.a.put(t, "f", []byte("stale"))
	a, b := p.a.open(t, "f", unix.O_RDWR), p.b.open(t, "f", unix.O_RDWR)
	sameBytes(t, "the file", must(b.Read(0, 100))(t), []byte("stale"))
	succeeds(t, lock(a, unix.F_WRLCK, 0, 0))
	got := p.b.awaitLock(t, b)
	succeeds(t, a.Write(0, []byte("fresh, and longer")))
	succeeds(t, lock(a, unix.F_UNLCK, 0, 0))
	succeeds(t, <-got)
	sameBytes(t, "the file", must(b.Read(0, 100))(t), []byte("fresh, and longer"))
	succeeds(t, a.Close())
	succeeds(t, b.Close())
}

// trace turns a tracepoint on for the test, and returns a function that counts its lines with some words.
func (h host) trace(t *testing.T, event string) func(words ...string) int {
	t.Helper()
	tracing := host{Process: h.In("/sys/kernel/tracing")}
	enable := func(value string) {
		f := tracing.open(t, "events/"+event+"/enable", unix.O_WRONLY)
		succeeds(t, f.Write(0, []byte(value)))
		succeeds(t, f.Close())
	}
	succeeds(t, tracing.tryOpen("trace", unix.O_WRONLY|unix.O_TRUNC))
	enable("1")
	t.Cleanup(func() { enable("0") })
	return func(words ...string) (n int) {
		for line := range strings.Lines(tracing.text(t, "trace")) {
			if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) }) {
				n++
			}
		}
		return n
	}
}

// fileID is how tracepoints name a file.
func (h host) fileID(t *testing.T, name string) string {
	t.Helper()
	s := h.stat(t, name)
	return fmt.Sprintf("fileid=%02x:%02x:%d ", s.Dev_major, s.Dev_minor, s.Ino)
}

// locksAreLocal reports whether a client takes a lock without asking, as it does only under a delegation.
func (h host) locksAreLocal(t *testing.T, f remote.File, kind int16) bool {
	t.Helper()
	return h.count(t, "LOCK", func() {
		succeeds(t, lock(f, kind, 0, 1))
		succeeds(t, lock(f, unix.F_UNLCK, 0, 1))
	}) == 0
}

func (p pair) readDelegation(t *testing.T) {
	p.a.put(t, "f", []byte("first"))
	var held remote.File
	testenv.Eventually(t, "a delegation, once the writer has let go", func() bool {
		held = p.b.open(t, "f", unix.O_RDONLY)
		if p.b.locksAreLocal(t, held, unix.F_RDLCK) {
			return true
		}
		succeeds(t, held.Close())
		return false
	})
	p.b.holds(t, "f", []byte("first"))
	id, recalls := p.b.fileID(t, "f"), p.b.trace(t, "nfs4/nfs4_cb_recall")
	p.a.put(t, "f", []byte("second"))
	if recalls(id, "error=0") == 0 {
		t.Error("the delegation was not recalled")
	}
	equal(t, "whether locks are still local", p.b.locksAreLocal(t, held, unix.F_RDLCK), false)
	succeeds(t, held.Close())
	p.b.holds(t, "f", []byte("second"))
}

func (p pair) writeDelegation(t *testing.T) {
	succeeds(t, p.a.tryOpen("f", unix.O_RDONLY|unix.O_CREAT)) // a new file's delegation lasts under a second
	f := p.a.open(t, "f", unix.O_RDWR|unix.O_CREAT)
	equal(t, "whether locks are local", p.a.locksAreLocal(t, f, unix.F_WRLCK), true)
	id, recalls := p.a.fileID(t, "f"), p.a.trace(t, "nfs4/nfs4_cb_recall")
	succeeds(t, f.Write(0, []byte("only in the cache")))
	for range 2 {
		equal(t, "the size that the other host sees", p.b.stat(t, "f").Size, 17)
	}
	succeeds(t, p.b.tryOpen("f", unix.O_RDONLY))
	if recalls(id, "error=0") == 0 {
		t.Error("the delegation was not recalled")
	}
	equal(t, "whether locks are still local", p.a.locksAreLocal(t, f, unix.F_WRLCK), false)
	succeeds(t, f.Close())
	p.b.holds(t, "f", []byte("only in the cache"))
}
