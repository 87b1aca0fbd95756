package plan

import (
	"slices"

	"github.com/terracefs/terrace/internal/objectives"
)

// PlanWaiting is Plan for a file some of whose objectives wait for their schedule. Those cause no
// move, but a copy that they need is still not dropped, and the file is judged by them all.
func (c *Cluster) PlanWaiting(f File, objs, waiting []*objectives.Objective) Plan {
	p := c.Plan(f, objs)
	if len(waiting) == 0 {
		return p
	}
	now := c.Plan(f, filter(objs, func(o *objectives.Objective) bool { return !slices.Contains(waiting, o) }))
	p.Add, p.From = now.Add, now.From
	p.Drop = filter(p.Drop, func(id uint32) bool { return slices.Contains(now.Drop, id) })
	return p
}
