package policies

import (
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/policies/internal/plan"
)

// Arrivals returns a function that sees each new file of one source just before a transaction stores it in a
// folder. If all that evaluating it could find is that it is aligned, it gets that verdict and is no longer due,
// which saves reading and storing it again.
//
// It must be called in that transaction. Then any later change of objectives or volumes finds the file.
func (e *Engine) Arrivals(v *namespace.View, dir *namespace.Inode) func(name string, ino *namespace.Inode) {
	paths, err := v.Paths(dir)
	if err != nil || len(paths) == 0 {
		return func(string, *namespace.Inode) {}
	}
	set, folder := e.objectives.Load(), e.roots[dir.ID.Share()]+paths[0]+"/"
	var unmatched *plan.Plan // all files with bytes and no objective have the same
	return func(name string, ino *namespace.Inode) {
		path, volume := folder+name, ino.Copies[0].Volume
		for o := range set.All() {
			if o.SetOf(path) != "" {
				return
			}
		}
		matched := set.Match(path)
		if !e.isUp(volume) || e.isRetiring(volume) || slices.ContainsFunc(matched, func(o *objectives.Objective) bool { return o.When() != "" }) {
			return
		}
		p, plain := unmatched, len(matched) == 0 && ino.Size > 0
		if p == nil || !plain {
			if p = new(e.planNow(ino, e.describe(ino), matched)); plain {
				unmatched = p
			}
		}
		if p.Aligned && len(p.Add)+len(p.Drop)+len(p.Blocked) == 0 {
			ino.Safe, ino.Due = p.Safe, time.Time{}
		}
	}
}
