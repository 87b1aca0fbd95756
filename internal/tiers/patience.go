package tiers

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	stallTimeout = time.Minute
	firstRetry   = 50 * time.Millisecond
	longestRetry = 2 * time.Second
)

var errStalled = fmt.Errorf("%w: no byte moved for %v", ErrUnreachable, stallTimeout)

// watchdog ends a context with errStalled when nothing moves. A nil one does nothing.
type watchdog struct {
	cancel context.CancelCauseFunc

	mu    sync.Mutex // guards the fields below
	timer *time.Timer
	holds int
}

func newWatchdog(ctx context.Context) (context.Context, *watchdog) {
	ctx, cancel := context.WithCancelCause(ctx)
	return ctx, &watchdog{cancel: cancel, timer: time.AfterFunc(stallTimeout, func() { cancel(errStalled) })}
}

// moved starts the count again.
func (w *watchdog) moved() { w.hold(0) }

// excuse runs a wait that is no stall, and has a limit of its own.
func (w *watchdog) excuse(wait func() error) error {
	w.hold(1)
	defer w.hold(-1)
	return wait()
}

func (w *watchdog) hold(more int) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.holds += more; w.holds > 0 {
		w.timer.Stop()
	} else {
		w.timer.Reset(stallTimeout)
	}
}

// stop ends the context too.
func (w *watchdog) stop() {
	w.hold(1)
	w.cancel(nil)
}

// explainStall names a stall, which otherwise looks like a cancellation.
func explainStall(ctx context.Context, what string, err error) error {
	if err != nil && errors.Is(context.Cause(ctx), errStalled) {
		return fmt.Errorf("%s: %w", what, errStalled)
	}
	return err
}

// outage spaces the attempts to get past one spell of a volume being unreachable. The zero value
// allows none.
type outage struct {
	patience time.Duration
	watchdog *watchdog

	since time.Time
	pause time.Duration
}

// outlast reports whether a failure is worth another attempt, and waits until the time for it.
func (o *outage) outlast(ctx context.Context, err error) bool {
	if !errors.Is(err, ErrUnreachable) || errors.Is(err, errClosed) {
		return false
	}
	if o.since.IsZero() {
		o.since, o.pause = time.Now(), firstRetry
	}
	if time.Since(o.since) >= o.patience {
		return false
	}
	o.watchdog.moved()
	timer := time.NewTimer(o.pause)
	defer timer.Stop()
	o.pause = min(2*o.pause, longestRetry)
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// retry repeats a call that is harmless if it lands twice, or late.
func (o outage) retry(ctx context.Context, call func() error) error {
	for {
		if err := call(); !o.outlast(ctx, err) {
			return err
		}
	}
}

// over notes that the copy has got further, so that the next failure begins a new outage.
func (o *outage) over() { o.since = time.Time{} }
