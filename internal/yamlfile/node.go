package yamlfile

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
)

type kind uint8

const (
	null kind = iota
	scalar
	list
	mapping
)

// Node is a value in a file.
type Node struct {
	Pos

	doc      *document
	kind     kind
	name     string // its key, in a mapping
	text     string
	children []*Node
}

// Failf records a mistake in n.
func (n *Node) Failf(format string, args ...any) {
	n.doc.problems = append(n.doc.problems, n.Problemf(format, args...))
}

// Err returns the mistakes recorded anywhere in n's file as Problems, or nil.
func (n *Node) Err() error { return n.doc.problems.Err() }

// Mistakes counts those recorded so far, so that a caller can skip checks that would only echo one.
func (n *Node) Mistakes() int { return len(n.doc.problems) }

// IsNull reports whether nothing was written at n.
func (n *Node) IsNull() bool { return n.kind == null }

// Keys says how to read each key of a mapping. A nil function marks a key that is reserved but not
// supported in this version.
type Keys map[string]func(*Node)

// Fields reads a mapping in the file's order. It reports unknown keys, and missing required ones.
func (n *Node) Fields(keys Keys, required ...string) {
	if n.kind == scalar || n.kind == list {
		n.failNotMapping("; the keys here are " + strings.Join(keys.supported(), ", "))
		return
	}
	given := map[string]bool{}
	for name, child := range n.Entries() {
		given[name] = true
		switch read, known := keys[name]; {
		case !known:
			given[keys.failUnknown(child)] = true
		case read == nil:
			child.Failf("not supported in this version; remove it")
		default:
			read(child)
		}
	}
	for _, name := range required {
		if !given[name] {
			n.Failf("the key %q is missing; add it", name)
		}
	}
}

// FoldKeys puts a mapping's keys in lower case, where they are words that are written in any, as NVMe is.
func (n *Node) FoldKeys() {
	lines := map[string]int{}
	for _, child := range n.children {
		child.name = strings.ToLower(child.name)
		if first, repeated := lines[child.name]; repeated && n.kind == mapping {
			child.Failf("repeats the key on line %d; keep one", first)
		}
		lines[child.name] = child.Line
	}
}

// failUnknown reports an unknown key, and returns the key that was probably meant.
func (k Keys) failUnknown(n *Node) string {
	meant := Closest(n.name, slices.Sorted(maps.Keys(k)))
	if meant != "" && k[meant] == nil {
		n.Failf("unknown key; it resembles %q, which is not supported in this version", meant)
	} else {
		n.Failf("unknown key; %s", Suggest(n.name, k.supported()))
	}
	return meant
}

func (k Keys) supported() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(k)), func(name string) bool { return k[name] == nil })
}

func (n *Node) failNotMapping(hint string) {
	found := "a list"
	if n.kind == scalar {
		found = "a single value"
	}
	n.Failf("expected \"key: value\" pairs, not %s%s", found, hint)
}

// Entries reads a mapping whose keys are the user's own.
func (n *Node) Entries() iter.Seq2[string, *Node] {
	return func(yield func(string, *Node) bool) {
		if n.kind == scalar || n.kind == list {
			n.failNotMapping(", such as {key: value}")
			return
		}
		for _, child := range n.children {
			if !yield(child.name, child) {
				return
			}
		}
	}
}

// Items reads a list. One value counts as a list of one, and no value as an empty list.
func (n *Node) Items() []*Node {
	if n.kind == scalar || n.kind == mapping {
		return []*Node{n}
	}
	return n.children
}

// Some is Items for a list that would mean nothing, or the wrong thing, if it were empty.
func (n *Node) Some() []*Node {
	items := n.Items()
	if len(items) == 0 {
		n.Failf("is empty; give it a value or remove it")
	}
	return items
}

// Text reads a single value. It is empty only after a mistake.
func (n *Node) Text() string {
	switch {
	case n.kind == list:
		n.Failf("expected a single value, not a list; if the brackets belong to the value, put it in quotes")
	case n.kind == mapping:
		n.Failf("expected a single value, not \"key: value\" pairs; check the indentation, or put the value in quotes")
	case n.text == "":
		n.Failf("is empty; give it a value or remove it")
	case strings.IndexAny(n.text, "“”‘’") == 0:
		n.Failf("starts with a curly quote; use straight quotes (\")")
	default:
		return n.text
	}
	return ""
}

// As reads a single value with parse, whose error should name the fix.
func As[T any](n *Node, parse func(string) (T, error)) (value T, ok bool) {
	text := n.Text()
	if text == "" {
		return value, false
	}
	parsed, err := parse(text)
	if err != nil {
		n.Failf("%v", err)
		return value, false
	}
	return parsed, true
}

// Into returns a function for Keys that stores what parse makes of the value.
func Into[T any](to *T, parse func(string) (T, error)) func(*Node) {
	return func(n *Node) {
		if value, ok := As(n, parse); ok {
			*to = value
		}
	}
}

// Bool parses true or false, and the yes, no, on and off of older YAML.
func Bool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false; %s", text, Suggest(text, []string{"true", "false"}))
}

// Int returns a parser of whole numbers from low to high.
func Int(low, high int) func(string) (int, error) {
	return func(text string) (int, error) {
		value, err := strconv.Atoi(text)
		if err != nil || value < low || value > high {
			return 0, fmt.Errorf("expected a whole number from %d to %d, not %q", low, high, text)
		}
		return value, nil
	}
}
