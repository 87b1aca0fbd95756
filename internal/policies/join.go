package policies

import (
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/policies/internal/plan"
	"github.com/terracefs/terrace/internal/tiers"
)

// welcome makes due the files that want a copy on every host, or on each reader, when a volume that they could be on
// is new, changed or back from being gone. No sweep finds them: they are aligned, and not on it.
// It runs before the standings are stored, so a crash repeats it.
func (l *loop) welcome(standings map[namespace.VolumeID]string) error {
	joined, nvmeJoined := make(map[int]bool), false
	var volumes []objectives.Volume
	for i, m := range l.e.opts.Volumes.All() {
		volumes = append(volumes, selectableAs(m.Spec))
		id := namespace.VolumeID(m.ID)
		if standings[id] == "" || l.standings[id] == standings[id] {
			continue
		}
		stored, err := l.e.ns.Setting(standingSetting(id))
		if err != nil {
			return err
		}
		if joins(string(stored), standings[id]) {
			joined[i], nvmeJoined = true, nvmeJoined || m.Spec.Tier == tiers.NVMe
		}
	}
	if len(joined) == 0 {
		return nil
	}
	picksOne := func(s objectives.Selector) bool {
		return slices.ContainsFunc(s.Select(volumes), func(i int) bool { return joined[i] })
	}
	return l.e.makeAllDue(l.e.objectives.Load().Prefixes(func(o *objectives.Objective) bool {
		return slices.ContainsFunc(o.PlaceOnEvery, picksOne) || nvmeJoined && o.FollowsReaders()
	}))
}

func joins(before, after string) bool {
	wasState, was, _ := strings.Cut(before, " ")
	state, is, _ := strings.Cut(after, " ")
	return state != stateNames[plan.Gone] && (wasState == stateNames[plan.Gone] || was != is)
}
