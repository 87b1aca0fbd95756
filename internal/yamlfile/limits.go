package yamlfile

import (
	"fmt"
	"strings"

	"github.com/goccy/go-yaml/token"
)

const (
	maxDepth = 16
	// maxNodes and maxText bound a file after its aliases are expanded.
	maxNodes = 200_000
	maxText  = 8 << 20
	// maxValue bounds one key or value.
	maxValue = 4096
	// maxKeys bounds one mapping, and maxEmpty a file's empty values: the parser's time is quadratic
	// in both.
	maxKeys  = 1000
	maxEmpty = 1000
)

var (
	tooDeep = fmt.Sprintf("nested more than %d levels deep", maxDepth)
	tooLong = fmt.Sprintf("longer than the limit of %d bytes", maxValue)
)

// checkTokens refuses a second document, what the parser would misread, and the shapes that are costly to parse.
func (d *document) checkTokens(tokens token.Tokens) {
	var (
		s         shape
		started   bool
		separator int
	)
	for _, t := range tokens {
		line := t.Position.Line
		switch {
		case t.Type == token.CommentType:
		case t.Type == token.DocumentHeaderType || t.Type == token.DocumentEndType:
			if started && separator == 0 {
				separator = line
			}
			started = true
		case separator != 0:
			d.failLine(separator, "a second YAML document starts here; remove this line and join the two")
			return
		default:
			started = started || !strings.HasPrefix(d.line(line), "%")
			if s.followsBareDash(t) {
				d.failLine(s.last.Position.Line, "a dash has nothing after it; remove it, or give it a value")
				return
			}
			if lostTab(t) {
				d.failLine(line, "holds a tab within a value; use a space, or put the value in quotes")
				return
			}
			if text := s.next(t); text != "" {
				d.failLine(line, text)
				return
			}
		}
	}
}

// lostTab reports whether the lexer has dropped a tab from an unquoted value, and so joined two words.
func lostTab(t *token.Token) bool {
	return t.Indicator == token.NotIndicator && strings.Contains(strings.TrimSpace(t.Origin), "\t") && !strings.Contains(t.Value, "\t")
}

// shape follows a document's structure token by token.
type shape struct {
	last   *token.Token
	blocks []block // the open block mappings and lists, outermost first
	flow   int     // open brackets and braces
	marks  int     // tags and anchors on the current value
	empty  int
}

type block struct{ column, keys int }

// next takes a token, and returns the limit that it breaks or "".
func (s *shape) next(t *token.Token) string {
	keys := 0
	switch t.Type {
	case token.SequenceStartType, token.MappingStartType:
		s.flow++
	case token.SequenceEndType, token.MappingEndType:
		s.flow = max(s.flow-1, 0)
	case token.TagType, token.AnchorType:
		s.marks++
	case token.CollectEntryType:
		s.marks = 0
	case token.SequenceEntryType, token.MappingKeyType:
		s.enter(t.Position.Column)
	case token.MappingValueType:
		if s.marks = 0; s.flow == 0 && s.last != nil {
			b := s.enter(s.last.Position.Column)
			b.keys++
			keys = b.keys
		}
	default:
	}
	if s.endsEmptyValue(t) {
		s.empty++
	}
	s.last = t
	switch {
	case len(t.Value) > maxValue:
		return tooLong
	case max(s.flow, len(s.blocks), s.marks) > maxDepth:
		return tooDeep
	case keys > maxKeys:
		return fmt.Sprintf("more than %d keys in one mapping", maxKeys)
	case s.empty > maxEmpty:
		return fmt.Sprintf("more than %d empty values; remove them", maxEmpty)
	}
	return ""
}

// enter closes the blocks indented beyond column, and returns the one at it.
func (s *shape) enter(column int) *block {
	s.marks = 0
	for len(s.blocks) > 0 && s.blocks[len(s.blocks)-1].column > column {
		s.blocks = s.blocks[:len(s.blocks)-1]
	}
	if len(s.blocks) == 0 || s.blocks[len(s.blocks)-1].column < column {
		s.blocks = append(s.blocks, block{column: column})
	}
	return &s.blocks[len(s.blocks)-1]
}

// followsBareDash reports whether t is a key in line with an empty item, which the parser would put inside that item.
func (s *shape) followsBareDash(t *token.Token) bool {
	return s.last != nil && s.last.Type == token.SequenceEntryType && t.Type != token.SequenceEntryType &&
		t.Position.Column == s.last.Position.Column
}

// endsEmptyValue reports whether t comes where the previous key or dash needed its value.
func (s *shape) endsEmptyValue(t *token.Token) bool {
	switch last := s.last; {
	case last == nil:
		return false
	case last.Type == token.SequenceEntryType:
		return t.Position.Column <= last.Position.Column
	case last.Type != token.MappingValueType || last.Prev == nil:
		return false
	case s.flow > 0:
		return t.Type == token.CollectEntryType || t.Type == token.MappingEndType
	case t.Type == token.SequenceEntryType: // a list may line up with its key
		return t.Position.Column < last.Prev.Position.Column
	default:
		return t.Position.Column <= last.Prev.Position.Column
	}
}
