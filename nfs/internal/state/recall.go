package state

import (
	"context"
	"time"

	"github.com/terracefs/terrace/nfs/internal/later"
)

const (
	firstResend = 10 * time.Millisecond
	// A client that has agreed to a recall is reminded this often.
	lastResend = 2 * time.Second
)

// recallable is the part of a delegation or a layout that the server can ask back.
type recallable struct {
	granted  Request
	returned chan struct{} // nil until a recall starts; closed when the state is gone
}

func (r *recallable) recalled() bool { return r.returned != nil }

func (r *recallable) finish() {
	if r.returned != nil {
		close(r.returned)
	}
}

// startRecall calls send until the state comes back, and revoke if the client takes too long.
// The caller holds t.mu.
func (t *Table) startRecall(r *recallable, what string, send func(context.Context) error, revoke func()) *later.Error {
	if r.returned == nil {
		returned := make(chan struct{})
		r.returned = returned
		t.spawn(func() {
			if !t.pester(returned, send) && t.ctx.Err() == nil {
				revoke()
			}
		})
	}
	return &later.Error{Why: "a client is returning its " + what, Ready: r.returned}
}

// pester reports whether the state came back in time.
func (t *Table) pester(returned <-chan struct{}, send func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(t.ctx, t.patience())
	defer cancel()
	for wait := firstResend; ; wait = min(2*wait, lastResend) {
		select {
		case <-returned:
			return true
		default:
		}
		if ctx.Err() != nil {
			return false
		}
		attempt, done := context.WithTimeout(ctx, t.opts.Lease/2)
		if send(attempt) == nil {
			wait = lastResend
		}
		done()
		deadline, _ := ctx.Deadline()
		t.pause(min(wait, time.Until(deadline)), returned)
	}
}
