package objectives

import (
	"iter"
	"slices"
	"strings"
)

// maxComparisons bounds the work of Rivals, which is quadratic in the globs.
const maxComparisons = 1_000_000

// Rivals yields pairs of objectives that some file would match together, and of which one prohibits
// something. It may miss a pair whose globs meet only in an unusual name.
func (s *Set) Rivals() iter.Seq2[*Objective, *Objective] {
	return func(yield func(a, b *Objective) bool) {
		budget := maxComparisons
		for i, a := range s.all() {
			for _, b := range s.all()[i+1:] {
				// Two different conditions are most often written to exclude each other.
				apart := a.when != nil && b.when != nil && a.When() != b.When() || a.leavesOut(b) || b.leavesOut(a)
				if !apart && (a.prohibits() || b.prohibits()) && overlap(a, b, &budget) && !yield(a, b) {
					return
				}
			}
		}
	}
}

func (o *Objective) leavesOut(newest *Objective) bool {
	return newest.Newest > 0 && o.ExceptNewest >= newest.Newest
}

func (o *Objective) prohibits() bool { return len(o.ExcludeFrom)+len(o.ConfineTo) > 0 }

// overlap looks for a path that both cover.
func overlap(a, b *Objective, budget *int) bool {
	both := func(path string) bool { return a.Covers(path) && b.Covers(path) }
	for _, g := range a.paths {
		for _, h := range b.paths {
			if *budget -= len(a.paths) + len(a.except) + len(b.paths) + len(b.except); *budget < 0 {
				return false
			}
			if x, y := g.example(), h.example(); slices.ContainsFunc([]string{x, y, x + y, y + x}, both) {
				return true
			}
		}
	}
	return false
}

// example returns a path that the glob is likely to match: * and ? match themselves.
func (g glob) example() string {
	var path strings.Builder
	for _, s := range g {
		path.WriteString("/" + s.text)
	}
	return path.String()
}
