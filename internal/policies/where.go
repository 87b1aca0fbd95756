package policies

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tree"
)

// verdict is how a file stands now, whatever the loop has got round to.
type verdict struct {
	aligned, safe bool
	reason        string // why it is not aligned
}

func (o *observer) judge(f tree.File) (verdict, error) {
	e := o.e
	if f.Intent != nil {
		return verdict{reason: "it is open for writing"}, nil
	}
	matched, _, err := o.applyingTo(f)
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
	top, err := tree.Reach(ctx, e.ns, path)
	if err != nil {
		return report.Where{}, err
	}
	o := e.observe(ctx, e.objectives.Load())
	whole, err := o.beginState(ctx, top)
	if err != nil {
		return report.Where{}, err
	}
	w := report.Where{Path: report.Path(top.Path), Aligned: true}
	totals := make(map[namespace.VolumeID]report.Total)
	unscanned, err := tree.Survey(ctx, e.ns, top, func(f tree.File) error {
		v, err := o.judge(f)
		if w.Aligned && !v.aligned {
			if w.Reason = v.reason; top.Type == namespace.Dir {
				w.Reason = report.Path(f.Path) + ": " + v.reason
			}
		}
		whole.add(e, f, v.safe)
		w.Size, w.Aligned = w.Size+f.Size, w.Aligned && v.aligned
		for _, c := range f.Copies {
			if !c.Damaged {
				totals[c.Volume] = report.Total{Files: totals[c.Volume].Files + 1, Bytes: totals[c.Volume].Bytes + f.Size}
			}
		}
		return err
	})
	if whole.lacks(unscanned); unscanned != "" {
		w.Aligned, w.Reason = false, cmp.Or(w.Reason, whole.incomplete)
	}
	w.State, w.Incomplete = whole.word(), whole.incomplete
	if w.Safe = w.State == report.Safe; top.Type == namespace.Dir {
		w.Files, w.Volumes = &whole.files, e.listTotals(totals)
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
