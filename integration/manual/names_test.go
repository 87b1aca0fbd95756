package manual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/terracefs/terrace/internal/manual"
)

var repository = os.DirFS(manual.Root)

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := fs.ReadFile(repository, file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func exists(file string) bool {
	_, err := fs.Stat(repository, path.Clean(file))
	return err == nil
}

// sources returns the text files of the programs, their tests and their packaging, by path.
func sources(t *testing.T) map[string]string {
	files := map[string]string{"Makefile": read(t, "Makefile")}
	for _, top := range []string{"client", "cmd", "docs/examples", "integration", "internal", "packaging", "scripts"} {
		err := fs.WalkDir(repository, top, func(file string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() && !strings.Contains(file, "/testdata/") {
				files[file] = read(t, file)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return files
}

// captures returns the first group of each match.
func captures(pattern, text string) (all []string) {
	for _, found := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		all = append(all, found[1])
	}
	return all
}

func TestLinksResolve(t *testing.T) {
	pages, anchors := manual.Pages(t), map[string]bool{}
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, page := range pages {
		for _, heading := range captures(`(?m)^#+ (.*)`, page.Prose) {
			anchors[page.Path+"#"+strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")] = true
		}
	}
	resolves := func(target string) bool { return anchors[target] || exists(target) }
	readme := read(t, "README.md")
	for _, page := range pages {
		for _, link := range captures(`\]\(([^):]+)\)`, page.Prose) {
			target := path.Join(path.Dir(page.Path), link)
			if link[0] == '#' {
				target = page.Path + link
			}
			if !resolves(target) {
				t.Errorf("%s: the link %s leads nowhere", page.Path, link)
			}
		}
		if _, table, _ := strings.Cut(readme, "\n## Manual\n"); page.Path != "README.md" && !strings.Contains(table, "("+page.Path+")") {
			t.Errorf("the README's table lacks %s", page.Path)
		}
	}
	for file, text := range sources(t) {
		if !strings.Contains(text, "docs/") {
			continue
		}
		for _, target := range captures(`(docs/[\w-]+\.md(#[\w-]+)?)`, text) {
			if !resolves(target) {
				t.Errorf("%s: there is no %s", file, target)
			}
		}
	}
}

// TestNamesExist looks up each file, test, make target, flag and route that a span or a block names.
func TestNamesExist(t *testing.T) {
	tests := map[string][]string{} // by folder, and all under ""
	var api string
	for file, text := range sources(t) {
		if strings.HasSuffix(file, "_test.go") {
			names := captures(`\nfunc ((Test|Fuzz|Benchmark)\w+)`, text)
			tests[path.Dir(file)], tests[""] = append(tests[path.Dir(file)], names...), append(tests[""], names...)
		} else if path.Dir(file) == "internal/api" {
			api += text
		}
	}
	hasTest := func(folder, pattern string) bool {
		return slices.ContainsFunc(tests[folder], regexp.MustCompile(pattern).MatchString)
	}
	makefile := read(t, "Makefile")
	// The lists in compat/ are held to the programs. The last flag is pynfs's.
	flags := strings.Fields(read(t, "compat/mds-commands.txt") + read(t, "compat/mover-commands.txt") + "--serverhelper")
	kinds := map[string]func(found []string) bool{
		`(?:^|\s)(?:\./)?((?:cmd|compat|integration|internal|packaging|scripts)/[\w./-]*)`: func(found []string) bool {
			return exists(strings.TrimSuffix(found[1], "..."))
		},
		`^((Test|Fuzz)[A-Z]\w*)$`:                           func(found []string) bool { return hasTest("", "^"+found[1]+"$") },
		`go test \./([\w/]+) .*-(?:run|fuzz|bench) '?(\w+)`: func(found []string) bool { return hasTest(found[1], found[2]) },
		`^make (\w+)`: func(found []string) bool { return strings.Contains(makefile, "\n"+found[1]+":") },
		`^--[\w-]+`:   func(found []string) bool { return slices.Contains(flags, found[0]) },
		`^([A-Z]+ )?/v1/[\w/]+`: func(found []string) bool {
			return strings.Contains(api, found[0]+`"`) || strings.Contains(api, found[0]+"/")
		},
	}
	for _, page := range manual.Pages(t) {
		code := page.Spans()
		for _, block := range page.Blocks {
			if block.Language == "sh" {
				code = append(code, strings.Split(block.Text, "\n")...)
			}
		}
		for pattern, isReal := range kinds {
			kind := regexp.MustCompile(pattern)
			for _, line := range code {
				if found := kind.FindStringSubmatch(line); found != nil && !isReal(found) {
					t.Errorf("%s: `%s` names something that does not exist", page.Path, line)
				}
			}
		}
	}
}
