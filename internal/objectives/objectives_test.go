package objectives

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func mustParse(t *testing.T, list string) *Set {
	t.Helper()
	set, err := Parse("o.yaml", []byte("objectives: "+list))
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func TestPaths(t *testing.T) {
	for _, c := range []struct {
		keys string
		// Matched; not matched but reached; neither.
		match, reach, neither []string
	}{
		{"except: []", []string{"/", "/a/b"}, nil, nil},
		{"path: /ai/data/", []string{"/ai/data", "/ai/data/x/y"}, []string{"/", "/ai"}, []string{"/ai/database", "/b"}},
		{"path: /ai/*/ckpt-*", []string{"/ai/\xff\n/ckpt-1/f", "/ai/[*{/ckpt-"}, []string{"/ai/x"}, []string{"/ai/x/y"}},
		{"path: '**/*.pt'", []string{"/a/b/.x.pt", "/a/d.pt/f"}, []string{"/a/b/c"}, nil},
		{"path: /a/**/x/**/y", []string{"/a/x/y", "/a/1/x/x/2/y/z"}, []string{"/a/y/x"}, []string{"/b/x/y"}},
		{"path: '/a/{b/c,d{1,2}}'", []string{"/a/b/c", "/a/d2/f"}, []string{"/a/b"}, []string{"/a/d", "/a/c"}},
		{`path: '/a/\[1\]\*'`, []string{"/a/[1]*"}, nil, []string{"/a/1", "/a/[1]x"}},
		{"path: '/a/[0-9]?'", []string{"/a/1é"}, nil, []string{"/a/[0-9]?", "/a/*"}},
		{"path: [/a, /b], except: /a/tmp", []string{"/a/f", "/b/tmp"}, nil, []string{"/a/tmp", "/a/tmp/f"}},
	} {
		set := mustParse(t, "[{name: o, copies: 1, "+c.keys+"}]")
		for _, path := range slices.Concat(c.match, c.reach, c.neither) {
			if got, want := len(set.Match(path)) == 1, slices.Contains(c.match, path); got != want {
				t.Errorf("%s: Match(%q) is %v", c.keys, path, got)
			}
			if got, want := set.Reaches(path), !slices.Contains(c.neither, path); got != want {
				t.Errorf("%s: Reaches(%q) is %v", c.keys, path, got)
			}
		}
	}
}

func TestMatchIsTheUnionOverNames(t *testing.T) {
	set := mustParse(t, "[{name: a, path: /a, except: /b, copies: 1}, {name: b, path: /b, copies: 2}, {name: c, path: /c, copies: 3}]")
	if got := set.Match("/b/f", "/a/f", "/a/g"); len(got) != 2 || got[0].Name != "a" || got[1].Name != "b" {
		t.Errorf("got %+v, want a and b", got)
	}
	if got := set.Names(); !slices.Equal(got, []string{"a", "b", "c"}) {
		t.Errorf("names are %v", got)
	}
}

func TestEmptySets(t *testing.T) {
	for _, set := range []*Set{nil, mustParse(t, "[]"), mustParse(t, "")} {
		if _, err := set.Check(nil); err != nil || set.Len()+len(set.Names())+len(set.Match("/a")) != 0 || set.Reaches("/") {
			t.Errorf("%+v is not empty: %v", set, err)
		}
	}
}

func TestAffected(t *testing.T) {
	const kept = "{name: k, path: /keep, place_on: [nas, s3]}"
	before := mustParse(t, "["+kept+"]")
	for list, want := range map[string]string{
		"{place_on: [S3, nas], path: [/keep/], name: k}": "",
		"":                                      "/keep",
		"{name: k, path: /keep, place_on: nas}": "/keep",
		"{name: k, path: /keep, except: /keep/x, place_on: [nas, s3]}":    "/keep",
		"{name: k, path: /moved, place_on: [nas, s3]}":                    "/keep /moved",
		kept + ", {name: n, copies: 2, path: [/a/b/c, /a/b-x, /a/b/*/d]}": "/a/b /a/b-x",
		kept + `, {name: n, copies: 2, path: '/a/{x,\*}/f*'}`:             "/a/* /a/x",
		"{name: n, copies: 2}": "/",
	} {
		if got := strings.Join(Affected(before, mustParse(t, "["+list+"]")), " "); got != want {
			t.Errorf("%s: got %q, want %q", list, got, want)
		}
	}
	if got := Affected(nil, before); !slices.Equal(got, []string{"/keep"}) {
		t.Errorf("from nothing: got %q", got)
	}
}

var cluster = []Volume{
	{Name: "gpu01-a", Tier: "nvme", Host: "gpu01.lab", Labels: map[string]string{"rack": "a"}},
	{Name: "gpu01-b", Tier: "nvme", Host: "gpu01.lab"},
	{Name: "Filer", Tier: "nas", Host: "filer"},
	{Name: "spare", Tier: "nas", Host: "filer"},
}

func TestSelect(t *testing.T) {
	for text, want := range map[string]string{
		"NVMe": "[0 1]", "rack = a": "[0]", "gpu01": "[0 1]", "gpu[01-02]": "[0 1]", "gpu01-b": "[1]", "filer": "[2]", "writer": "[]",
	} {
		s := mustParse(t, "[{name: o, place_on: '"+text+"'}]").Match("/")[0].PlaceOn[0]
		if got := fmt.Sprint(s.Select(cluster)); got != want {
			t.Errorf("%s selects %s, want %s", text, got, want)
		}
	}
}

// Each line follows the first two of a file.
func TestMistakes(t *testing.T) {
	for line, want := range map[string]string{
		"place-on: nas":             `o.yaml:3: objectives.place-on: unknown key; did you mean "place_on"?`,
		"pack: maybe":               `o.yaml:3: objectives.pack: "maybe" is neither true nor false`,
		"place_on: nvme, nas":       "write several as a list",
		"confine_to: []":            "o.yaml:3: objectives.confine_to: is empty",
		"path:":                     "o.yaml:3: objectives.path: is empty",
		"path: ai/x":                `write the share first, as in "/ai/x"`,
		"path: '*.pt'":              `write "/**/*.pt" to match at any depth`,
		"path: /a, /b":              "looks like several paths",
		"path: /a/[b":               "not a valid glob",
		"path: /a/../b":             `holds ".."`,
		"copies: 0":                 `o.yaml:3: objectives.copies: expected a whole number from 1 to 16, not "0"`,
		"durability: 99.999%":       "write 6 for 99.9999%",
		"availability: 0":           "expected a count of nines",
		"read_speed: 10Gb/s":        "write bytes per second",
		"read_speed: 2GB":           "write bytes per second",
		"place_on_every: nvem":      `did you mean "nvme"?`,
		"within: 10m":               `"o" asks for nothing`,
		"within: 0s":                "write a duration such as 10m",
		"priority: 101":             "from -100 to 100",
		"schedule: daily":           "is not a schedule",
		"spread: rack":              `o.yaml:2: objectives: "o" has spread without copies`,
		"path: /a":                  `o.yaml:2: objectives: "o" asks for nothing`,
		"copies: 1\n- name: o":      `o.yaml:4: objectives.name: "o" is also the name on line 2`,
		"copies: 1\n- copies: 1":    `o.yaml:4: objectives: the key "name" is missing`,
		"confine_to: nvem":          `o.yaml:3: objectives.confine_to: no volume, host or tier is called "nvem"; did you mean "nvme"?`,
		"place_on:\n  - nas\n  - x": `o.yaml:5: objectives.place_on: no volume, host or tier is called "x"; use one of nvme, nas, s3, writer, readers, filer`,
		"exclude_from: rak=a":       `no volume has the label "rak=a"; did you mean "rack=a"?`,
		"copies: 2\n  spread: rak":  `o.yaml:4: objectives.spread: no volume has the label "rak"; did you mean "rack"?`,
		"place_on: gpu[1-8]":        `gpu[1-8] matches no volume: none is on a host such as "gpu1"; did you mean "gpu01"?`,

		"path: /" + strings.Repeat("{a,b}", 30): "more than 256 patterns",
	} {
		set, err := Parse("o.yaml", []byte("objectives:\n- name: o\n  "+line))
		if err == nil {
			_, err = set.Check(cluster)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\ngot  %v\nwant %s", line, err, want)
		}
	}
	if _, err := Parse("o.yaml", []byte("# nothing\n")); err == nil || !strings.Contains(err.Error(), "objectives: []") {
		t.Errorf("empty file: %v", err)
	}
}

func TestWarnings(t *testing.T) {
	got, err := mustParse(t, "[{name: o, place_on: [s3, 'gpu[01-03]', writer]}]").Check(cluster)
	want := []string{
		"o.yaml:1: objectives.place_on: no volume is in the tier s3",
		"o.yaml:1: objectives.place_on: 2 of the 3 hosts in gpu[01-03] have no volume, such as gpu02",
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func FuzzGlob(f *testing.F) {
	f.Add(`/a/{b,[c-d]*}/**/\*`, "/a/b/x/*")
	f.Fuzz(func(t *testing.T, pattern, path string) {
		globs, _ := parseGlobs(pattern)
		for _, g := range globs {
			parent := path[:max(strings.LastIndexByte(path, '/'), 0)]
			if g.relate(path) == covered && (g.relate(parent) == apart || g.relate(path+"/x") != covered) {
				t.Errorf("%q covers %q, but is apart from its parent or misses its child", pattern, path)
			}
		}
	})
}
