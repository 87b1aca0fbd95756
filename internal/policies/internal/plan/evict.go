package plan

import (
	"slices"

	"github.com/terracefs/terrace/internal/objectives"
)

// Eviction is what it takes to free the room that a file has on one volume. The zero value means
// that the copy must stay.
type Eviction struct {
	// Drop is set if the copy can go now.
	Drop bool
	// Add lists the slower volumes that must first get a copy, and Awaits is set if one is on its way.
	Add    []uint32
	Awaits bool
}

// Possible reports whether the room will be freed.
func (e Eviction) Possible() bool { return e.Drop || e.Awaits || len(e.Add) > 0 }

// Evict plans to take a file off a volume that needs the room. A copy that a placement asks for stays,
// and no file becomes less safe. With demote, a copy that only safety needs is replaced on a slower tier.
func (c *Cluster) Evict(f File, objs []*objectives.Objective, from uint32, demote bool) Eviction {
	p, v := c.newPlanner(f, objs), c.byID[from]
	if !slices.Contains(p.good, v) {
		return Eviction{}
	}
	// A copy that is prohibited, or on a closed volume, may be gone itself before long.
	stays := func(o *volume) bool { return o != v && o.State == Up && o.open() && p.bans.allow(o) }
	p.needs = append(p.needs, need{amount: 1, worth: func([]*volume, *volume) float64 { return 1 }})
	if safe(p.counted) {
		p.needs = append(p.needs, staySafe(asker{}))
	}
	if p.whyKeep(v, filter(p.good, stays)) == "" {
		return Eviction{Drop: true}
	}
	if !demote {
		return Eviction{}
	}
	p.relied = filter(p.future, stays)
	slower := func(o *volume) bool { return o.Tier.Rank() > v.Tier.Rank() && p.bans.allow(o) }
	p.protect(c.candidates(p.bans), slower)
	if !safe(p.counted) && safe(p.future) { // it will be safe when it is next looked at
		p.needs = append(p.needs, staySafe(asker{}))
		p.protect(c.candidates(p.bans), slower)
	}
	if p.whyKeep(v, p.relied) != "" {
		return Eviction{}
	}
	return Eviction{Add: p.plan.Add, Awaits: len(p.plan.Add) == 0}
}
