package objectives

import (
	"slices"
	"strings"
)

// Staging returns the objective that keeps a path, taken literally, on a selector for one job: one
// copy or, with every, one on each host.
func Staging(name, path string, on Selector, every bool) *Objective {
	var g glob
	for text := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		g = append(g, segment{text: text, literal: true})
	}
	o := &Objective{Name: "staging " + name, Spread: SpreadHost, Priority: MaxPriority, paths: []glob{g}, staging: true}
	if every {
		o.PlaceOnEvery = []Selector{on}
	} else {
		o.PlaceOn = []Selector{on}
	}
	return o
}

// IsStaging reports whether Staging made the objective.
func (o *Objective) IsStaging() bool { return o.staging }

// written returns the objectives that came from the file.
func (s *Set) written() []*Objective {
	all := s.all()
	if i := slices.IndexFunc(all, (*Objective).IsStaging); i >= 0 {
		return all[:i]
	}
	return all
}

// WithStagings returns the file's objectives, followed by these stagings in place of any others.
func (s *Set) WithStagings(stagings []*Objective) *Set {
	return &Set{slices.Concat(s.written(), stagings)}
}
