package policies

import (
	"context"
	"iter"
	"math"
	"slices"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/policies/internal/plan"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/tree"
)

// Forecast is Plan for the objectives in force, and the files at or below a path.
func (e *Engine) Forecast(ctx context.Context, path string) (report.Plan, error) {
	p, err := e.newPreview(ctx, e.objectives.Load())
	if err != nil {
		return report.Plan{}, err
	}
	defer p.close()
	if p.set.Len() > 0 {
		err = p.walk(ctx, []string{path})
	}
	if err != nil {
		return report.Plan{}, err
	}
	return p.finishQuietly(), nil
}

// Foresee is Forecast for files that are not in the namespace, and would have their one copy in a source. Of
// their ids only the share counts.
func (e *Engine) Foresee(ctx context.Context, source tiers.Spec, files iter.Seq[tree.File]) (report.Plan, error) {
	p, err := e.newPreview(ctx, e.objectives.Load())
	if err != nil {
		return report.Plan{}, err
	}
	defer p.close()
	id, err := p.imagine(source)
	if err != nil {
		return report.Plan{}, err
	}
	var serial namespace.ID
	for f := range files {
		serial++
		f.ID, f.Parent = f.ID.Share().Root()+1<<51+serial, f.ID.Share().Root()
		f.Copies = []namespace.Copy{{Volume: id}}
		if err := p.add(ctx, f); err != nil {
			return report.Plan{}, err
		}
	}
	return p.finishQuietly(), nil
}

// imagine returns the number of a source, which it adds to the preview's volumes if it is new.
func (p *preview) imagine(source tiers.Spec) (namespace.VolumeID, error) {
	now, err := p.e.volumes.measure()
	if err != nil {
		return 0, err
	}
	if i := slices.IndexFunc(now.volumes, func(v plan.Volume) bool { return v.Name == source.Name && v.State != plan.Gone }); i >= 0 {
		return namespace.VolumeID(now.volumes[i].ID), nil
	}
	v := declared(math.MaxInt32, source)
	v.State = plan.Up
	volumes := append(slices.Clone(now.volumes), v)
	p.cluster, p.roomy, p.imagined = plan.NewCluster(volumes), withoutLimits(volumes), v
	return namespace.VolumeID(v.ID), nil
}

// finishQuietly leaves out the objectives that match nothing, since they may be for other paths.
func (p *preview) finishQuietly() report.Plan {
	r := p.finish(nil)
	r.Objectives, r.Warnings = slices.DeleteFunc(r.Objectives, func(m report.Match) bool { return m.Files == 0 }), []string{}
	if p.imagined.ID == 0 {
		return r
	}
	unknown := p.e.volumeName(namespace.VolumeID(p.imagined.ID))
	for i := range r.Moves {
		if r.Moves[i].From == unknown {
			r.Moves[i].From = p.imagined.Name
		}
	}
	for i := range r.Drops {
		if r.Drops[i].Volume == unknown {
			r.Drops[i].Volume, r.Drops[i].Tier = p.imagined.Name, string(p.imagined.Tier)
		}
	}
	return r
}
