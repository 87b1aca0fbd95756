package fleet

import (
	"context"
	"fmt"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
)

// Replace takes in a new, empty disk at the URL of a volume, under its name and a new number.
func (f *Fleet) Replace(ctx context.Context, selector string) (report.Change, error) {
	f.membership.Lock()
	defer f.membership.Unlock()
	old, err := f.pick(selector)
	if err != nil {
		return report.Change{}, err
	}
	var specs []tiers.Spec
	for _, v := range old {
		if SpecOf(v).Source != "" {
			return report.Change{}, report.BadInput("volume %s is an adopted source, and has no disk to replace; remove it, and adopt again", v.Name)
		}
		if f.member(v.ID) == nil {
			return report.Change{}, report.BadInput("volume %s is not in the configuration; put it back first", v.Name)
		}
		specs = append(specs, SpecOf(v))
	}
	if refusal, err := f.refusalOfAll(ctx, old); refusal.Left != nil || err != nil {
		return refusal, err
	}
	all, err := f.claim(ctx, specs)
	if err != nil {
		return report.Change{}, err
	}
	for i, n := range all {
		if n.record.Added = old[i].Added; n.err != nil {
			closeAll(all)
			return report.Change{}, fmt.Errorf("nothing was replaced: %w", f.whose(n))
		}
	}
	if refusal, err := f.retireElsewhere(ctx, old, all); refusal.Left != nil || err != nil {
		closeAll(all)
		return refusal, err
	}
	if refusal, err := f.replace(ctx, old, all); refusal.Left != nil || err != nil {
		f.noteUnfinished(&refusal)
		return refusal, err
	}
	return f.welcome(ctx, all), nil
}

// replace is this group's part of Replace. It takes over the successors' volumes.
func (f *Fleet) replace(ctx context.Context, old []namespace.Volume, successors []*newcomer) (report.Change, error) {
	refusal, err := f.retire(ctx, old, successors)
	if refusal.Left != nil || err != nil {
		closeAll(successors)
		return refusal, err
	}
	for _, v := range old {
		_ = f.member(v.ID).Volume.Close() // its disk is gone
		_ = f.forgetGarbage(v.ID, nil)    // or else sweep will
	}
	return refusal, nil
}
