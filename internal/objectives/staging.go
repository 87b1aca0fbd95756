package objectives

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/hostlist"
)

// ParseNodes is ParseSelector, and also reads a job's hosts as Slurm lists them: gpu[01-04],big7.
func ParseNodes(text string) (Selector, error) {
	text = afterComma.ReplaceAllString(strings.TrimSpace(text), ",")
	parts := nodeList.FindAllString(text, -1)
	if len(parts) < 2 || strings.Join(parts, ",") != text || strings.Contains(text, "=") {
		return ParseSelector(text)
	}
	s := Selector{kind: byHostList, text: strings.ToLower(text), names: map[string]bool{}}
	for _, part := range parts {
		if one, _ := parseSelector(part); one.kind != byName && one.kind != byHostList {
			return Selector{}, fmt.Errorf("%q is not a host or a volume, so it cannot be in a list; give it alone", part)
		}
		names, err := hostlist.Expand(strings.ToLower(part))
		if err == nil && len(s.names)+len(names) > hostlist.Max {
			err = fmt.Errorf("the list has more than %d hosts", hostlist.Max)
		}
		if err != nil {
			return Selector{}, err
		}
		for _, name := range names {
			s.names[name] = true
		}
	}
	return s, nil
}

var (
	nodeList   = regexp.MustCompile(`(?:[^,\[\]\s]|\[[^\]]*\])+`)
	afterComma = regexp.MustCompile(`,\s+`)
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
