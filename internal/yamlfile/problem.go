package yamlfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxShown bounds the problems that one error prints.
const maxShown = 20

// Pos is a place in a file. Line is 0 for the file as a whole.
type Pos struct {
	File string
	Line int
	// Key is the path of keys that leads there, such as volumes.tier.
	Key string
}

// Problemf describes a mistake at p.
func (p Pos) Problemf(format string, args ...any) Problem {
	return Problem{Pos: p, Text: fmt.Sprintf(format, args...)}
}

// Problem is one mistake, with its likely fix.
type Problem struct {
	Pos
	Text string
}

// Error reads FILE:LINE: KEY: TEXT.
func (p Problem) Error() string {
	where := p.File
	if p.Line > 0 {
		where += fmt.Sprintf(":%d", p.Line)
	}
	if p.Key != "" {
		where += ": " + p.Key
	}
	return where + ": " + p.Text
}

// Problems is all the mistakes of a file.
type Problems []Problem

// Err returns the problems in line order and without repeats, or nil if there are none.
func (ps Problems) Err() error {
	if len(ps) == 0 {
		return nil
	}
	seen := map[Problem]bool{}
	var out Problems
	for _, p := range ps {
		if !seen[p] {
			seen[p] = true
			out = append(out, p)
		}
	}
	slices.SortStableFunc(out, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return out
}

// Error prints one problem a line.
func (ps Problems) Error() string {
	var lines []string
	for _, p := range ps[:min(len(ps), maxShown)] {
		lines = append(lines, p.Error())
	}
	if len(ps) > maxShown {
		lines = append(lines, fmt.Sprintf("and %d more", len(ps)-maxShown))
	}
	return strings.Join(lines, "\n")
}

// Suggest words the fix for an unknown word: the option that it resembles, or else the choice.
func Suggest(word string, options []string) string {
	if best := Closest(word, options); best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	const most = 14
	if len(options) > most {
		return "use one of " + strings.Join(options[:most], ", ") + ", ..."
	}
	return "use one of " + strings.Join(options, ", ")
}

// Closest returns the option that word is most likely a slip for, or "".
func Closest(word string, options []string) string {
	word = strings.ToLower(word)
	best, limit := "", min(len(word)/3, 3)+1
	for _, option := range options {
		if d := distance(word, strings.ToLower(option)); d < limit {
			best, limit = option, d
		}
	}
	return best
}

// distance counts edits. Swapped letters and a lost ending count as one, as they are one slip.
func distance(word, option string) int {
	const far = 4
	switch {
	case word == option:
		return 0
	case len(word) >= 4 && strings.HasPrefix(option, word):
		return 1
	case len(word) >= len(option)+far:
		return far
	}
	d := levenshtein.ComputeDistance(word, option)
	if d == 2 && slices.Equal(slices.Sorted(slices.Values([]byte(word))), slices.Sorted(slices.Values([]byte(option)))) {
		return 1
	}
	return d
}
