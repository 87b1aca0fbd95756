package policies

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tree"
)

var errUnmet = errors.New("not yet")

// Wait reports whether all at or below a path is aligned, or safe, and gives it up to patience to
// become so. It says yes only after a whole pass in which it had to wait for nothing.
func (e *Engine) Wait(ctx context.Context, path string, safe bool, patience time.Duration) (report.Wait, error) {
	w := waiter{observer: e.observe(ctx, e.objectives.Load()), safe: safe, deadline: time.Now().Add(patience)}
	for {
		top, err := tree.Reach(ctx, e.ns, path)
		if err != nil {
			return report.Wait{}, err
		}
		switch answer, err := (report.Wait{Path: report.Path(top.Path)}), w.pass(ctx, top); {
		case errors.Is(err, errUnmet):
			answer.Reason = w.reason
			return answer, nil
		case err != nil || !w.waited:
			answer.Met = err == nil
			return answer, err
		}
	}
}

type waiter struct {
	*observer
	safe     bool
	deadline time.Time

	files  int
	waited bool
	reason string
}

func (w *waiter) pass(ctx context.Context, top tree.File) error {
	w.files, w.waited = 0, false
	if w.safe {
		if whole, err := w.beginState(ctx, top); err != nil {
			return err
		} else if whole.incomplete != "" {
			return w.pause(ctx, top.Path, whole.incomplete)
		}
	}
	unscanned, err := tree.Survey(ctx, w.e.ns, top, func(f tree.File) error { return w.await(ctx, f) })
	if err == nil && unscanned != "" {
		return w.pause(ctx, unscanned, notScanned)
	}
	if err == nil && w.safe && w.files == 0 && top.Type == namespace.Dir {
		return w.pause(ctx, top.Path, "it has no files")
	}
	return err
}

// await returns once a file is as wanted, or is no longer at its path.
func (w *waiter) await(ctx context.Context, f tree.File) error {
	w.files++
	for {
		v, err := w.judge(f)
		if err != nil || w.safe && v.safe || !w.safe && v.aligned {
			return err
		}
		reason := cmp.Or(v.reason, "it would not survive the loss of a host, and no objective asks that it should")
		if err := w.pause(ctx, f.Path, reason); err != nil {
			return err
		}
		if f, err = tree.Find(w.e.ns, f.Path); err != nil || f.Type != namespace.Regular {
			return nil // the next pass sees what has become of it
		}
	}
}

func (w *waiter) pause(ctx context.Context, path, reason string) error {
	const poll = 25 * time.Millisecond
	w.waited, w.reason = true, report.Path(path)+": "+reason
	if time.Now().After(w.deadline) {
		return errUnmet
	}
	nap.Sleep(ctx, poll)
	w.observer = w.e.observe(ctx, w.e.objectives.Load())
	return ctx.Err()
}
