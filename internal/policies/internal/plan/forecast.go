package plan

import (
	"cmp"
	"slices"

	"github.com/terracefs/terrace/internal/objectives"
)

// Move is one copy to make.
type Move struct{ From, To uint32 }

// Forecast is all that would happen to a file if every copy succeeded.
type Forecast struct {
	Moves []Move
	Drops []uint32
	// File and Plan are how it would end.
	File File
	Plan Plan
}

// Forecast plans for a file until nothing is left to do. It debits and credits the cluster and the
// file's share as it goes, so they must not be ones that real work is planned on.
func (c *Cluster) Forecast(f File, objs []*objectives.Objective) Forecast {
	var fc Forecast
	f.Copies, f.Incoming, f.Reading = slices.Clone(f.Copies), nil, nil
	for {
		p := c.Plan(f, objs)
		if len(p.Add)+len(p.Drop) == 0 {
			fc.File, fc.Plan = f, p
			return fc
		}
		for _, id := range p.Add {
			source, chosen := p.From[id]
			if !chosen {
				source = c.nearest(f.Copies, c.byID[id]).ID
			}
			fc.Moves = append(fc.Moves, Move{source, id})
			c.Debit(id, f.Size)
			f.Share.Spend(c.byID[id].Tier, f.Size)
		}
		for _, id := range p.Drop {
			c.Credit(id, f.Size)
			f.Share.Spend(c.byID[id].Tier, -f.Size)
		}
		fc.Drops = append(fc.Drops, p.Drop...)
		f.Copies = append(filter(f.Copies, func(id uint32) bool { return !slices.Contains(p.Drop, id) }), p.Add...)
	}
}

// nearest returns the good copy that a mover would read: on the target's host, or else the fastest.
func (c *Cluster) nearest(copies []uint32, target *volume) *volume {
	cost := func(v *volume) int {
		if v.domain == target.domain {
			return 0
		}
		return 1 + v.Tier.Rank()
	}
	good := filter(c.appendCounted(nil, copies), func(v *volume) bool { return v.State == Up })
	return slices.MinFunc(good, func(a, b *volume) int { return cmp.Compare(cost(a), cost(b)) })
}
