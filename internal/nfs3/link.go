package nfs3

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

const (
	// callTimeout applies to a call whose context has no deadline.
	callTimeout = 30 * time.Second
	// silenceLimit is how long a connection may go without a reply before a timeout ends it. A
	// new one finds a server that is back much sooner than TCP's retransmissions do.
	silenceLimit = 15 * time.Second

	minBackoff = 20 * time.Millisecond
	maxBackoff = 2 * time.Second
)

var rootCred = rpc.Cred{Flavor: rpc.AuthSys, Machine: "terrace"}

type userKey struct{}

// As returns a context whose calls are made as a user other than root.
func As(ctx context.Context, uid, gid uint32) context.Context {
	return context.WithValue(ctx, userKey{}, rpc.Cred{Flavor: rpc.AuthSys, Machine: rootCred.Machine, UID: uid, GID: gid})
}

// link is a connection that notices when it has gone silent.
type link struct {
	*rpc.Conn
	waitingSince atomic.Pointer[time.Time] // of the first call after the last reply
}

// send makes one call, and says on failure whether it may have run. Only a context's errors are
// wrapped: a connection's io.EOF must not pass for the end of a file.
func (l *link) send(ctx context.Context, call rpc.Call) error {
	if ctx.Err() != nil {
		return fmt.Errorf("%w: %w", ErrNotRun, context.Cause(ctx))
	}
	if err := l.Err(); err != nil {
		return fmt.Errorf("%w: %s", ErrNotRun, err.Error())
	}
	l.waitingSince.CompareAndSwap(nil, new(time.Now()))
	if call.Cred = rootCred; ctx.Value(userKey{}) != nil {
		call.Cred = ctx.Value(userKey{}).(rpc.Cred)
	}
	err := l.Call(ctx, call)
	if _, refused := errors.AsType[*rpc.RefusedError](err); refused {
		l.waitingSince.Store(nil)
		return fmt.Errorf("%w: %w", ErrNotRun, err)
	}
	switch {
	case err == nil:
		l.waitingSince.Store(nil)
		return nil
	case errors.Is(ctx.Err(), context.Canceled):
		l.waitingSince.Store(nil) // its reply will not be seen, which is no silence
	case ctx.Err() == nil:
		return fmt.Errorf("%w: %s", ErrNoReply, err.Error())
	}
	if since := l.waitingSince.Load(); since != nil && time.Since(*since) > silenceLimit {
		l.Close()
	}
	return fmt.Errorf("%w: %w", ErrNoReply, context.Cause(ctx))
}

// request makes a call whose results begin with a status; call.Result sees only a success. It
// repeats a call that the server has put off with JUKEBOX, and so not run.
func (l *link) request(ctx context.Context, call rpc.Call) error {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, callTimeout)
		defer cancel()
	}
	var status Status
	onSuccess := call.Result
	call.Result = func(r *xdr.Reader) {
		if status = Status(r.Uint32()); status == 0 && onSuccess != nil {
			onSuccess(r)
		}
	}
	for backoff := minBackoff; ; backoff = min(2*backoff, maxBackoff) {
		switch err := l.send(ctx, call); {
		case err != nil:
			return err
		case status == 0:
			return nil
		case status != errJukebox:
			return status
		}
		if !nap.Sleep(ctx, backoff) {
			return fmt.Errorf("%w: %w: %w", ErrNotRun, status, context.Cause(ctx))
		}
	}
}
