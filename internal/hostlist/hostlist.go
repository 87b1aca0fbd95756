// Package hostlist expands lists in Slurm's notation, such as gpu[01-08,12].
package hostlist

import (
	"fmt"
	"strconv"
	"strings"
)

// Max is the most names that one list may expand to.
const Max = 16384

// maxPattern bounds a list's own text, and with it the memory that its names take.
const maxPattern = 1024

// Expand returns the names in pattern, with the last brackets varying fastest. A range keeps the
// width of its first number. Brackets around an IPv6 address stay as they are.
func Expand(pattern string) ([]string, error) {
	if len(pattern) > maxPattern {
		return nil, fmt.Errorf("longer than the limit of %d bytes", maxPattern)
	}
	names := []string{""}
	for rest := pattern; rest != ""; {
		parts, after, err := next(rest)
		if err != nil {
			return nil, fmt.Errorf("%q: %w", pattern, err)
		}
		if len(names)*len(parts) > Max {
			return nil, fmt.Errorf("%q: %w", pattern, errTooMany)
		}
		longer := make([]string, 0, len(names)*len(parts))
		for _, name := range names {
			for _, part := range parts {
				longer = append(longer, name+part)
			}
		}
		names, rest = longer, after
	}
	return names, nil
}

var errTooMany = fmt.Errorf("expands to more than %d names", Max)

// next takes plain text or one pair of brackets off the front of text.
func next(text string) (parts []string, rest string, err error) {
	start := strings.IndexAny(text, "[]")
	switch {
	case start < 0:
		return []string{text}, "", nil
	case start > 0:
		return []string{text[:start]}, text[start:], nil
	}
	inside, rest, closed := strings.Cut(text[1:], "]")
	switch {
	case text[0] == ']' || !closed:
		return nil, "", fmt.Errorf("the brackets do not pair up; write a list such as %s", example)
	case strings.Count(inside, ":") >= 2:
		return []string{"[" + inside + "]"}, rest, nil
	}
	for item := range strings.SplitSeq(inside, ",") {
		if parts, err = appendRange(parts, strings.TrimSpace(item)); err != nil {
			return nil, "", err
		}
	}
	return parts, rest, nil
}

const example = "gpu[01-08,12]"

func appendRange(parts []string, item string) ([]string, error) {
	from, to, isRange := strings.Cut(item, "-")
	if !isRange {
		to = from
	}
	first, err1 := strconv.ParseUint(from, 10, 32)
	last, err2 := strconv.ParseUint(to, 10, 32)
	switch {
	case err1 != nil || err2 != nil:
		return nil, fmt.Errorf("%q is not a number or a range; write a list such as %s", item, example)
	case first > last:
		return nil, fmt.Errorf("the range runs backwards; write %s-%s", to, from)
	case uint64(len(parts))+last-first >= Max:
		return nil, errTooMany
	}
	for i := first; i <= last; i++ {
		parts = append(parts, fmt.Sprintf("%0*d", len(from), i))
	}
	return parts, nil
}
