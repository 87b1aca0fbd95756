package objectives

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/terracefs/terrace/internal/yamlfile"
)

// Check holds the selectors against the cluster's volumes. A set with an error must not be put in
// force: a selector that names nothing is most likely a slip, and in confine_to it would forbid
// every volume. Warnings are for what may be meant, such as a tier that has no volume yet.
func (s *Set) Check(volumes []Volume) (warnings []string, err error) {
	c := checker{volumes: volumes, words: map[string]bool{}, labels: map[string]bool{}, keys: map[string]bool{}}
	for _, v := range volumes {
		for _, name := range v.knownAs() {
			c.words[name] = true
		}
		for key, value := range v.Labels {
			c.keys[key], c.labels[key+"="+value] = true, true
		}
	}
	delete(c.words, "")
	for _, o := range s.written() {
		for _, selector := range o.selectors() {
			c.selector(selector)
		}
		if o.Spread != SpreadHost && !c.keys[o.Spread] {
			c.fail(o.spreadAt, "no volume has the label", o.Spread, []string{SpreadHost}, c.keys)
		}
	}
	if inner, outer := s.nested(); inner != nil {
		err = fmt.Errorf("the sets of %q are inside those of %q; let only one of them have newest, except_newest or complete_when", inner.Name, outer.Name)
	}
	return c.warnings, errors.Join(c.problems.Err(), err)
}

type checker struct {
	volumes []Volume
	// What the volumes offer: names and hosts, key=value labels, and the labels' keys.
	words, labels, keys map[string]bool

	warnings []string
	problems yamlfile.Problems
}

func (c *checker) selector(s Selector) {
	switch s.kind {
	case byWriter, byReaders:
		if !c.hasTier("nvme") {
			c.warn(s.at.Problemf("no volume is in the tier nvme, so %s selects nothing", s))
		}
	case byTier:
		if !c.hasTier(s.text) {
			c.warn(s.at.Problemf("no volume is in the tier %s", s.text))
		}
	case byLabel:
		if !c.labels[s.text] {
			c.fail(s.at, "no volume has the label", s.text, nil, c.labels)
		}
	case byName:
		if !c.words[s.text] {
			c.fail(s.at, "no volume, host or tier is called", s.text, append(slices.Clone(tierNames), writerWord, readersWord), c.words)
		}
	case byHostList:
		c.hostList(s)
	}
}

func (c *checker) hostList(s Selector) {
	missing := slices.DeleteFunc(slices.Sorted(maps.Keys(s.names)), func(name string) bool { return c.words[name] })
	switch {
	case len(missing) == len(s.names):
		c.fail(s.at, s.text+" matches no volume: none is on a host such as", missing[0], nil, c.words)
	case len(missing) > 0:
		c.warn(s.at.Problemf("%d of the %d hosts in %s have no volume, such as %s", len(missing), len(s.names), s.text, missing[0]))
	}
}

func (c *checker) hasTier(tier string) bool {
	return slices.ContainsFunc(c.volumes, func(v Volume) bool { return v.Tier == tier })
}

func (c *checker) warn(p yamlfile.Problem) { c.warnings = append(c.warnings, p.Error()) }

func (c *checker) fail(at yamlfile.Pos, what, word string, fixed []string, known map[string]bool) {
	// A suggestion compares the word with every name, so only the problems that are shown get one.
	const suggestions = 50
	fix := "add it to a volume in the configuration"
	if len(fixed)+len(known) > 0 && len(c.problems) < suggestions {
		fix = yamlfile.Suggest(word, slices.Concat(fixed, slices.Sorted(maps.Keys(known))))
	}
	c.problems = append(c.problems, at.Problemf("%s %q; %s", what, word, fix))
}
