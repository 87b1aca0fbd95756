package objectives

import (
	"fmt"
	"math/bits"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const (
	// maxSegments lets the positions in a glob fit the bits of a uint64.
	maxSegments = 63
	// maxAlternatives bounds what the braces of one pattern expand to.
	maxAlternatives = 256
)

// glob is a pattern without braces, split at its slashes. It is matched one name at a time, which
// also tells whether something further down could match, and takes linear time whatever it holds.
type glob []segment

type segment struct {
	text    string // without escapes, if literal
	literal bool
}

func (s segment) anyDepth() bool { return !s.literal && s.text == "**" }

// parseGlobs reads one pattern of path or except.
func parseGlobs(pattern string) ([]glob, error) {
	switch {
	case strings.HasPrefix(pattern, "/"), strings.HasPrefix(pattern, "**/"), pattern == "**":
	case strings.HasPrefix(pattern, "*"):
		return nil, fmt.Errorf("%q does not start with a share; write %q to match at any depth", pattern, "/**/"+pattern)
	default:
		return nil, fmt.Errorf("%q does not start with /; write the share first, as in %q", pattern, "/"+strings.TrimPrefix(pattern, "./"))
	}
	if !doublestar.ValidatePattern(pattern) {
		return nil, fmt.Errorf(`%q is not a valid glob; close each [ and {, or put \ before it`, pattern)
	}
	if strings.Contains(pattern, ", /") || strings.Contains(pattern, " - /") {
		return nil, fmt.Errorf(`%q looks like several paths; write a list, as in [/a, /b]`, pattern)
	}
	var globs []glob
	for todo := []string{pattern}; len(todo) > 0; todo = todo[1:] {
		if len(globs)+len(todo) > maxAlternatives {
			return nil, fmt.Errorf("%q expands to more than %d patterns; use * in place of some braces", pattern, maxAlternatives)
		}
		if alternatives := expandBraces(todo[0]); alternatives != nil {
			todo = append(todo, alternatives...)
			continue
		}
		g, err := splitGlob(todo[0])
		if err != nil {
			return nil, fmt.Errorf("%q %w", pattern, err)
		}
		globs = append(globs, g)
	}
	return globs, nil
}

// expandBraces expands the first {a,b} of a valid pattern. It returns nil if there is none.
func expandBraces(pattern string) []string {
	var cuts []int // of the opening brace and its commas
	depth, inClass := 0, false
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\':
			i++
		case inClass || c == '[':
			inClass = c != ']'
		case c == '{':
			if depth++; depth == 1 {
				cuts = append(cuts, i)
			}
		case c == ',' && depth == 1:
			cuts = append(cuts, i)
		case c == '}' && depth > 1:
			depth--
		case c == '}' && depth == 1:
			var out []string
			for j, end := range append(cuts[1:], i) {
				out = append(out, pattern[:cuts[0]]+pattern[cuts[j]+1:end]+pattern[i+1:])
			}
			return out
		}
	}
	return nil
}

func splitGlob(pattern string) (glob, error) {
	var g glob
	for text := range strings.SplitSeq(pattern, "/") {
		switch {
		case text == "" || text == ".":
			continue
		case text == "..":
			return nil, fmt.Errorf("holds %q; write the path from its share down", text)
		case !doublestar.ValidatePattern(text):
			return nil, fmt.Errorf(`has a / inside [ ] or after \; remove it from %q`, text)
		case len(g) == maxSegments:
			return nil, fmt.Errorf("is more than %d names deep; use ** for some of them", maxSegments)
		}
		g = append(g, newSegment(text))
	}
	return g, nil
}

func newSegment(text string) segment {
	var plain []byte
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '*', '?', '[':
			return segment{text: text}
		case '\\':
			i++
		}
		plain = append(plain, text[i])
	}
	return segment{text: string(plain), literal: true}
}

// relation is how a path stands to a glob.
type relation uint8

const (
	apart   relation = iota // nothing at or under the path matches
	above                   // something under it may match
	covered                 // it, or a folder above it, matches
)

// relate returns the closest relation of path to any of the globs.
func relate(globs []glob, path string) relation {
	closest := apart
	for _, g := range globs {
		if closest = max(closest, g.relate(path)); closest == covered {
			break
		}
	}
	return closest
}

func (g glob) relate(path string) relation {
	// Bit i is set while segment i could match the next name.
	positions, end := g.enter(0), uint64(1)<<len(g)
	for path != "" && positions != 0 && positions&end == 0 {
		var name string
		if name, path, _ = strings.Cut(path, "/"); name != "" {
			positions = g.step(positions, name)
		}
	}
	switch {
	case positions&end != 0:
		return covered
	case positions != 0:
		return above
	}
	return apart
}

// enter returns position i and those reached from it by letting ** match nothing.
func (g glob) enter(i int) uint64 {
	positions := uint64(1) << i
	for ; i < len(g) && g[i].anyDepth(); i++ {
		positions |= 1 << (i + 1)
	}
	return positions
}

func (g glob) step(positions uint64, name string) (next uint64) {
	for ; positions != 0; positions &= positions - 1 {
		i := bits.TrailingZeros64(positions)
		switch s := g[i]; {
		case s.anyDepth():
			next |= g.enter(i)
		case s.literal && s.text == name, !s.literal && doublestar.MatchUnvalidated(s.text, name):
			next |= g.enter(i + 1)
		}
	}
	return next
}

// prefix returns the path up to the first wildcard.
func (g glob) prefix() string {
	var names []string
	for _, s := range g {
		if !s.literal {
			break
		}
		names = append(names, s.text)
	}
	return "/" + strings.Join(names, "/")
}

var escapeWildcards = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

// String returns the pattern in a standard spelling. Ranking is made of it, so that must not change.
func (g glob) String() string {
	names := make([]string, len(g))
	for i, s := range g {
		if names[i] = s.text; s.literal {
			names[i] = escapeWildcards.Replace(s.text)
		}
	}
	return "/" + strings.Join(names, "/")
}
