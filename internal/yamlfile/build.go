package yamlfile

import (
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"
)

// builder turns the parser's tree into Nodes, expanding aliases within the limits.
type builder struct {
	doc         *document
	anchors     map[string]*Node
	nodes, text int
	broken      bool // the tree is incomplete
}

func (b *builder) abort(n *Node, format string, args ...any) {
	if !b.broken {
		n.Failf(format, args...)
	}
	b.broken = true
}

// admit counts a node against the limits.
func (b *builder) admit(n *Node, depth int) {
	b.nodes++
	b.text += len(n.text)
	switch {
	case depth > maxDepth:
		b.abort(n, "%s", tooDeep)
	case b.nodes > maxNodes || b.text > maxText:
		b.abort(n, "more than %d values or %d MiB of text, counting what aliases expand to", maxNodes, maxText>>20)
	}
}

func (b *builder) build(from ast.Node, pos Pos, depth int) *Node {
	n := &Node{Pos: pos, doc: b.doc}
	switch from := from.(type) {
	case nil, *ast.NullNode:
	case *ast.AnchorNode:
		n = b.build(from.Value, pos, depth)
		b.anchors[from.Name.GetToken().Value] = n
		return n
	case *ast.AliasNode:
		name := from.Value.GetToken().Value
		if target := b.anchors[name]; target != nil {
			return b.clone(target, pos, depth)
		}
		b.abort(n, "YAML reads *%s as an alias, and no anchor has that name; put the value in quotes", name)
	case *ast.TagNode:
		if from.Start.Value == "!!str" {
			return b.buildText(from.Value, pos, depth)
		}
		b.abort(n, "YAML reads %s as a tag; remove it, or put the value in quotes", from.Start.Value)
	case *ast.MappingNode:
		n.kind = mapping
		b.buildFields(n, from.Values, depth)
	case *ast.SequenceNode:
		n.kind = list
		b.buildItems(n, from.Values, depth)
	case *ast.LiteralNode:
		n.kind, n.text = scalar, strings.TrimSpace(from.Value.Value)
	case ast.ScalarNode:
		// The text as written, so that 007 and 1.10 stay what they are.
		n.kind, n.text = scalar, strings.TrimSpace(from.GetToken().Value)
	default:
		b.abort(n, "this form of YAML is not supported; write plain keys, lists and values")
	}
	b.admit(n, depth)
	return n
}

// buildText is build for a key or after !!str, where null is a word like any other.
func (b *builder) buildText(from ast.Node, pos Pos, depth int) *Node {
	if word, ok := from.(*ast.NullNode); ok && word.Token.Type == token.NullType {
		from = ast.String(word.Token)
	}
	return b.build(from, pos, depth)
}

func (b *builder) buildItems(n *Node, values []ast.Node, depth int) {
	for _, value := range values {
		if b.broken {
			return
		}
		pos := n.Pos
		pos.Line = value.GetToken().Position.Line
		n.children = append(n.children, b.build(value, pos, depth+1))
	}
}

func (b *builder) buildFields(n *Node, values []*ast.MappingValueNode, depth int) {
	var merged []*Node
	seen := map[string]int{}
	for _, value := range values {
		if b.broken {
			return
		}
		pos := n.Pos
		pos.Line = value.Key.GetToken().Position.Line
		if value.Key.IsMergeKey() {
			merged = append(merged, b.build(value.Value, pos, depth).Items()...)
			continue
		}
		key := b.buildText(value.Key, pos, depth)
		pos.Key = joinKey(n.Key, key.text)
		child := b.build(value.Value, pos, depth+1)
		child.name = key.text
		if first, repeated := seen[key.text]; repeated {
			child.Failf("repeats the key on line %d; keep one, or start a new list item with \"- \"", first)
			continue
		}
		seen[key.text] = pos.Line
		n.children = append(n.children, child)
	}
	b.merge(n, merged, seen)
}

// merge adds the keys that << brings in and that n does not set itself.
func (b *builder) merge(n *Node, sources []*Node, seen map[string]int) {
	for _, source := range sources {
		for name, child := range source.Entries() {
			if _, set := seen[name]; !set {
				seen[name] = child.Line
				n.children = append(n.children, child)
			}
		}
	}
}

// clone copies an anchored value to the place of its alias.
func (b *builder) clone(from *Node, pos Pos, depth int) *Node {
	n := &Node{Pos: pos, doc: b.doc, kind: from.kind, text: from.text, name: from.name}
	for _, child := range from.children {
		if b.broken {
			break
		}
		at := pos
		if from.kind == mapping {
			at.Key = joinKey(pos.Key, child.name)
		}
		n.children = append(n.children, b.clone(child, at, depth+1))
	}
	b.admit(n, depth)
	return n
}

func joinKey(parent, key string) string {
	const most = 64
	if len(key) > most {
		key = strings.ToValidUTF8(key[:most], "") + "..."
	}
	if parent == "" {
		return key
	}
	return parent + "." + key
}
