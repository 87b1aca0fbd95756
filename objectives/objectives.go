// Package objectives holds what admins ask of their files: where copies must be, where they must
// not be, and how safe. It parses, validates and matches, and does no I/O.
//
// A Set never changes once parsed, and is safe for concurrent use. A nil *Set is empty. Paths are
// namespace paths that start with their share, such as /ai/runs/7, and may hold any bytes.
package objectives

import (
	"fmt"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/yamlfile"
)

// SpreadHost is the default Spread: copies count if they are on different hosts.
const SpreadHost = "host"

// Objective is one entry of an objectives file. Callers must not change it.
type Objective struct {
	Name string

	// PlaceOn asks for one copy on each selector.
	PlaceOn []Selector
	// ExcludeFrom forbids a copy on any of the selectors.
	ExcludeFrom []Selector
	// ConfineTo, unless it is empty, forbids a copy outside all of the selectors.
	ConfineTo []Selector

	// Copies asks for at least so many, in different Spread domains. Zero asks for none.
	Copies int
	// Spread is SpreadHost or the key of a label.
	Spread string
	// Durability is in nines. Zero asks for none.
	Durability float64

	paths, except []glob
	spreadAt      yamlfile.Pos
}

// Set is the objectives of one file.
type Set struct {
	objectives []*Objective
}

func (s *Set) all() []*Objective {
	if s == nil {
		return nil
	}
	return s.objectives
}

// Len returns the number of objectives.
func (s *Set) Len() int { return len(s.all()) }

// Names returns the objectives' names in the file's order.
func (s *Set) Names() []string {
	names := make([]string, s.Len())
	for i, o := range s.all() {
		names[i] = o.Name
	}
	return names
}

// Match returns, in the file's order, the objectives that cover any of a file's names.
func (s *Set) Match(paths ...string) []*Objective {
	var matched []*Objective
	for _, o := range s.all() {
		if slices.ContainsFunc(paths, o.covers) {
			matched = append(matched, o)
		}
	}
	return matched
}

func (o *Objective) covers(path string) bool {
	return relate(o.paths, path) == covered && relate(o.except, path) != covered
}

// Reaches reports whether any objective could match dir or something under it. A walk may skip the
// folders for which it is false.
func (s *Set) Reaches(dir string) bool {
	return slices.ContainsFunc(s.all(), func(o *Objective) bool {
		return relate(o.paths, dir) != apart && relate(o.except, dir) != covered
	})
}

// Affected returns the fewest literal paths, sorted, at or under which an objective that was added,
// removed or changed can match. A path may be "/", may name a file, and need not exist.
func Affected(before, after *Set) []string {
	prefixes := map[string]bool{}
	for _, o := range append(before.without(after), after.without(before)...) {
		for _, g := range o.paths {
			prefixes[g.prefix()] = true
		}
	}
	var fewest []string
	for prefix := range prefixes {
		if !hasAncestor(prefixes, prefix) {
			fewest = append(fewest, prefix)
		}
	}
	slices.Sort(fewest)
	return fewest
}

func hasAncestor(paths map[string]bool, path string) bool {
	for path != "/" {
		path = path[:max(strings.LastIndexByte(path, '/'), 1)]
		if paths[path] {
			return true
		}
	}
	return false
}

// without returns the objectives of s that have no equal in other.
func (s *Set) without(other *Set) []*Objective {
	known := map[string]bool{}
	for _, o := range other.all() {
		known[o.meaning()] = true
	}
	return slices.DeleteFunc(slices.Clone(s.all()), func(o *Objective) bool { return known[o.meaning()] })
}

// meaning is equal for objectives that differ only in layout. Every key must be part of it.
func (o *Objective) meaning() string {
	return fmt.Sprintf("%q %q %q %q %q %q %d %q %g", o.Name, sorted(o.paths), sorted(o.except),
		sorted(o.PlaceOn), sorted(o.ExcludeFrom), sorted(o.ConfineTo), o.Copies, o.Spread, o.Durability)
}

func sorted[T fmt.Stringer](items []T) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}
