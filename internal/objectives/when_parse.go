package objectives

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	syntax "github.com/expr-lang/expr/parser"

	"github.com/terracefs/terrace/internal/units"
	"github.com/terracefs/terrace/internal/yamlfile"
)

const maxCondition = 1024

var (
	variables  = []string{"size", "age", "idle", "name", "ext", "uid", "gid", "tags"}
	orderings  = []string{"<", "<=", ">", ">="}
	wordOps    = []string{"and", "or", "not", "in", "matches", "contains", "startsWith", "endsWith"}
	symbolOps  = []string{"&&", "||", "!", "==", "!=", "+", "-", "*", "/"}
	operators  = slices.Concat(orderings, wordOps, symbolOps)
	errOfTimes = errors.New("compare age and idle, and nothing else, with a duration, by <, <=, > or >=, as in age > 30d")

	// token matches strings and names, which stay as they are, and numbers with a unit.
	token = regexp.MustCompile(`"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|` + "`[^`]*`" + `|[A-Za-z_]\w*|\d+(?:\.\d+)? *[A-Za-z][\w.]*`)
)

func parseCondition(text string) (*condition, error) {
	if len(text) > maxCondition {
		return nil, fmt.Errorf("is longer than %d bytes; split the objective", maxCondition)
	}
	source, err := spellOutUnits(text)
	if err != nil {
		return nil, err
	}
	tree, err := syntax.Parse(source)
	if err != nil {
		return nil, notCondition(text, err)
	}
	c := &condition{text: strings.TrimSpace(text)}
	if err := c.inspect(tree.Node); err != nil {
		return nil, err
	}
	if c.program, err = expr.Compile(source, expr.Env(&facts{}), expr.AsBool()); err != nil {
		return nil, notCondition(text, err)
	}
	return c, nil
}

// notCondition leaves out the library's excerpt, which shows the rewritten text.
func notCondition(text string, err error) error {
	why := err.Error()
	if located, ok := errors.AsType[*file.Error](err); ok {
		why = located.Message
	}
	return fmt.Errorf("%q is not a condition: %s; write one such as size > 1MiB and age > 7d", text, why)
}

// spellOutUnits rewrites sizes and durations into what the library reads.
func spellOutUnits(text string) (source string, err error) {
	source = token.ReplaceAllStringFunc(text, func(word string) string {
		if word[0] < '0' || word[0] > '9' || slices.Contains(wordOps, strings.TrimLeft(word, "0123456789. ")) {
			return word
		}
		if span, err := units.Duration(word); err == nil {
			return fmt.Sprintf("duration(%q)", span)
		}
		size, notSize := units.Size(word)
		if notSize != nil {
			err = cmp.Or(err, fmt.Errorf("%q is neither a size, such as 1MiB, nor a duration, such as 30d", word))
		}
		return strconv.FormatInt(size, 10)
	})
	return source, err
}

// inspect admits only the part of the language that is quick, cannot fail and cannot read a clock.
// It notes the durations and tags on the way.
func (c *condition) inspect(node ast.Node) error {
	switch n := node.(type) {
	case *ast.IntegerNode, *ast.FloatNode, *ast.StringNode, *ast.BoolNode:
		return nil
	case *ast.IdentifierNode:
		return checkVariable(n.Value)
	case *ast.MemberNode:
		if key, ok := n.Property.(*ast.StringNode); ok && isVariable(n.Node, "tags") {
			c.tags = append(c.tags, key.Value)
			return nil
		}
	case *ast.UnaryNode:
		return c.inspect(n.Node)
	case *ast.ArrayNode:
		var err error
		for _, item := range n.Nodes {
			err = cmp.Or(err, c.inspect(item))
		}
		return err
	case *ast.BinaryNode:
		return c.inspectBinary(n)
	case *ast.BuiltinNode:
		if n.Name == "duration" {
			return errOfTimes
		}
	}
	return fmt.Errorf("%s is not allowed in a condition; compare %s.KEY with values", node, strings.Join(variables, ", "))
}

func (c *condition) inspectBinary(n *ast.BinaryNode) error {
	if slices.Contains(orderings, n.Operator) && (c.noteSpan(n.Left, n.Right) || c.noteSpan(n.Right, n.Left)) {
		return nil
	}
	literal, isLiteral := n.Right.(*ast.StringNode)
	switch {
	case !slices.Contains(operators, n.Operator):
		return fmt.Errorf("the operator %s is not allowed in a condition", n.Operator)
	case n.Operator == "matches" && !isLiteral:
		return errors.New("matches takes a regular expression in quotes")
	case isLiteral && n.Operator != "matches" && isVariable(n.Left, "ext") && strings.Contains(literal.Value, "."):
		return fmt.Errorf("ext is what follows the last dot, so it never holds one; for %q use name endsWith", literal.Value)
	}
	return cmp.Or(c.inspect(n.Left), c.inspect(n.Right))
}

// noteSpan reports whether the two are age or idle and a fixed duration.
func (c *condition) noteSpan(variable, value ast.Node) bool {
	call, ok := value.(*ast.BuiltinNode)
	if !ok || call.Name != "duration" || len(call.Arguments) != 1 {
		return false
	}
	text, ok := call.Arguments[0].(*ast.StringNode)
	if !ok {
		return false
	}
	switch span, err := time.ParseDuration(text.Value); {
	case err == nil && isVariable(variable, "age"):
		c.ages = append(c.ages, span)
	case err == nil && isVariable(variable, "idle"):
		c.idles = append(c.idles, span)
	default:
		return false
	}
	return true
}

func isVariable(node ast.Node, name string) bool {
	n, ok := node.(*ast.IdentifierNode)
	return ok && n.Value == name
}

func checkVariable(name string) error {
	switch {
	case name == "age" || name == "idle":
		return errOfTimes
	case name == "tags":
		return errors.New(`name a tag, as in tags.keep == "hot"`)
	case !slices.Contains(variables, name):
		return fmt.Errorf("%q is unknown, and text goes in quotes; %s", name, yamlfile.Suggest(name, variables))
	}
	return nil
}
