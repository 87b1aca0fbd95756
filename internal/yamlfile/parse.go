// Package yamlfile reads YAML files that people write. Nothing in a file is ignored or guessed at,
// and every mistake is reported with its file, line, key and likely fix.
//
// Parse gives a tree of Nodes. Reading a Node as the wrong thing records a problem and gives a zero
// value, so a caller reads the whole file and then asks Err for all the mistakes at once.
package yamlfile

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
)

// MaxSize is the largest file accepted, in bytes.
const MaxSize = 1 << 20

// document is what the nodes of one file share.
type document struct {
	name     string
	lines    []string
	problems Problems
}

// Parse reads one YAML document; name is for messages. It fails only where the file cannot be read
// any further. The root's Err has the lesser mistakes, such as repeated keys.
func Parse(name string, data []byte) (*Node, error) {
	d := &document{name: name}
	if len(data) > MaxSize {
		d.failLine(0, "the file is larger than the limit of 1 MiB")
		return nil, d.problems.Err()
	}
	text, err := Decode(data)
	if err != nil {
		d.failLine(0, err.Error())
		return nil, d.problems.Err()
	}
	d.lines = strings.Split(text, "\n")
	body := d.parse()
	if len(d.problems) > 0 {
		return nil, d.problems.Err()
	}
	b := builder{doc: d, anchors: map[string]*Node{}}
	root := b.build(body, Pos{File: name, Line: 1}, 0)
	if b.broken {
		return nil, d.problems.Err()
	}
	return root, nil
}

func (d *document) parse() ast.Node {
	if d.checkLines(); len(d.problems) > 0 {
		return nil
	}
	text := blankComments(d.lines)
	if d.checkEscapes(text); len(d.problems) > 0 {
		return nil
	}
	tokens := lexer.Tokenize(text)
	if d.checkTokens(tokens); len(d.problems) > 0 {
		return nil
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		d.failSyntax(err)
		return nil
	}
	for _, doc := range file.Docs {
		if doc.Body != nil && doc.Body.Type() != ast.DirectiveType {
			return doc.Body
		}
	}
	return nil
}

var (
	leadingKey = regexp.MustCompile(`^[\s-]*([A-Za-z_]{1,64}):(\s|$)`)
	// needsQuotes finds a value that starts with, or in a flow holds, one of YAML's own characters.
	needsQuotes = regexp.MustCompile(`(: |- |\[|, )\s*[@*%` + "`" + `]|[\[{][^"']*[\w/.][\[{]`)
	tightColon  = regexp.MustCompile(`^[\s-]*[a-z_]+:[^\s]`)
)

func (d *document) failSyntax(err error) {
	line, message := 0, err.Error()
	if e, ok := errors.AsType[yaml.Error](err); ok && e.GetToken() != nil {
		// The library's own text quotes the source, which may hold a secret.
		line, message = e.GetToken().Position.Line, e.GetMessage()
	}
	fix := "check the indentation, colons, quotes and brackets here and just above"
	switch source := d.line(line); {
	case strings.HasPrefix(source, "```"):
		fix = "remove the ``` lines around the text"
	case needsQuotes.MatchString(source):
		fix = "put the value in quotes"
	case tightColon.MatchString(source):
		fix = "put a space after the colon"
	}
	d.failLine(line, fmt.Sprintf("not valid YAML (%s); %s", message, fix))
}

// failLine records a problem where there is no node yet, taking the key from the line's text.
func (d *document) failLine(line int, text string) {
	pos := Pos{File: d.name, Line: line}
	if m := leadingKey.FindStringSubmatch(d.line(line)); m != nil {
		pos.Key = m[1]
	}
	d.problems = append(d.problems, Problem{Pos: pos, Text: text})
}

func (d *document) line(n int) string {
	if n < 1 || n > len(d.lines) {
		return ""
	}
	return d.lines[n-1]
}
