package policies

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/policies/internal/plan"
)

// pace is what schedule, within and priority make of the objectives that a file fails.
type pace struct {
	// waiting are those whose schedule has not come, and start is when the first of them does.
	waiting []*objectives.Objective
	start   time.Time
	// waitingSince, behind and deadline are for the inode.
	waitingSince, behind, deadline time.Time
	priority                       int
}

func isPaced(o *objectives.Objective) bool { return o.Scheduled() || o.Within > 0 || o.Priority != 0 }

// paceOf takes a failure that is not on record yet to have begun at noticed. Because the start of
// a wait is stored, a run that passes while the mds is down has come when it is back.
func paceOf(c *plan.Cluster, file plan.File, ino *namespace.Inode, applying []*objectives.Objective, noticed, now time.Time) (p pace) {
	if !slices.ContainsFunc(applying, isPaced) {
		return p
	}
	failed := slices.DeleteFunc(slices.Clone(applying), func(o *objectives.Objective) bool { return c.Meets(file, o) })
	for i, o := range failed {
		if i == 0 || o.Priority > p.priority {
			p.priority = o.Priority
		}
		var start time.Time
		if o.Scheduled() {
			p.waitingSince = cmp.Or(ino.Waiting, noticed)
			if start = o.Start(p.waitingSince); start.After(now) {
				p.waiting, p.start = append(p.waiting, o), soonest(p.start, start)
			}
		}
		if o.Within > 0 {
			p.behind = cmp.Or(ino.Behind, noticed)
			p.deadline = soonest(p.deadline, cmp.Or(start, p.behind).Add(o.Within))
		}
	}
	return p
}

// soonest returns the earliest of the times that are set, or zero.
func soonest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

// keepPace brings the file's timers up to date with its copies.
func (f *evaluation) keepPace() {
	f.pace = paceOf(f.loop.outlook.cluster, f.e.describe(f.ino), f.ino, f.objectives, f.noticed, f.tx.Now)
	f.ino.Waiting, f.ino.Behind, f.ino.Deadline = f.pace.waitingSince, f.pace.behind, f.pace.deadline
	f.ino.Alarm = soonest(f.flips, f.pace.start)
}

// planNow returns a file's plan as the loop would make it now, for those who only look.
func (e *Engine) planNow(ino *namespace.Inode, file plan.File, applying []*objectives.Objective) plan.Plan {
	cluster, now := e.volumes.picture().cluster, time.Now()
	pace := paceOf(cluster, file, ino, applying, now, now)
	p := cluster.PlanWaiting(file, applying, pace.waiting)
	e.noteShape(&p, ino, applying)
	for _, o := range pace.waiting {
		p.Blocked = append(p.Blocked, fmt.Sprintf("%q waits for its schedule, until %s", o.Name, o.Start(pace.waitingSince).Format(time.RFC3339)))
	}
	return p
}
