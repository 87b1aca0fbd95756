package tiers

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// minShared is the fewest syncs that one of the whole file system replaces.
	minShared = 4
	// sharePatience bounds the wait for that, which also writes whatever else is dirty there.
	sharePatience = 250 * time.Millisecond
	// shareRest is how many times as long as a slow one took the next is put off.
	shareRest = 4
)

// syncSharer makes many small changes durable with one sync of their file system. While they are
// few, and whenever that sync is slow or fails, each caller syncs its own file.
type syncSharer struct {
	syncAll  func() error // nil if the file system cannot do it
	patience time.Duration

	mu        sync.Mutex // guards the fields below
	alone     int        // callers that are syncing their own file
	next      *syncRound // has yet to begin
	leading   bool       // a goroutine is running rounds
	overdue   bool       // and its sync has outlasted the patience
	restUntil time.Time
	// off is for good. A failure is reported only once, and may have been that of a later round's write.
	off bool
}

type syncRound struct {
	members int
	done    chan struct{}
	once    sync.Once
	synced  bool
}

func (r *syncRound) end(synced bool) {
	r.once.Do(func() {
		r.synced = synced
		close(r.done)
	})
}

// sync returns once the changes made before it are durable. Own does that for the caller alone.
func (s *syncSharer) sync(own func() error) error {
	if r := s.join(); r != nil {
		if <-r.done; r.synced {
			return nil
		}
	}
	s.locked(func() { s.alone++ })
	defer s.locked(func() { s.alone-- })
	return own()
}

// join returns the next round, or nil if there will be none for now.
func (s *syncSharer) join() *syncRound {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.usable() {
		return nil
	}
	if s.next == nil {
		s.next = &syncRound{done: make(chan struct{})}
	}
	if s.next.members++; !s.leading {
		s.leading = true
		go s.lead()
	}
	return s.next
}

func (s *syncSharer) usable() bool {
	return s.syncAll != nil && !s.off && !s.overdue && time.Now().After(s.restUntil)
}

func (s *syncSharer) locked(fn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fn()
}

// lead runs rounds for as long as callers come.
func (s *syncSharer) lead() {
	for {
		runtime.Gosched() // more may be about to join
		var r *syncRound
		var worthIt bool
		s.locked(func() {
			r, s.next = s.next, nil
			s.leading = r != nil
			worthIt = s.leading && s.usable() && r.members+s.alone >= minShared
		})
		if r == nil {
			return
		}
		r.end(worthIt && s.run(r))
	}
}

// run syncs the file system for a round, and reports whether that worked.
func (s *syncSharer) run(r *syncRound) bool {
	start, finished := time.Now(), false
	giveUp := time.AfterFunc(s.patience, func() {
		s.locked(func() {
			if finished {
				return
			}
			s.overdue = true
			if r.end(false); s.next != nil {
				s.next.end(false)
			}
		})
	})
	err := s.syncAll()
	giveUp.Stop()
	s.locked(func() {
		if s.overdue {
			s.restUntil = time.Now().Add(shareRest * time.Since(start))
		}
		finished, s.overdue, s.off = true, false, s.off || err != nil
	})
	return err == nil
}

// wholeSync returns what syncs the file system that a folder is in, or nil if that cannot be
// trusted to be durable and to report every failure.
func wholeSync(dir *os.File) func() error {
	var st unix.Statfs_t
	if err := unix.Fstatfs(int(dir.Fd()), &st); err != nil || !syncfsReportsErrors() ||
		st.Type != unix.EXT4_SUPER_MAGIC && st.Type != unix.XFS_SUPER_MAGIC {
		return nil
	}
	return func() error {
		if err := withDescriptor(dir, unix.Syncfs); err != nil {
			return err
		}
		// Ext4 with no journal writes its last blocks after it has flushed the disk's cache. And
		// syncfs succeeds on a file system that an error has made read-only.
		return dir.Sync()
	}
}

// syncfsReportsErrors is true from Linux 5.17.
func syncfsReportsErrors() bool {
	var name unix.Utsname
	var major, minor int
	if unix.Uname(&name) == nil {
		_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	}
	return major > 5 || major == 5 && minor >= 17
}
