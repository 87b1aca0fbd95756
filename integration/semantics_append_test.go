package integration

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/integration/internal/remote"
)

// appendChecks show that a writer never takes its file for shorter than it is.
var appendChecks = []check{
	{"O_APPEND", pair.appends},
	{"appends during recalls", pair.appendsDuringRecalls},
	{"appends during listings", pair.appendsDuringListings},
	{"appends between calls", pair.appendsBetweenCalls},
	{"appends during calls", pair.appendsDuringCalls},
}

// rounds is how often a race is tried: twenty times as often in a long run.
func rounds(usual int) int {
	if os.Getenv("TERRACE_LONG") == "1" {
		return 20 * usual
	}
	return usual
}

// NFS has no atomic append, so hosts take turns: by closing the file, or with a lock.
func (p pair) appends(t *testing.T) {
	var want []byte
	for i := range 6 {
		line := fmt.Appendf(nil, "turn %d\n", i)
		f := []host{p.a, p.b}[i%2].open(t, "turns", unix.O_WRONLY|unix.O_CREAT|unix.O_APPEND)
		succeeds(t, f.Write(0, line))
		succeeds(t, f.Close())
		want = append(want, line...)
	}
	p.hold(t, "turns", want)

	p.appendLocked(t, "locked", 15)
}

// appendsDuringRecalls has the second host's open recall the first one's delegation as that writes under its lock.
func (p pair) appendsDuringRecalls(t *testing.T) {
	for i := 0; i < rounds(100) && !t.Failed(); i++ {
		p.appendLocked(t, fmt.Sprint("locked-", i), 3)
	}
}

// A listing's reply can overtake that of the GETATTR which tells an appender where the other host stopped.
func (p pair) appendsDuringListings(t *testing.T) {
	dir := p.a.open(t, ".", unix.O_DIRECTORY)
	repeatDuring(t, func() error {
		changed := errors.Join(p.a.mkdir("new", 0o755), p.a.Do(unix.SYS_RMDIR, p.a.Path("new")))
		return errors.Join(changed, errorOf(seek(dir, 0, unix.SEEK_SET)), errorOf(dir.Names()))
	}, func() {
		for i := 0; i < rounds(2) && !t.Failed(); i++ {
			p.appendLocked(t, fmt.Sprint("locked-", i), 25)
		}
	})
	succeeds(t, dir.Close())
}

func writeLocked(f remote.File, line string) error {
	return errors.Join(flock(f, unix.LOCK_EX), f.Write(0, []byte(line)), flock(f, unix.LOCK_UN))
}

func (p pair) appendLocked(t *testing.T, name string, lines int) {
	var writers sync.WaitGroup
	for _, h := range []host{p.a, p.b} {
		f := h.open(t, name, unix.O_WRONLY|unix.O_CREAT|unix.O_APPEND)
		writers.Go(func() {
			for range lines {
				if err := writeLocked(f, h.mount.Guest.Name+"\n"); err != nil {
					t.Errorf("lock, write, unlock: %v", err)
					return
				}
			}
			if err := f.Close(); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	got := string(must(p.a.get(name, 0))(t))
	if len(got) != 2*lines*len("gpu1\n") || strings.Count(got, "gpu1\n") != lines || strings.Count(got, "gpu2\n") != lines {
		t.Errorf("the file holds %q", got)
	}
}

// journal is a file that one host appends numbered lines to. Each is flushed with no LAYOUTCOMMIT.
type journal struct {
	remote.File
	name string
	want []byte
}

// journal opens the file on the other host first, so that its writer gets no delegation.
func (p pair) journal(t *testing.T, name string) *journal {
	t.Helper()
	other := p.b.open(t, name, unix.O_RDONLY|unix.O_CREAT|unix.O_DIRECT)
	j := &journal{File: p.a.open(t, name, unix.O_WRONLY|unix.O_APPEND|unix.O_DSYNC), name: name}
	succeeds(t, other.Close())
	return j
}

func (j *journal) add(t *testing.T) {
	t.Helper()
	line := fmt.Appendf(nil, "at %d\n", len(j.want))
	succeeds(t, j.Write(0, line))
	j.want = append(j.want, line...)
}

// Each of these calls brings the file's attributes back to its writer.
func (p pair) appendsBetweenCalls(t *testing.T) {
	for name, call := range map[string]func(name string) error{
		"chmod": func(name string) error { return p.a.chmod(name, 0o600) },
		"link":  func(name string) error { return p.a.link(name, name+"2") },
		"open":  func(name string) error { return p.a.tryOpen(name, unix.O_RDONLY) },
		"list":  func(string) error { p.a.list(t, nil); return nil },
	} {
		j := p.journal(t, name)
		j.add(t)
		succeeds(t, call(name))
		j.add(t)
		succeeds(t, j.Close())
		p.b.holds(t, name, j.want)
	}
}

// A write by layout can overtake the reply to another thread's call, which then tells of an older size.
func (p pair) appendsDuringCalls(t *testing.T) {
	for name, call := range map[string]func(*journal) error{
		"fsync": func(j *journal) error { return j.Do(unix.SYS_FSYNC) },
		"stat":  func(j *journal) error { return errorOf(p.a.Stat(j.name)) },
		"open":  func(j *journal) error { return p.a.tryOpen(j.name, unix.O_RDONLY) },
	} {
		j := p.journal(t, name)
		repeatDuring(t, func() error { return call(j) }, func() {
			for range rounds(100) {
				j.add(t)
			}
		})
		succeeds(t, j.Close())
		p.b.holds(t, name, j.want)
	}
}

// repeatDuring makes a call over and over while some work is done.
func repeatDuring(t *testing.T, call func() error, work func()) {
	var caller sync.WaitGroup
	var done atomic.Bool
	defer caller.Wait()
	defer done.Store(true)
	caller.Go(func() {
		for !done.Load() {
			if err := call(); err != nil {
				t.Error(err)
				return
			}
		}
	})
	work()
}
