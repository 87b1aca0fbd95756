package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/tiers"
)

// maxPairs bounds how many pairs of objectives a review plans for.
const maxPairs = 2000

// Review warns of the objectives that could not be met, alone or in pairs, even if every volume were
// up and empty. It finds them by planning for an imagined file.
func Review(set *objectives.Set, volumes []Volume) (warnings []string) {
	if len(volumes) == 0 {
		return nil
	}
	volumes = slices.Clone(volumes)
	for i := range volumes {
		volumes[i].State, volumes[i].Total = Up, 0
	}
	c, impossible := NewCluster(volumes), map[*objectives.Objective]bool{}
	for o := range set.All() {
		if why := c.obstacle(o); why != "" {
			impossible[o], warnings = true, append(warnings, fmt.Sprintf("%q cannot be met: %s", o.Name, why))
		}
	}
	pairs := 0
	for a, b := range set.Rivals() {
		if pairs++; pairs > maxPairs {
			return append(warnings, fmt.Sprintf("only %d pairs of objectives were checked for contradictions", maxPairs))
		}
		if impossible[a] || impossible[b] {
			continue
		}
		if why := c.obstacle(a, b); why != "" {
			warnings = append(warnings, fmt.Sprintf("%q contradicts %q: %s", a.Name, b.Name, why))
		}
	}
	return warnings
}

// obstacle says what keeps a file from meeting the objectives. It tries the first and the last
// writer, so that what goes wrong on one host alone is not held against them, and each source.
func (c *Cluster) obstacle(objs ...*objectives.Objective) (why string) {
	starts := filter(c.all.members, func(v *volume) bool { return v.Tier == tiers.NVMe })
	if len(starts) == 0 {
		starts = c.all.members
	}
	sources := filter(c.all.members, func(v *volume) bool { return v.Adopted })
	for _, v := range append(sources, starts[len(starts)-1], starts[0]) {
		end := c.Forecast(File{Size: 1, Writer: v.Host, Readers: []string{v.Host}, Copies: []uint32{v.ID}}, objs).Plan
		if end.Aligned {
			return ""
		}
		why = strings.Join(end.Blocked, "; ")
	}
	return why
}
