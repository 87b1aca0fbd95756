package policies

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tree"
	"github.com/terracefs/terrace/namespace"
)

// verdict is how a file stands now, whatever the loop has got round to.
type verdict struct {
	aligned, safe bool
	reason        string // why it is not aligned
}

func (e *Engine) judge(f tree.File) (verdict, error) {
	if f.Intent != nil {
		return verdict{reason: "it is open for writing"}, nil
	}
	matched, _, err := e.applyingTo(e.objectives.Load(), f)
	if err != nil {
		return verdict{}, err
	}
	file := e.describe(f.Inode)
	p := e.planNow(f.Inode, file, matched)
	v := verdict{aligned: p.Aligned, safe: p.Safe}
	switch {
	case p.Aligned:
	case len(file.Copies) == 0:
		v.reason = "every copy is damaged"
	case len(p.Blocked) > 0:
		v.reason = strings.Join(p.Blocked, "; ")
	case len(p.Add) > 0:
		v.reason = "a copy on " + e.volumeName(namespace.VolumeID(p.Add[0])) + " is yet to be made"
	case len(p.Drop) > 0:
		v.reason = "the copy on " + e.volumeName(namespace.VolumeID(p.Drop[0])) + " is yet to be dropped"
	}
	if failure := e.queue.state(f.ID, f.Version).failure; failure != "" && !p.Aligned {
		v.reason += " (last failure: " + failure + ")"
	}
	return v, nil
}

// Where returns a file's copies, or a folder's totals by volume. The path starts with its share.
func (e *Engine) Where(ctx context.Context, path string) (report.Where, error) {
	top, err := tree.Find(e.ns, path)
	if err != nil {
		return report.Where{}, err
	}
	w := report.Where{Path: report.Path(top.Path), Aligned: true, Safe: true}
	var files int64
	totals := make(map[namespace.VolumeID]report.Total)
	err = tree.Walk(ctx, e.ns, top, func(f tree.File) error {
		v, err := e.judge(f)
		if w.Aligned && !v.aligned {
			if w.Reason = v.reason; top.Type == namespace.Dir {
				w.Reason = report.Path(f.Path) + ": " + v.reason
			}
		}
		files++
		w.Size, w.Aligned, w.Safe = w.Size+f.Size, w.Aligned && v.aligned, w.Safe && v.safe
		for _, c := range f.Copies {
			if !c.Damaged {
				totals[c.Volume] = report.Total{Files: totals[c.Volume].Files + 1, Bytes: totals[c.Volume].Bytes + f.Size}
			}
		}
		return err
	})
	if top.Type == namespace.Dir {
		w.Files, w.Safe, w.Volumes = &files, w.Safe && files > 0, e.listTotals(totals)
	} else {
		w.Copies = e.listCopies(top.Inode)
	}
	return w, err
}

func (e *Engine) listTotals(totals map[namespace.VolumeID]report.Total) []report.Total {
	list := []report.Total{}
	for id, total := range totals {
		total.Volume, total.Tier = e.volumeName(id), e.volumeTier(id)
		list = append(list, total)
	}
	slices.SortFunc(list, func(a, b report.Total) int { return cmp.Compare(a.Volume, b.Volume) })
	return list
}

func (e *Engine) listCopies(ino *namespace.Inode) []report.Copy {
	list := []report.Copy{}
	for version := range ino.Versions() {
		for _, c := range version.Copies {
			state := "current"
			switch {
			case c.Damaged:
				state = "damaged"
			case !e.isUp(c.Volume):
				state = "unreachable"
			case version != &ino.Contents:
				state = "stale"
			}
			list = append(list, report.Copy{Volume: e.volumeName(c.Volume), Tier: e.volumeTier(c.Volume), State: state})
		}
	}
	return list
}

var errUnmet = errors.New("not yet")

// Wait reports whether all at or below a path is aligned, or safe, and gives it up to patience to
// become so. It says yes only after a whole pass in which it had to wait for nothing.
func (e *Engine) Wait(ctx context.Context, path string, safe bool, patience time.Duration) (report.Wait, error) {
	w := waiter{e: e, safe: safe, deadline: time.Now().Add(patience)}
	for {
		top, err := tree.Find(e.ns, path)
		if err != nil {
			return report.Wait{}, err
		}
		w.files, w.waited = 0, false
		err = tree.Walk(ctx, e.ns, top, func(f tree.File) error { return w.await(ctx, f) })
		if err == nil && safe && w.files == 0 && top.Type == namespace.Dir {
			err = w.pause(ctx, top.Path, "it has no files")
		}
		switch answer := (report.Wait{Path: report.Path(top.Path)}); {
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
	e        *Engine
	safe     bool
	deadline time.Time

	files  int
	waited bool
	reason string
}

// await returns once a file is as wanted, or is no longer at its path.
func (w *waiter) await(ctx context.Context, f tree.File) error {
	w.files++
	for {
		v, err := w.e.judge(f)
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
	sleep(ctx, poll)
	return ctx.Err()
}
