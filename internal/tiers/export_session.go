package tiers

import (
	"context"
	"errors"
	"fmt"
	"path"
	"sync"
	"sync/atomic"

	"github.com/terracefs/terrace/internal/nfs3"
)

// mounted is a session on which the marker has been seen. A lost connection ends it, so whatever
// answers at the address afterwards must show the marker again.
type mounted struct {
	*nfs3.Session
	dirs     sync.Map      // the handles of folders, by path
	verifier atomic.Uint64 // from the last WRITE; zero before the first
}

// connect returns a live session. All callers share one attempt, which outlives the impatient.
func (e *export) connect(ctx context.Context) (*mounted, error) {
	if m := e.current.Load(); m != nil && !m.Closed() {
		return m, nil
	}
	select {
	case r := <-e.mounting.DoChan("", func() (any, error) { return nil, e.remount() }):
		return e.current.Load(), r.Err
	case <-ctx.Done():
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, context.Cause(ctx))
	}
}

func (e *export) remount() error {
	if e.ctx.Err() != nil {
		return errClosed
	}
	if m := e.current.Load(); m != nil && !m.Closed() {
		return nil
	}
	session, err := nfs3.Mount(e.ctx, e.mountTarget())
	if err != nil {
		return unreachable(err)
	}
	m := &mounted{Session: session}
	if err := e.checkMarker(e.ctx, m); err != nil {
		m.Close()
		if errors.Is(err, ErrWrongVolume) {
			return err
		}
		return unreachable(err)
	}
	e.current.Store(m)
	if e.ctx.Err() != nil { // Close may have missed it
		m.Close()
	}
	return nil
}

// effect says what becomes of a call that was sent and not answered.
type effect bool

const (
	repeatable effect = false // it is tried once more, on a fresh connection
	changing   effect = true  // it is reported as in doubt
)

// run calls fn on a live session, and once more if that session was lost and it is safe to.
func (e *export) run(ctx context.Context, kind effect, fn func(*mounted) error) error {
	for retried := false; ; retried = true {
		m, err := e.connect(ctx)
		if err != nil {
			return err
		}
		err = fn(m)
		unanswered := errors.Is(err, nfs3.ErrNoReply)
		if unanswered && kind == changing {
			return fmt.Errorf("%w: %w: %w", ErrUnreachable, ErrInDoubt, err)
		}
		lost := unanswered || errors.Is(err, nfs3.ErrNotRun) || isStale(err)
		if !lost || retried || !m.Closed() || ctx.Err() != nil {
			return err
		}
	}
}

// dir returns the handle of a folder below the root, which it makes if asked to.
func (m *mounted) dir(ctx context.Context, name string, create bool) (nfs3.Handle, error) {
	if name == "." {
		return m.Root, nil
	}
	if h, ok := m.dirs.Load(name); ok {
		return h.(nfs3.Handle), nil
	}
	parent, err := m.dir(ctx, path.Dir(name), create)
	if err != nil {
		return "", err
	}
	h, err := m.Lookup(ctx, parent, path.Base(name))
	if create && errors.Is(err, nfs3.ErrNoEnt) {
		if h, err = m.Mkdir(ctx, parent, path.Base(name), dirMode); errors.Is(err, nfs3.ErrExist) {
			h, err = m.Lookup(ctx, parent, path.Base(name))
		}
	}
	if err == nil {
		m.dirs.Store(name, h)
	}
	return h, err
}

// inDir runs fn on a folder. If something is missing, it makes sure that the volume is still
// there before it says so with ErrNotFound.
func (e *export) inDir(ctx context.Context, m *mounted, name string, create bool, fn func(nfs3.Handle) error) error {
	for retried := false; ; retried = true {
		h, err := m.dir(ctx, name, create)
		if err == nil {
			err = fn(h)
		}
		if !isGone(err) && !errors.Is(err, nfs3.ErrNotDir) {
			return err
		}
		if err := e.checkMarker(ctx, m); errors.Is(err, nfs3.ErrNoReply) {
			return unreachable(err)
		} else if err != nil {
			return err
		}
		switch {
		case errors.Is(err, nfs3.ErrNoEnt) && !create:
			return ErrNotFound
		case retried:
			return err
		}
		m.dirs.Clear()
	}
}
