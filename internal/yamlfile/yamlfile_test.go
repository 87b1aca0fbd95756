package yamlfile

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// read parses a file of a small schema and prints what it understood.
func read(text string) (string, error) {
	root, err := Parse("f.yaml", []byte(text))
	if err != nil {
		return "", err
	}
	var out []string
	note := func(n *Node) { out = append(out, fmt.Sprintf("%d:%s=%s", n.Line, n.Key, n.Text())) }
	root.Fields(Keys{
		"title": note,
		"later": nil,
		"items": func(n *Node) {
			for _, item := range n.Items() {
				item.Fields(Keys{"name": note, "size": note}, "name")
			}
		},
	})
	return strings.Join(out, " "), root.Err()
}

func TestHoweverItWasSaved(t *testing.T) {
	const (
		text = "# note\ntitle: café\nitems:\n\n  - name: 007\n    size: '1.10'\n"
		want = "2:title=café 5:items.name=007 6:items.size=1.10"
	)
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) string {
		out, err := unicode.UTF16(order, bom).NewEncoder().String(text)
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	for name, saved := range map[string]string{
		"plain":           text,
		"BOM":             "\ufeff" + text,
		"CRLF":            strings.ReplaceAll(text, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(text, "\n", "\r"),
		"trailing tabs":   strings.ReplaceAll(text, "\n", " \t\n"),
		"no last newline": strings.TrimSpace(text),
		"markers":         strings.Replace(text, "# note", "---", 1) + "...\n",
		"Latin-1 comment": strings.Replace(text, "note", "caf\xe9", 1),
		"UTF-16LE":        utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":        utf16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16, no BOM":  utf16(unicode.LittleEndian, unicode.IgnoreBOM),
	} {
		if got, err := read(saved); err != nil || got != want {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestForms(t *testing.T) {
	for text, want := range map[string]string{
		"title:\t'a\tb'\t# c\td":                               "1:title=a\tb",
		"title: !!str null":                                    "1:title=null",
		`title: "\x41\u00e9\U0001F600\\users" # \users`:        `1:title=Aé😀\users`,
		`items: [{name: \users, size: '\xyz'}]`:                `1:items.name=\users 1:items.size=\xyz`,
		"title: >\n  a\n  # b\n":                               "1:title=a",
		"items: {name: a}":                                     "1:items.name=a",
		"%YAML 1.2\n---\ntitle: a":                             "3:title=a",
		"title: >\n  a\n  b\n":                                 "1:title=a b",
		"title: &t a\nitems:\n- name: *t":                      "1:title=a 3:items.name=a",
		"items:\n- &a {name: a, size: 1}\n- <<: *a\n  name: b": "2:items.name=a 2:items.size=1 4:items.name=b 3:items.size=1",
		`{"title": "a", "items": [{"name": 1}]}`:               "1:title=a 1:items.name=1",
		"items: {name: 0.0.0.0:2049, size: nfs://h:1/x}":       "1:items.name=0.0.0.0:2049 1:items.size=nfs://h:1/x",
		"items: {name: fd00::1, size:2}":                       "1:items.name=fd00::1 1:items.size=2",
	} {
		if got, err := read(text); err != nil || got != want {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestMistakes(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 10; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 8))
	}
	for _, c := range []struct{ text, want string }{
		{"titel: a", `f.yaml:1: titel: unknown key; did you mean "title"?`},
		{"colour: a", "f.yaml:1: colour: unknown key; use one of items, title"},
		{"later: a", "f.yaml:1: later: not supported in this version"},
		{"title: a\n\ntitle: b", "f.yaml:3: title: repeats the key on line 1"},
		{"title: [a]", "f.yaml:1: title: expected a single value, not a list"},
		{"title: !!str", "f.yaml:1: title: is empty"},
		{"title:", "f.yaml:1: title: is empty"},
		{"title: “a”", "f.yaml:1: title: starts with a curly quote"},
		{"items: [a]", `f.yaml:1: items: expected "key: value" pairs, not a single value; the keys here are name, size`},
		{"items:\n- size: 1\n- name: []", "f.yaml:2: items: the key \"name\" is missing; add it\nf.yaml:3: items.name: expected"},
		{"items:\n\t- name: a", "f.yaml:2: name: is indented with a tab"},
		{"---\n---\ntitle: a", "f.yaml:2: a second YAML document"},
		{"title: 1\t2", "f.yaml:1: title: holds a tab"},
		{"items:\n- name: a\n-\ntitle: b", "f.yaml:3: a dash has nothing after it"},
		{`title: "C:\data"`, "f.yaml:1: title: holds a backslash"},
		{"\n" + `title: "\users"`, "f.yaml:2: title: holds a backslash"},
		{`title: "a\xyz"`, "f.yaml:1: title: holds a backslash"},
		{`title: "a\U0011FFFF"`, "f.yaml:1: title: holds a backslash"},
		{"null: a", "f.yaml:1: null: unknown key"},
		{"title:\u00a0a", "f.yaml:1: holds a no-break space"},
		{"```yaml\ntitle: a\n```", "remove the ``` lines"},
		{strings.Repeat("- a:\n", 1002), "more than 1000 empty values"},
		{strings.Repeat("a: ", 1000), "nested more than 16"},
		{"title: a\n---\ntitle: b", "f.yaml:2: a second YAML document"},
		{"title: @daily", "put the value in quotes"},
		{"title: *.ckpt", "put the value in quotes"},
		{"title: */5 * * * *", "put the value in quotes"},
		{"items: [{name: gpu[1-8]}]", "put the value in quotes"},
		{"title: !a b", "f.yaml:1: title: YAML reads !a as a tag"},
		{"items:\n  - name: a\n   size: 1", "f.yaml:3: size: not valid YAML"},
		{"title: caf\xe9", "f.yaml:1: title: is not valid UTF-8"},
		{"title: &a [*a]", "no anchor has that name"},
		{"title: " + strings.Repeat("[", 1000), "nested more than 16"},
		{strings.Repeat("- ", 1000), "nested more than 16"},
		{strings.Repeat("title: a\n", 1001), "more than 1000 keys"},
		{"title: " + strings.Repeat("a", 5000), "longer than the limit of 4096"},
		{strings.Repeat("#", MaxSize+1), "f.yaml: the file is larger than the limit"},
		{bomb, "counting what aliases expand to"},
	} {
		if _, err := read(c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60q:\ngot  %.300v\nwant %s", c.text, err, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("title: &a x\nitems:\n- {name: *a, size: !!str 1}\n- <<: {name: b}\n  ? size\n  : |\n    2\n")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := read(text); err != nil && !strings.HasPrefix(err.Error(), "f.yaml:") {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}
