package surface

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Keys lists the keys of a YAML file. It asks the parser, which names them when it is given something
// other than a mapping.
func Keys(file string, parse func(text []byte) error) []string {
	return keysBelow(file, nil, parse)
}

func keysBelow(file string, path []string, parse func([]byte) error) (lines []string) {
	text := "[[x]]" // a list in a list is wrong where there may be one mapping or several
	for _, key := range slices.Backward(path) {
		text = "{" + key + ": " + text + "}"
	}
	err := parse([]byte(text))
	if err == nil {
		return nil
	}
	_, rest, found := strings.Cut(err.Error(), "the keys here are ")
	if !found {
		return nil
	}
	keys, _, _ := strings.Cut(rest, "\n")
	for key := range strings.SplitSeq(keys, ", ") {
		below := append(slices.Clone(path), key)
		lines = append(append(lines, file+" | "+strings.Join(below, ".")), keysBelow(file, below, parse)...)
	}
	return lines
}

var (
	forTests   = regexp.MustCompile(`_test\.go$|/(integration|testenv|surface)/`)
	variable   = regexp.MustCompile(`"(TERRACE_[A-Z_]+)"`)
	metricType = regexp.MustCompile(`(?m)^# TYPE (terrace_\w+) (\w+)$`)
	series     = regexp.MustCompile(`(?m)^(terrace_\w+)\{(.*)\}`)
	label      = regexp.MustCompile(`(\w+)="(?:[^"\\]|\\.)*"`)
)

// Variables lists the environment variables that the programs and the internal packages name.
func Variables(t *testing.T) (lines []string) {
	t.Helper()
	files, err := filepath.Glob("../../*/*/*.go")
	must(t, err)
	for _, file := range files {
		if forTests.MatchString(file) {
			continue
		}
		source, err := os.ReadFile(file)
		must(t, err)
		for _, m := range variable.FindAllSubmatch(source, -1) {
			lines = append(lines, "environment | "+string(m[1]))
		}
	}
	return lines
}

// Metrics lists Terrace's own metrics in a scrape, with their types and labels.
func Metrics(scrape []byte) (lines []string) {
	for _, m := range metricType.FindAllStringSubmatch(string(scrape), -1) {
		lines = append(lines, m[1]+" | "+m[2])
	}
	for _, m := range series.FindAllStringSubmatch(string(scrape), -1) {
		for _, l := range label.FindAllStringSubmatch(m[2], -1) {
			lines = append(lines, m[1]+" | label "+l[1])
		}
	}
	return lines
}
