package policies

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/policies/internal/plan"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/tree"
)

// Review holds objectives against the volumes of a configuration, with no server. The error is for
// selectors that name nothing; the warnings include objectives that contradict or cannot be met.
func Review(set *objectives.Set, specs []tiers.Spec) (warnings []string, err error) {
	var volumes []plan.Volume
	var selectable []objectives.Volume
	for i, spec := range specs {
		spec.ReadSpeed = cmp.Or(spec.ReadSpeed, math.MaxInt64) // it is yet to be measured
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
		spec := m.Spec
		spec.ReadSpeed = e.readSpeed(m)
		specs = append(specs, spec)
	}
	warnings, err := Review(set, specs)
	if err != nil {
		return report.Plan{}, err
	}
	_, staged := e.stagings.list()
	p, err := e.newPreview(ctx, set.WithStagings(staged))
	if err != nil {
		return report.Plan{}, err
	}
	defer p.close()
	if err := p.walk(ctx, objectives.Affected(nil, p.set)); err != nil {
		return report.Plan{}, err
	}
	return p.finish(warnings), nil
}

func (e *Engine) newPreview(ctx context.Context, set *objectives.Set) (*preview, error) {
	now, landed, err := e.landings.watch(e.volumes)
	if err != nil {
		return nil, err
	}
	return &preview{
		observer: e.observe(ctx, set), cluster: plan.NewCluster(now.volumes), roomy: withoutLimits(now.volumes), shares: e.newAllowances(now.quotas),
		landed: landed, linked: map[namespace.ID]bool{}, matches: matches{}, obstacles: tallies{},
		moves: map[plan.Move]report.Flow{}, drops: map[namespace.VolumeID]report.Total{}, credited: map[room]bool{},
	}, nil
}

func (p *preview) close() { p.e.landings.forget(p.landed) }

func (p *preview) walk(ctx context.Context, paths []string) error {
	for _, path := range p.e.inShares(paths) {
		top, err := tree.Find(p.e.ns, path)
		if err == nil {
			err = tree.Walk(ctx, p.e.ns, top, func(f tree.File) error { return p.add(ctx, f) })
		}
		if err != nil && !report.IsBadInput(err) {
			return err
		}
	}
	return nil
}

// preview sums up the forecasts of files.
type preview struct {
	*observer
	cluster, roomy *plan.Cluster
	shares         allowances
	landed         *landed
	credited       map[room]bool         // the rooms whose caches have been counted as free
	linked         map[namespace.ID]bool // the files with several names that have been counted
	// skip leaves files out, and skipped says whether it has. With a goal, only what keeps a file from that is an obstacle.
	skip    func(tree.File) bool
	skipped bool
	goal    *objectives.Objective

	// imagined is a source that is not a volume yet.
	imagined plan.Volume

	matches   matches
	obstacles tallies
	moves     map[plan.Move]report.Flow
	drops     map[namespace.VolumeID]report.Total
	result    report.Plan
}

func (p *preview) add(ctx context.Context, f tree.File) error {
	if p.skip != nil && p.skip(f) {
		p.skipped = true
		return nil
	}
	p.chargeLanded(f)
	applying, _, err := p.applyingTo(f)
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
	file.Share = p.shares[f.ID.Share()]
	for {
		end := p.cluster.Forecast(file, applying)
		if p.count(end); end.Plan.Aligned || p.goal != nil && p.cluster.Meets(end.File, p.goal) {
			return nil
		}
		file, end.File.Share = end.File, file.Share.WithoutQuota()
		cramped := p.roomy.Forecast(end.File, applying).Moves
		if made, err := p.makeRoom(ctx, f.ID.Share(), cramped); err != nil {
			return err
		} else if !made {
			p.obstacles.add(f, end.Plan.Blocked...)
			p.result.NoRoomFiles += int64(len(cramped))
			p.result.NoRoomBytes += int64(len(cramped)) * f.Size
			return nil
		}
	}
}

// chargeLanded takes from the room the copies that a file has got since it was measured.
func (p *preview) chargeLanded(f tree.File) {
	for _, c := range f.Copies {
		if m := p.e.member(c.Volume); m != nil && p.landed.take(f.ID, c.Volume) {
			p.cluster.Debit(m.ID, f.Size)
			p.shares[f.ID.Share()].Spend(m.Spec.Tier, f.Size)
		}
	}
}

func (p *preview) count(end plan.Forecast) {
	for _, m := range end.Moves {
		p.moves[m] = report.Flow{Files: p.moves[m].Files + 1, Bytes: p.moves[m].Bytes + end.File.Size}
	}
	for _, dropped := range end.Drops {
		id := namespace.VolumeID(dropped)
		p.drops[id] = report.Total{Files: p.drops[id].Files + 1, Bytes: p.drops[id].Bytes + end.File.Size}
	}
}

// makeRoom counts as free what eviction could free for some moves, and reports whether that is news.
func (p *preview) makeRoom(ctx context.Context, share namespace.ShareID, moves []plan.Move) (made bool, err error) {
	for _, m := range moves {
		volume := namespace.VolumeID(m.To)
		tier := p.e.member(volume).Spec.Tier
		for _, r := range [...]room{{volume: volume}, {share: share, tier: tier}} {
			if p.credited[r] || r.volume == 0 && p.shares[share].Left(tier) == math.MaxInt64 {
				continue
			}
			p.credited[r] = true
			search := p.e.newSearch(p.set, r, math.MaxInt64)
			if _, err := search.run(ctx); err != nil {
				return false, err
			}
			if made = made || search.seen > 0; r.volume != 0 {
				p.cluster.Credit(m.To, search.seen)
			} else {
				p.shares[share].Spend(tier, -search.seen)
			}
		}
	}
	return made, nil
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
