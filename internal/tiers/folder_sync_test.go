package tiers

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// crowd runs a sharer whose first callers are stuck in syncs of their own, so that later ones share.
type crowd struct {
	syncSharer
	began   chan struct{} // a sync of the whole file system
	verdict chan error    // ends it
	own     atomic.Int32
	results chan error
}

func newCrowd(t *testing.T, patience time.Duration) *crowd {
	c := &crowd{began: make(chan struct{}), verdict: make(chan error), results: make(chan error, 100)}
	c.patience, c.syncAll = patience, func() error {
		c.began <- struct{}{}
		return <-c.verdict
	}
	var stuck sync.WaitGroup
	for range minShared - 1 {
		stuck.Add(1)
		go func() { _ = c.sync(func() error { stuck.Done(); <-t.Context().Done(); return nil }) }()
	}
	stuck.Wait()
	return c
}

func (c *crowd) call(n int, own error) {
	for range n {
		go func() { c.results <- c.sync(func() error { c.own.Add(1); return own }) }()
	}
}

func (c *crowd) awaitWaiting(n int) {
	for waiting := 0; waiting < n; runtime.Gosched() {
		c.locked(func() {
			if c.next != nil {
				waiting = c.next.members
			}
		})
	}
}

func (c *crowd) expect(t *testing.T, n int, want error) {
	t.Helper()
	for range n {
		if err := <-c.results; !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestSharedSyncCoversOnlyThoseWhoCameBeforeIt(t *testing.T) {
	c := newCrowd(t, time.Hour)
	c.call(1, nil)
	<-c.began
	c.call(20, nil)
	c.awaitWaiting(20)
	c.verdict <- nil
	c.expect(t, 1, nil)
	<-c.began
	if n := len(c.results); n > 0 {
		t.Errorf("%d callers returned before their sync had ended", n)
	}
	c.verdict <- nil
	c.expect(t, 20, nil)
	if n := c.own.Load(); n > 0 {
		t.Errorf("%d callers synced by themselves", n)
	}
}

func TestAfterAFailedSharedSyncEachCallerLearnsItsOwnFate(t *testing.T) {
	c, lost := newCrowd(t, time.Hour), errors.New("lost")
	c.call(1, nil)
	<-c.began
	c.call(5, lost)
	c.awaitWaiting(5)
	c.verdict <- errors.New("some file could not be written")
	var failures int
	for range 6 {
		if errors.Is(<-c.results, lost) {
			failures++
		}
	}
	if failures != 5 || c.own.Load() != 6 {
		t.Errorf("%d callers failed and %d synced by themselves, want 5 and 6", failures, c.own.Load())
	}
	c.call(5, lost)
	c.expect(t, 5, lost)
}

func TestSlowSharedSyncIsNotWaitedFor(t *testing.T) {
	c := newCrowd(t, time.Millisecond)
	c.call(1, nil)
	<-c.began
	c.call(5, nil)
	c.expect(t, 6, nil)
	if n := c.own.Load(); n != 6 {
		t.Errorf("%d of 6 callers synced by themselves", n)
	}
	c.verdict <- nil
}
