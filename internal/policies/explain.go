package policies

import (
	"context"
	"fmt"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tree"
)

// Explain says which objectives apply at or below a path, what is yet to be done, and what is in the way.
func (e *Engine) Explain(ctx context.Context, path string) (report.Explanation, error) {
	where, err := e.Where(ctx, path)
	if err != nil {
		return report.Explanation{}, err
	}
	top, err := tree.Reach(ctx, e.ns, path)
	if err != nil {
		return report.Explanation{}, err
	}
	x := explainer{
		observer: e.observe(ctx, e.objectives.Load()), covering: map[*objectives.Objective]bool{},
		matches: matches{}, steps: tallies{}, obstacles: tallies{},
	}
	err = tree.Walk(ctx, e.ns, top, x.add)
	covers := func(o *objectives.Objective) bool {
		return x.matches[o].Files > 0 || x.covering[o] || o.Covers(top.Path)
	}
	return report.Explanation{
		Where: where, Until: x.until,
		Objectives: x.matches.list(x.set, covers), Steps: x.steps.list(), Obstacles: x.obstacles.list(),
	}, err
}

type explainer struct {
	*observer
	matches          matches
	covering         map[*objectives.Objective]bool // whatever their conditions say
	steps, obstacles tallies
	until            time.Time
}

func (x *explainer) add(f tree.File) error {
	applying, until, err := x.applyingTo(f)
	if err != nil {
		return err
	}
	x.until = soonest(x.until, until)
	for _, o := range x.set.Match(f.Path) {
		x.covering[o] = true
	}
	cluster, file := x.e.volumes.picture().cluster, x.e.describe(f.Inode)
	if x.matches.add(cluster, file, f.Intent != nil, applying); f.Intent != nil {
		x.obstacles.add(f, "it is open for writing")
		return nil
	}
	state := x.e.queue.state(f.ID, f.Version)
	file.Incoming, file.Reading = state.incoming, state.reading
	p := x.e.planNow(f.Inode, file, applying)
	if p.Aligned {
		return nil
	}
	x.step(f, "a copy to %s is queued or under way", state.incoming)
	x.step(f, "a copy on %s is yet to be made", p.Add)
	x.step(f, "the copy on %s is yet to be dropped", p.Drop)
	x.obstacles.add(f, p.Blocked...)
	if state.failure != "" {
		x.obstacles.add(f, "last failure: "+state.failure)
	}
	return nil
}

func (x *explainer) step(f tree.File, format string, volumes []uint32) {
	for _, id := range volumes {
		x.steps.add(f, fmt.Sprintf(format, x.e.volumeName(namespace.VolumeID(id))))
	}
}
