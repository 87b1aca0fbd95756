package objectives

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

const day = 24 * time.Hour

var (
	now    = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	sample = File{
		Paths: []string{"/ai/model.v2.pt", "/b/other"}, Size: 2 << 20, UID: 1000, GID: 7, Written: now.Add(-10 * day), Used: now.Add(-day),
		Tag: func(key string) string { return map[string]string{"keep": "hot", "run-id": "30d"}[key] },
	}
)

func parseWhen(when string) (*Set, error) {
	return Parse("o.yaml", fmt.Appendf(nil, "objectives: [{name: o, path: /ai, copies: 1, when: %q}]", when))
}

func TestWhen(t *testing.T) {
	for _, c := range []struct {
		when  string
		holds bool
		flips time.Duration
	}{
		{"size > 1MiB and size < 2.5 MB", true, 0},
		{"size >= 3M or uid == 0 or gid in [1, 2]", false, 0},
		{`ext == "pt" && name startsWith "model." and name matches "v[0-9]"`, true, 0},
		{`name == "other"`, false, 0},
		{`tags.keep == "hot" and tags["run-id"] == "30d" and tags.none == ""`, true, 0},
		{`ext not in ["pt", "bin"]`, false, 0},
		{"age > 30d", false, 20 * day},
		{"2 weeks >= age", true, 4 * day},
		{"age > 1h30m", true, 0},
		{"age > 11d and idle > 3d", false, 2 * day},
		{"age > 11d and age < 12d", false, day},
		{"not (idle > 36h)", true, 12 * time.Hour},
		{"age > 30d and size > 1TB", false, 0},
	} {
		set, err := parseWhen(c.when)
		if err != nil {
			t.Errorf("%s: %v", c.when, err)
			continue
		}
		var want time.Time
		if c.flips > 0 {
			want = now.Add(c.flips + time.Millisecond)
		}
		if applying, until := set.Applying(sample, now); len(applying) == 1 != c.holds || !until.Equal(want) {
			t.Errorf("%s: %d apply until %v; want %v until %v", c.when, len(applying), until, c.holds, want)
		}
	}
}

func TestMistakesInWhen(t *testing.T) {
	for when, want := range map[string]string{
		"age > 30":          "as in age > 30d",
		"age > 30M":         "as in age > 30d",
		"age == 1d":         "as in age > 30d",
		"age > idle":        "as in age > 30d",
		"size > 10m":        "as in age > 30d",
		"size > 1 parsec":   "neither a size",
		"szie > 1":          `did you mean "size"?`,
		"ext == pt":         "text goes in quotes",
		`ext == ".pt"`:      "follows the last dot",
		"size":              "is not a condition",
		"size >":            "is not a condition",
		`size == "big"`:     "is not a condition",
		`name matches "("`:  "is not a condition",
		"name matches ext":  "in quotes",
		"now().Year() > 1":  "not allowed",
		"size % uid == 0":   "not allowed",
		"size in 1..100000": "not allowed",
		`"a" in tags`:       "name a tag",
	} {
		if _, err := parseWhen(when); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "o.yaml:1: objectives.when") {
			t.Errorf("%s:\ngot  %v\nwant %s", when, err, want)
		}
	}
}

func TestAChangedConditionAffectsItsPath(t *testing.T) {
	before, _ := parseWhen("age > 1d")
	after, _ := parseWhen("age > 2d")
	if got := Affected(before, after); len(got) != 1 {
		t.Errorf("got %q", got)
	}
}

// FuzzWhen checks that a verdict holds for as long as it is said to.
func FuzzWhen(f *testing.F) {
	f.Add(`age > 11d and (idle < 5d or tags.a != "1h")`, int64(day))
	f.Fuzz(func(t *testing.T, when string, wait int64) {
		set, err := parseWhen(when)
		if err != nil || wait < 0 {
			return
		}
		applying, until := set.Applying(sample, now)
		later := now.Add(time.Duration(wait) / 2).Truncate(time.Millisecond).Add(time.Microsecond)
		if then, _ := set.Applying(sample, later); len(then) != len(applying) && (until.IsZero() || until.Sub(later) > time.Millisecond) {
			t.Errorf("%s flips by %v, not at %v", when, later, until)
		}
	})
}
