package policies

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tree"
	"github.com/terracefs/terrace/namespace"
	"github.com/terracefs/terrace/objectives"
	"github.com/terracefs/terrace/policies/internal/plan"
	"github.com/terracefs/terrace/tiers"
)

// Review holds objectives against the volumes of a configuration, with no server. The error is for
// selectors that name nothing; the warnings include objectives that contradict or cannot be met.
func Review(set *objectives.Set, specs []tiers.Spec) (warnings []string, err error) {
	var volumes []plan.Volume
	var selectable []objectives.Volume
	for i, spec := range specs {
		volumes, selectable = append(volumes, declared(uint32(i), spec)), append(selectable, selectableAs(spec))
	}
	if warnings, err = set.Check(selectable); err != nil {
		return nil, report.InputError{Err: err}
	}
	return append(warnings, plan.Review(set, volumes)...), nil
}

// Plan works out what Apply would come to, and changes nothing. It reads every file that the
// objectives can match.
func (e *Engine) Plan(ctx context.Context, filename string, text []byte) (report.Plan, error) {
	set, err := objectives.Parse(filename, text)
	if err != nil {
		return report.Plan{}, report.InputError{Err: err}
	}
	var specs []tiers.Spec
	for _, m := range e.opts.Volumes.All() {
		specs = append(specs, m.Spec)
	}
	warnings, err := Review(set, specs)
	if err != nil {
		return report.Plan{}, err
	}
	now, err := e.volumes.measure()
	if err != nil {
		return report.Plan{}, err
	}
	p := preview{
		e: e, set: set, cluster: plan.NewCluster(now.volumes), roomy: withoutLimits(now.volumes),
		linked: map[namespace.ID]bool{}, matches: matches{}, obstacles: tallies{},
		moves: map[plan.Move]report.Flow{}, drops: map[namespace.VolumeID]report.Total{},
	}
	for _, path := range e.inShares(objectives.Affected(nil, set)) {
		top, err := tree.Find(e.ns, path)
		if err == nil {
			err = tree.Walk(ctx, e.ns, top, p.add)
		}
		if err != nil && !errors.As(err, new(report.InputError)) {
			return report.Plan{}, err
		}
	}
	return p.finish(warnings), nil
}

// preview sums up the forecasts of files.
type preview struct {
	e              *Engine
	set            *objectives.Set
	cluster, roomy *plan.Cluster
	linked         map[namespace.ID]bool // the files with several names that have been counted

	matches   matches
	obstacles tallies
	moves     map[plan.Move]report.Flow
	drops     map[namespace.VolumeID]report.Total
	result    report.Plan
}

func (p *preview) add(f tree.File) error {
	applying, _, err := p.e.applyingTo(p.set, f)
	if err != nil || len(applying) == 0 || p.linked[f.ID] {
		return err
	}
	if f.Links > 1 {
		p.linked[f.ID] = true
	}
	file := p.e.describe(f.Inode)
	if p.matches.add(p.cluster, file, f.Intent != nil, applying); f.Intent != nil {
		p.result.Open++
		return nil
	}
	end := p.cluster.Forecast(file, applying)
	for _, m := range end.Moves {
		p.moves[m] = report.Flow{Files: p.moves[m].Files + 1, Bytes: p.moves[m].Bytes + f.Size}
	}
	for _, dropped := range end.Drops {
		id := namespace.VolumeID(dropped)
		p.drops[id] = report.Total{Files: p.drops[id].Files + 1, Bytes: p.drops[id].Bytes + f.Size}
	}
	if !end.Plan.Aligned {
		p.obstacles.add(f, end.Plan.Blocked...)
		cramped := int64(len(p.roomy.Forecast(end.File, applying).Moves))
		p.result.NoRoomFiles += cramped
		p.result.NoRoomBytes += cramped * f.Size
	}
	return nil
}

func (p *preview) finish(warnings []string) report.Plan {
	r := p.result
	r.Objectives = p.matches.list(p.set, func(*objectives.Objective) bool { return true })
	r.Drops, r.Obstacles, r.Fits = p.e.listTotals(p.drops), p.obstacles.list(), r.NoRoomFiles == 0
	r.Moves, r.Warnings = []report.Flow{}, append([]string{}, warnings...)
	for m, flow := range p.moves {
		flow.From, flow.To = p.e.volumeName(namespace.VolumeID(m.From)), p.e.volumeName(namespace.VolumeID(m.To))
		r.Moves = append(r.Moves, flow)
	}
	slices.SortFunc(r.Moves, func(a, b report.Flow) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To)) })
	for _, o := range r.Objectives {
		if o.Files == 0 {
			r.Warnings = append(r.Warnings, fmt.Sprintf("%q matches no file", o.Name))
		}
	}
	return r
}
