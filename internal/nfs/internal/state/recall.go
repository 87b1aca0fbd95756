package state

import (
	"context"
	"errors"
	"time"

	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/nfs4"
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
func (t *Table) startRecall(c *Client, r *recallable, what string, send func(context.Context) error, revoke func()) *later.Error {
	if r.returned == nil {
		returned := make(chan struct{})
		r.returned = returned
		t.spawn(func() {
			if !t.pester(c, returned, send) && t.ctx.Err() == nil {
				revoke()
			}
		})
	}
	return &later.Error{Why: "a client is returning its " + what, Ready: r.returned}
}

// pester reports whether the state came back in time. A client's time runs from when it hears of the
// recall, as long as it is answering others: one volume's failure can recall many thousands at once.
func (t *Table) pester(c *Client, returned <-chan struct{}, send func(context.Context) error) bool {
	deadline, heard := time.Now().Add(t.patience()), false
	for wait := firstResend; ; wait = min(2*wait, lastResend) {
		select {
		case <-returned:
			return true
		default:
		}
		now := time.Now()
		if anew := t.forgiveAbsence().Add(t.patience()); anew.After(deadline) {
			deadline = anew
		}
		if t.ctx.Err() != nil || !now.Before(deadline) {
			return false
		}
		attempt, done := context.WithTimeout(t.ctx, min(t.opts.Lease/2, time.Until(deadline)))
		err := send(attempt)
		done()
		if last := c.answered.Load(); !heard && last != nil && last.Add(t.patience()).After(deadline) {
			deadline = last.Add(t.patience())
		}
		if _, refused := errors.AsType[nfs4.Status](err); refused {
			heard = true
		} else if err == nil {
			heard, wait = true, lastResend
		}
		nap.Until(t.ctx, min(wait, time.Until(deadline)), returned)
	}
}
