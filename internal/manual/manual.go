// Package manual reads README.md and docs/, for the tests that hold them to the product: those of
// both programs run the commands, and integration/manual checks the rest.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Root is the top of the repository, from a package two folders below it.
const Root = "../.."

// Page is one Markdown file.
type Page struct {
	Path   string // from Root
	Prose  string // all but the blocks
	Blocks []Block
}

// Block is a fenced block.
type Block struct {
	Language string
	Text     string
}

var (
	fenced = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	span   = regexp.MustCompile("`([^`]+)`")
)

// Pages returns the README and every page of docs/.
func Pages(t testing.TB) (pages []Page) {
	t.Helper()
	files, _ := filepath.Glob(Root + "/docs/*.md") // the pattern is well formed
	for _, file := range append(files, Root+"/README.md") {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		page := Page{Path: strings.TrimPrefix(file, Root+"/"), Prose: fenced.ReplaceAllString(string(text), "")}
		for _, found := range fenced.FindAllStringSubmatch(string(text), -1) {
			page.Blocks = append(page.Blocks, Block{found[1], found[2]})
		}
		if strings.Contains(page.Prose, "```") {
			t.Fatalf("%s has a fence that is not understood", page.Path)
		}
		pages = append(pages, page)
	}
	return pages
}

// Spans returns what the prose has between backquotes.
func (p Page) Spans() (spans []string) {
	for _, found := range span.FindAllStringSubmatch(p.Prose, -1) {
		spans = append(spans, strings.ReplaceAll(found[1], "\n", " "))
	}
	return spans
}
