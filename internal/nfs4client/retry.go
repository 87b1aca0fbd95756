package nfs4client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/nfs4"
)

const (
	firstPause = time.Millisecond
	lastPause  = 100 * time.Millisecond
)

// errAgain asks for another try, after a data server has failed or state has been recovered.
var errAgain = errors.New("still trying")

type backoff struct{ last time.Duration }

// pause waits, for longer each time. If ctx ends, its error also names the reason for waiting.
func (b *backoff) pause(ctx context.Context, why error) error {
	b.last = min(max(2*b.last, firstPause), lastPause)
	if nap.Sleep(ctx, b.last) {
		return nil
	}
	if why == nil {
		return context.Cause(ctx)
	}
	return fmt.Errorf("%w, while waiting out: %s", context.Cause(ctx), why.Error())
}

func isAny(err error, statuses ...nfs4.Status) bool {
	status, ok := errors.AsType[nfs4.Status](err)
	return ok && slices.Contains(statuses, status)
}

func passing(err error) bool {
	return errors.Is(err, errAgain) ||
		isAny(err, nfs4.ErrDelay, nfs4.ErrGrace, nfs4.ErrLayoutTryLater, nfs4.ErrRecallConflict, nfs4.ErrRetryUncachedRep)
}

// retry runs fn until its outcome is not one that will pass.
func (c *Client) retry(ctx context.Context, fn func() error) error {
	err := fn()
	if !passing(err) {
		return err
	}
	waiting := ctx
	if c.opts.Patience > 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, c.opts.Patience)
		defer cancel()
	}
	for wait := new(backoff); passing(err); err = fn() {
		if err := wait.pause(waiting, err); err != nil {
			return err
		}
	}
	return err
}
