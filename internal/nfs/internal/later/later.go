// Package later is how the server says "not yet".
//
// No lock is ever held while waiting for a client or a copy. An operation that cannot go on sets in
// motion whatever it needs, and returns an Error. Its caller runs it again, for as long as it can
// afford to wait.
package later

import (
	"context"
	"errors"
	"time"
)

const pollInterval = 100 * time.Millisecond

// Error reports a condition that will pass. The operation has had no effect that users can see.
type Error struct {
	Why string
	// Ready, unless nil, is closed when another try is likely to succeed.
	Ready <-chan struct{}
}

func (e *Error) Error() string { return "not yet: " + e.Why }

// Again is the error for a condition that has passed already, so that the next try need not wait.
func Again(why string) error {
	ready := make(chan struct{})
	close(ready)
	return &Error{Why: why, Ready: ready}
}

// Is reports whether err says "not yet".
func Is(err error) bool {
	_, ok := errors.AsType[*Error](err)
	return ok
}

// Retry runs fn until it returns something other than an Error, or ctx ends.
func Retry(ctx context.Context, fn func() error) error {
	for {
		err := fn()
		if !Wait(ctx, err) {
			return err
		}
	}
}

// Wait blocks until it is worth trying again after err. It returns false if it never will be.
func Wait(ctx context.Context, err error) bool {
	e, ok := errors.AsType[*Error](err)
	if !ok || ctx.Err() != nil {
		return false
	}
	poll := time.NewTimer(pollInterval)
	defer poll.Stop()
	select {
	case <-e.Ready:
	case <-poll.C:
	case <-ctx.Done():
		return false
	}
	return true
}
