package hostlist

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// numbered splits a name around its first number, unless it is an IPv4 address, which counts by its last.
var numbered = regexp.MustCompile(`^(\d+\.\d+\.\d+\.|\D*)(\d{1,9})(\D.*|)$`)

// Compress returns sorted lists that expand to the names, each once: gpu01 and gpu02 give gpu[01-02].
func Compress(names []string) []string {
	type stem struct{ before, after string }
	numbers := map[stem][]string{}
	var lists []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if m := numbered.FindStringSubmatch(name); m != nil {
			s := stem{m[1], m[3]}
			numbers[s] = append(numbers[s], m[2])
		} else {
			lists = append(lists, name)
		}
	}
	for s, all := range numbers {
		text := all[0]
		if len(all) > 1 {
			text = "[" + strings.Join(ranges(all), ",") + "]"
		}
		lists = append(lists, s.before+text+s.after)
	}
	slices.Sort(lists)
	return lists
}

// ranges joins the numbers that Expand would spell one after the other.
func ranges(numbers []string) (all []string) {
	slices.SortFunc(numbers, func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	for len(numbers) > 0 {
		first, _ := strconv.Atoi(numbers[0])
		n := 1
		for n < len(numbers) && numbers[n] == fmt.Sprintf("%0*d", len(numbers[0]), first+n) {
			n++
		}
		if all = append(all, numbers[0]); n > 1 {
			all[len(all)-1] += "-" + numbers[n-1]
		}
		numbers = numbers[n:]
	}
	return all
}
