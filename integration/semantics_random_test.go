package integration

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/integration/internal/remote"
	"github.com/terracefs/terrace/internal/testenv"
)

// walk is a file that two hosts take turns to change with random calls, and what it must hold.
type walk struct {
	*rand.Rand
	t            *testing.T
	owner, other host
	name         string
	file         remote.File // the owner's
	appends      bool
	cut          bool // in the last turn
	known        int  // the size that the owner has last seen
	want         []byte
	closed       func() // runs between two turns, while nobody has the file open
	calls        []string
}

// step is a call by the file's owner, or by the host that looks on.
type step struct {
	name string
	odds int
	do   func(*walk) error
}

var steps = []step{
	{"write", 10, (*walk).write},
	{"read", 2, (*walk).read},
	{"fstat", 1, (*walk).fstat},
	{"ftruncate", 2, (*walk).truncate},
	{"mmap", 1, (*walk).swap},
	{"fallocate", 1, (*walk).allocate},
	{"punch", 1, (*walk).punch},
	{"fdatasync", 5, func(w *walk) error { return w.file.Do(unix.SYS_FDATASYNC) }},
	{"fsync", 1, func(w *walk) error { return w.file.Do(unix.SYS_FSYNC) }},
	{"futimens", 1, (*walk).setTimes},
	{"setxattr", 1, func(w *walk) error {
		return optional(w.file.Do(unix.SYS_FSETXATTR, remote.Text("user.a"), remote.Text("b"), remote.N(1), remote.N(0)))
	}},
	{"link", 1, func(w *walk) error { return errors.Join(w.owner.link(w.name, "link"), w.owner.unlink("link")) }},
	{"chmod", 1, func(w *walk) error { return w.either().chmod(w.name, 0o600|w.Uint32N(0o100)) }},
	{"stat", 2, func(w *walk) error { return errorOf(w.either().Stat(w.name)) }},
	{"list", 1, func(w *walk) error { w.either().list(w.t, nil); return nil }},
	{"peek", 2, func(w *walk) error { return errorOf(w.either().get(w.name, 0)) }}, // which fills its cache
}

// optional forgives a call that needs NFSv4.2.
func optional(err error) error {
	if errors.Is(err, unix.EOPNOTSUPP) {
		return nil
	}
	return err
}

// randomCalls has the hosts hand files over in each way that NFS knows.
func (p pair) randomCalls(t *testing.T) {
	p.walks(t, rounds(2), (*walk).turnsByClose)
	p.walks(t, rounds(2), (*walk).turnsByLock)
}

func (p pair) walks(t *testing.T, files int, turns func(*walk)) {
	random := rand.New(rand.NewPCG(testenv.Seed(t), 0))
	for i := 0; i < files && !t.Failed(); i++ {
		(&walk{Rand: random, t: t, owner: p.a, other: p.b, name: fmt.Sprint(i), closed: func() {}}).run(turns)
	}
}

func (w *walk) run(turns func(*walk)) {
	defer func() {
		if w.t.Failed() {
			w.t.Logf("the last calls:\n%s", strings.Join(w.calls[max(len(w.calls)-60, 0):], "\n"))
		}
	}()
	turns(w)
	pair{w.owner, w.other}.hold(w.t, w.name, w.want)
	succeeds(w.t, w.owner.unlink(w.name))
}

const turnsPerFile = 12

func (w *walk) turnsByClose() {
	for i := 0; i < turnsPerFile && !w.t.Failed(); i++ {
		flags := w.flags()
		if w.IntN(8) == 0 {
			flags, w.want = flags|unix.O_TRUNC, nil
		}
		w.note("opens with flags %#o", flags)
		w.file, w.known = w.owner.open(w.t, w.name, flags), math.MaxInt
		w.turn(flags)
		succeeds(w.t, w.file.Close())
		w.closed()
		if w.IntN(3) > 0 {
			w.owner, w.other = w.other, w.owner
		}
	}
}

func (w *walk) turnsByLock() {
	flags := [2]int{w.flags(), w.flags()}
	files := [2]remote.File{w.owner.open(w.t, w.name, flags[0]), w.other.open(w.t, w.name, flags[1])}
	var known [2]int
	for i := 0; i < turnsPerFile && !w.t.Failed(); i++ {
		w.note("locks, with flags %#o", flags[i%2])
		w.file, w.known = files[i%2], known[i%2]
		succeeds(w.t, flock(w.file, unix.LOCK_EX))
		if w.cut { // with any server, Linux would keep its larger size if it wrote first
			succeeds(w.t, w.fstat())
		}
		w.turn(flags[i%2])
		known[i%2] = w.known
		succeeds(w.t, flock(w.file, unix.LOCK_UN))
		w.owner, w.other = w.other, w.owner
	}
	succeeds(w.t, errors.Join(files[0].Close(), files[1].Close()))
}

