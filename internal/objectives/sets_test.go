package objectives

import (
	"fmt"
	"strings"
	"testing"
)

func TestSetOf(t *testing.T) {
	o := mustParse(t, "[{name: o, path: ['/**/ck-*', /ai/*.pt], except: /**/*.tmp, newest: 1, copies: 2}]").all()[0]
	for path, want := range map[string]string{
		"/ai/r/ck-1/a/b": "/ai/r/ck-1", "/ai/ck-1/ck-2/a": "/ai/ck-1", "/ai/a.pt": "/ai/a.pt", "/ai/\xff/ck-\xff": "/ai/\xff/ck-\xff",
		"/ai/r": "", "/ai/r/ck-1.tmp/a": "", "/ck-1/a": "",
	} {
		if got := o.SetOf(path); got != want {
			t.Errorf("%q is in the set %q, want %q", path, got, want)
		}
	}
}

func TestMistakesInSets(t *testing.T) {
	for keys, want := range map[string]string{
		"newest: 2":                                "needs a path that matches each set",
		"path: /ai/**, newest: 2":                  "needs a path that matches each set",
		"path: /ai/*, newest: 0":                   "from 1 to 10000",
		"path: /ai/*, newest: 1, except_newest: 1": "write two objectives",
		"path: /ai/*, complete_when: ../../x":      "not a name in the set or beside it",
		"path: /ai/*, complete_when: /done":        "not a name in the set or beside it",
		"path: /ai/*, complete_when: '*.json'":     "has a wildcard",
		"path: /ai/*, complete_when: 'a, b'":       "write a list",

		"path: /ai/*, newest: 1}, {name: p, copies: 2, path: /ai/*/ck-*, newest: 1": `the sets of "p" are inside those of "o"`,
	} {
		set, err := Parse("o.yaml", []byte("objectives: [{name: o, copies: 2, "+keys+"}]"))
		if err == nil {
			_, err = set.Check(cluster)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", keys, err, want)
		}
	}
}

func TestSlurmNodeLists(t *testing.T) {
	volumes := []Volume{{Name: "a", Host: "gpu01"}, {Name: "b", Host: "gpu03"}, {Name: "c", Host: "big7.lab"}, {Name: "d", Host: "gpu02"}}
	for text, want := range map[string]string{
		"gpu[01,03],Big7": "[0 1 2]", "gpu[01-02]": "[0 3]", "gpu01,gpu02": "[0 3]", "gpu01, gpu02\r\n": "[0 3]", " GPU03 ": "[1]",
		"gpu01,": "error", "a=b,c": "error", "gpu01,NVMe": "error", "writer,gpu01": "error",
	} {
		s, err := ParseNodes(text)
		got := fmt.Sprint(s.Select(volumes))
		if err != nil {
			got = "error"
		}
		if got != want {
			t.Errorf("%s selects %s, want %s", text, got, want)
		}
	}
}
