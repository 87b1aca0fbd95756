package objectives

import (
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/yamlfile"
)

const maxNewest = 10_000

// Marker is a file whose presence completes a set.
type Marker struct {
	// Name is below the set or, for a pointer, beside it. A pointer completes the set that it names.
	Name    string
	Pointer bool
}

// String returns the marker as it is written.
func (m Marker) String() string {
	if m.Pointer {
		return "../" + m.Name
	}
	return m.Name
}

func parseMarker(text string) (Marker, error) {
	name, pointer := strings.CutPrefix(strings.TrimPrefix(text, "./"), "../")
	names := strings.Split(name, "/")
	switch {
	case slices.ContainsFunc(names, func(n string) bool { return n == "" || n == "." || n == ".." }), pointer && len(names) > 1:
		return Marker{}, fmt.Errorf("%q is not a name in the set or beside it; write one such as .metadata or ../latest", text)
	case strings.ContainsAny(name, "*?"):
		return Marker{}, fmt.Errorf("%q has a wildcard; write the whole name of the file that is written last", text)
	case strings.Contains(name, ", "):
		return Marker{}, fmt.Errorf("%q looks like several names; write a list, as in [.metadata, ../latest]", text)
	}
	return Marker{name, pointer}, nil
}

func markers(n *yamlfile.Node) (all []Marker) {
	for _, item := range n.Some() {
		m, _ := yamlfile.As(item, parseMarker)
		all = append(all, m)
	}
	return all
}

func (o *Objective) checkSets() error {
	switch {
	case !o.hasSets():
	case o.Newest > 0 && o.ExceptNewest > 0:
		return errors.New("has both newest and except_newest; write two objectives")
	case slices.ContainsFunc(o.paths, func(g glob) bool { return len(g) < 2 || g[len(g)-1].anyDepth() }):
		return errors.New("needs a path that matches each set, such as /ai/runs/*/checkpoint-*")
	}
	return nil
}

// nested returns two objectives of which the first has sets inside those of the second, or nil.
// It may miss a pair whose globs meet only in an unusual name.
func (s *Set) nested() (inner, outer *Objective) {
	all, budget := slices.DeleteFunc(slices.Clone(s.all()), func(o *Objective) bool { return !o.hasSets() }), maxComparisons
	for _, inner := range all {
		for _, g := range inner.paths {
			example := g.example()
			for _, outer := range all {
				if budget -= len(outer.paths) * len(g); budget < 0 {
					return nil, nil
				}
				if set := outer.SetOf(example); set != "" && len(set) < len(inner.SetOf(example)) {
					return inner, outer
				}
			}
		}
	}
	return nil, nil
}

// hasSets reports whether each thing that the objective's paths match is a set.
func (o *Objective) hasSets() bool { return o.Ranks() || len(o.CompleteWhen) > 0 }

// Ranks reports whether the objective applies only to the newest sets, or only to the older ones.
func (o *Objective) Ranks() bool { return o.Newest+o.ExceptNewest > 0 }

// SetOf returns the path of the set that a path is or is in, or "". A share is never a set.
func (o *Objective) SetOf(path string) string {
	if !o.hasSets() || !o.Covers(path) {
		return ""
	}
	for {
		above := path[:strings.LastIndexByte(path, '/')]
		if above == "" {
			return ""
		}
		if relate(o.paths, above) != covered {
			return path
		}
		path = above
	}
}

// Ranking is equal for objectives that call the same sets the newest. It is stored.
func (o *Objective) Ranking() uint64 { return o.ranking }

func (o *Objective) hashRanking() uint64 {
	h := fnv.New64a()
	for _, list := range [][]string{sorted(o.paths), sorted(o.except), sorted(o.CompleteWhen)} {
		fmt.Fprintf(h, "%d\x00%s\x00", len(list), strings.Join(list, "\x00"))
	}
	fmt.Fprint(h, o.Newest+o.ExceptNewest)
	return h.Sum64()
}

// Rank is where a set stands among those in its folder. The values are stored.
type Rank uint8

// The ranks. An incomplete set is Newest until it has been abandoned.
const (
	Unranked Rank = 0
	Newest   Rank = 1
	Older    Rank = 2
)

// selects reports whether the objective is about the file at a path that it covers.
func (o *Objective) selects(f File, path string) bool {
	if !o.Ranks() {
		return true
	}
	set := o.SetOf(path)
	if set == "" {
		return false
	}
	rank := f.Rank(o, set)
	return rank == Newest && o.Newest > 0 || rank == Older && o.ExceptNewest > 0
}

// Ages reports whether files come under the objective by growing old or idle.
func (o *Objective) Ages() bool {
	return o.ExceptNewest > 0 || o.when != nil && len(o.when.ages)+len(o.when.idles) > 0
}