func (w *walk) flags() int {
	return unix.O_RDWR | unix.O_CREAT | []int{0, unix.O_APPEND, unix.O_APPEND, unix.O_APPEND | unix.O_DSYNC, unix.O_DSYNC, unix.O_DIRECT}[w.IntN(6)]
}

func (w *walk) turn(flags int) {
	w.appends, w.cut = flags&unix.O_APPEND != 0, false
	for left := w.IntN(16); left > 0 && !w.t.Failed(); left-- {
		s := w.choose()
		w.note("%s", s.name)
		succeeds(w.t, s.do(w))
	}
}

func (w *walk) choose() step {
	for {
		if s := steps[w.IntN(len(steps))]; w.IntN(steps[0].odds) < s.odds {
			return s
		}
	}
}

func (w *walk) note(format string, args ...any) {
	w.calls = append(w.calls, fmt.Sprintf("%s, at %d bytes: ", w.owner.mount.Guest.Name, len(w.want))+fmt.Sprintf(format, args...))
}

func (w *walk) either() host {
	h := []host{w.owner, w.other}[w.IntN(2)]
	w.note("  on %s", h.mount.Guest.Name)
	return h
}

// span picks a range that starts in the file, or a little beyond it.
func (w *walk) span() (at, length int) {
	at, length = w.IntN(len(w.want)+100), 1+w.IntN([]int{10, 6000}[w.IntN(2)])
	w.note("  %d bytes at %d", length, at)
	return at, length
}

func (w *walk) grow(size int) { w.want = append(w.want, make([]byte, max(size-len(w.want), 0))...) }

func (w *walk) write() error {
	at, length := w.span()
	if w.appends {
		at = len(w.want)
	} else if at+length > w.known && w.known < len(w.want) { // with any server, Linux would take the rest of the page for zeros
		succeeds(w.t, w.fstat())
	}
	data := noise(byte(w.Uint32()), length)
	w.grow(at + length)
	copy(w.want[at:], data)
	return w.file.Write(at, data)
}

func (w *walk) read() error {
	got, err := w.file.Read(0, len(w.want)+100)
	sameBytes(w.t, "the file", got, w.want)
	return err
}

func (w *walk) fstat() error {
	stat, err := w.file.Stat()
	w.known = len(w.want)
	equal(w.t, "the size", stat.Size, uint64(len(w.want)))
	return err
}

func (w *walk) truncate() error {
	size := []int{0, len(w.want), w.IntN(len(w.want) + 1), len(w.want) + w.IntN(5000)}[w.IntN(4)]
	w.note("  to %d", size)
	succeeds(w.t, w.fstat()) // Linux skips a truncation to the size that it last knew
	w.cut = w.cut || size < len(w.want)
	w.grow(size)
	w.want, w.known = w.want[:size], size
	return w.file.Do(unix.SYS_FTRUNCATE, remote.N(size))
}

func (w *walk) swap() error {
	at, length := w.span()
	if length = min(length, len(w.want)-at); length <= 0 || w.appends {
		return nil
	}
	data := noise(byte(w.Uint32()), length)
	old, err := w.file.Swap(at, data)
	sameBytes(w.t, "the mapping", old, w.want[at:at+length])
	copy(w.want[at:], data)
	return err
}

func (w *walk) allocate() error {
	at, length := w.span()
	err := fallocate(w.file, 0, at, length)
	if err == nil {
		w.grow(at + length)
	}
	return optional(err)
}

func (w *walk) punch() error {
	at, length := w.span()
	err := fallocate(w.file, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, at, length)
	if err == nil {
		clear(w.want[min(at, len(w.want)):min(at+length, len(w.want))])
	}
	return optional(err)
}

func (w *walk) setTimes() error {
	at := unix.NsecToTimespec(w.Int64N(1e18))
	return w.file.Do(unix.SYS_UTIMENSAT, remote.N(0), remote.Struct([2]unix.Timespec{at, at}), remote.N(0))
}
