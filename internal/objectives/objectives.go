// Package objectives holds what admins ask of their files: where copies must be, where they must
// not be, and how safe. It parses, validates and matches, and does no I/O.
//
// A Set never changes once parsed, and is safe for concurrent use. A nil *Set is empty. Paths are
// namespace paths that start with their share, such as /ai/runs/7, and may hold any bytes.
package objectives

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/terracefs/terrace/internal/schedule"
	"github.com/terracefs/terrace/internal/units"
	"github.com/terracefs/terrace/internal/yamlfile"
)

// SpreadHost is the default Spread: copies count if they are on different hosts.
const SpreadHost = "host"

// MaxPriority bounds an objective's Priority.
const MaxPriority = 100

// Objective is one entry of an objectives file. Callers must not change it.
type Objective struct {
	Name string

	// Newest limits the objective to so many of the complete sets in each folder, and the sets that
	// are being written. ExceptNewest limits it to the others. Zero is no limit.
	Newest, ExceptNewest int
	// CompleteWhen lists the markers, any of which completes a set.
	CompleteWhen []Marker

	// PlaceOn asks for one copy on each selector.
	PlaceOn []Selector
	// PlaceOnEvery asks for a copy on every host that any of the selectors picks a volume of.
	PlaceOnEvery []Selector
	// ReadSpeed asks for a copy on a volume that reads so many bytes per second. Zero asks for none.
	ReadSpeed int64
	// ExcludeFrom forbids a copy on any of the selectors.
	ExcludeFrom []Selector
	// ConfineTo, unless it is empty, forbids a copy outside all of the selectors.
	ConfineTo []Selector

	// Copies asks for at least so many, in different Spread domains. Zero asks for none.
	Copies int
	// Spread is SpreadHost or the key of a label.
	Spread string
	// Durability and Availability are in nines. Zero asks for none.
	Durability, Availability float64

	// Pack asks for small files to be kept in packs. See PacksOn.
	Pack bool

	// Within is how long a file may fail the objective before it is overdue. Zero means for ever.
	Within time.Duration
	// Priority orders the backlog, the highest first. It lies within ±MaxPriority.
	Priority int

	schedule      *schedule.Schedule
	paths, except []glob
	when          *condition
	spreadAt      yamlfile.Pos
	ranking       uint64
	staging       bool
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

// All yields the objectives in the file's order.
func (s *Set) All() iter.Seq[*Objective] { return slices.Values(s.all()) }

// Len returns the number of objectives, apart from stagings.
func (s *Set) Len() int { return len(s.written()) }

// Names returns the objectives' names in the file's order.
func (s *Set) Names() []string {
	names := make([]string, s.Len())
	for i, o := range s.written() {
		names[i] = o.Name
	}
	return names
}

// Match returns, in the file's order, the objectives that cover any of a file's names, whatever
// their conditions say.
func (s *Set) Match(paths ...string) []*Objective {
	var matched []*Objective
	for _, o := range s.all() {
		if slices.ContainsFunc(paths, o.Covers) {
			matched = append(matched, o)
		}
	}
	return matched
}

// Covers reports whether a path is among those that the objective is about.
func (o *Objective) Covers(path string) bool {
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
	return prefixesOf(append(before.without(after), after.without(before)...))
}

// Prefixes is like Affected, for the objectives that keep chooses.
func (s *Set) Prefixes(keep func(*Objective) bool) []string {
	return prefixesOf(slices.DeleteFunc(slices.Clone(s.all()), func(o *Objective) bool { return !keep(o) }))
}

func prefixesOf(objectives []*Objective) []string {
	prefixes := map[string]bool{}
	for _, o := range objectives {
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
	return fmt.Sprintf("%q %q %q %q %q", o.Name, sorted(o.paths), sorted(o.except), o.When(), o.Asks())
}

// Asks lists what the objective asks for, one key to a line, in a standard spelling.
func (o *Objective) Asks() []string {
	var asks []string
	add := func(given bool, format string, args ...any) {
		if given {
			asks = append(asks, fmt.Sprintf(format, args...))
		}
	}
	list := func(key string, selectors []Selector) {
		add(len(selectors) > 0, "%s: %s", key, strings.Join(sorted(selectors), ", "))
	}
	add(o.Newest > 0, "newest: %d", o.Newest)
	add(o.ExceptNewest > 0, "except_newest: %d", o.ExceptNewest)
	add(len(o.CompleteWhen) > 0, "complete_when: %s", strings.Join(sorted(o.CompleteWhen), ", "))
	list("place_on", o.PlaceOn)
	list("place_on_every", o.PlaceOnEvery)
	list("exclude_from", o.ExcludeFrom)
	list("confine_to", o.ConfineTo)
	add(o.Copies > 0, "copies: %d, spread by %s", o.Copies, o.Spread)
	add(o.Durability > 0, "durability: %g", o.Durability)
	add(o.Availability > 0, "availability: %g", o.Availability)
	add(o.ReadSpeed > 0, "read_speed: %sB/s", humanize.SI(float64(o.ReadSpeed), ""))
	add(o.Pack, "pack: true")
	add(o.Within > 0, "within: %s", units.FormatDuration(o.Within))
	add(o.Priority != 0, "priority: %d", o.Priority)
	add(o.Scheduled(), "schedule: %s", o.schedule)
	return asks
}

// Scheduled reports whether the objective's moves wait for a schedule.
func (o *Objective) Scheduled() bool { return o.schedule != nil }

// Start returns when the moves may start for a file that has failed the objective since a time.
func (o *Objective) Start(since time.Time) time.Time {
	if o.schedule == nil {
		return since
	}
	return o.schedule.Next(since)
}

// FollowsReaders reports whether any of the objective's selectors is readers.
func (o *Objective) FollowsReaders() bool {
	return slices.ContainsFunc(o.selectors(), Selector.IsReaders)
}

func (o *Objective) selectors() []Selector {
	return slices.Concat(o.PlaceOn, o.PlaceOnEvery, o.ExcludeFrom, o.ConfineTo)
}

func sorted[T fmt.Stringer](items []T) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}
