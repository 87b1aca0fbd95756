// Package bubble runs a test on the fake clock of testing/synctest.
package bubble

import (
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
)

var running struct {
	sync.Mutex
	bubbles    int
	processors int // what to go back to after the last one
}

// Test is synctest.Test on one processor. In Go 1.26 a bubble's timers share one context of the race
// detector, which crashes when two processors fire them at once. Races are still found: they are
// a matter of order, and not of overlap.
func Test(t *testing.T, test func(*testing.T)) {
	t.Helper()
	running.Lock()
	if running.bubbles++; running.bubbles == 1 {
		running.processors = runtime.GOMAXPROCS(1)
	}
	running.Unlock()
	defer func() {
		running.Lock()
		defer running.Unlock()
		if running.bubbles--; running.bubbles == 0 {
			runtime.GOMAXPROCS(running.processors)
		}
	}()
	synctest.Test(t, test) //nolint:forbidigo // the one place that may
}
