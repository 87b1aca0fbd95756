package objectives

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/terracefs/terrace/internal/schedule"
	"github.com/terracefs/terrace/internal/units"
	"github.com/terracefs/terrace/internal/yamlfile"
)

const (
	maxObjectives = 1000
	maxCopies     = 16
	maxName       = 128
	// maxGlobs and maxHosts bound a whole file, after braces and host lists are expanded.
	maxGlobs = 10_000
	maxHosts = 250_000
)

// Parse reads an objectives file; filename is for messages. The error lists every mistake, one a
// line. An empty list of objectives is valid. An empty file is not, as it is more often an accident.
func Parse(filename string, data []byte) (*Set, error) {
	root, err := yamlfile.Parse(filename, data)
	if err != nil {
		return nil, err
	}
	if root.IsNull() {
		root.Failf(`the file is empty; write "objectives: []" to have none`)
		return nil, root.Err()
	}
	p := parser{lines: map[string]int{}}
	root.Fields(yamlfile.Keys{"objectives": p.list}, "objectives")
	if err := root.Err(); err != nil {
		return nil, err
	}
	return &p.set, nil
}

type parser struct {
	set          Set
	lines        map[string]int // where each name was given
	globs, hosts int
}

func (p *parser) list(n *yamlfile.Node) {
	items := n.Items()
	if len(items) > maxObjectives {
		n.Failf("more than %d objectives; give one objective several paths", maxObjectives)
		return
	}
	for _, item := range items {
		p.set.objectives = append(p.set.objectives, p.objective(item))
	}
}

func (p *parser) objective(n *yamlfile.Node) *Objective {
	o := &Objective{Spread: SpreadHost, paths: []glob{nil}}
	before := n.Mistakes()
	n.Fields(p.keys(o), "name")
	o.ranking = o.hashRanking()
	switch err := o.checkSets(); {
	case n.Mistakes() > before:
	case err != nil:
		n.Failf("%q %v", o.Name, err)
	case o.spreadAt.Line != 0 && o.Copies == 0:
		n.Failf("%q has spread without copies; add copies: 2", o.Name)
	case len(o.selectors())+o.Copies == 0 && o.Durability+o.Availability == 0 && o.ReadSpeed == 0 && !o.Pack:
		n.Failf("%q asks for nothing; add a key such as place_on, confine_to, copies or durability", o.Name)
	}
	return o
}

// keys is the table of an objective's keys. A new key also belongs in Objective.meaning.
func (p *parser) keys(o *Objective) yamlfile.Keys {
	return yamlfile.Keys{
		"name":           func(n *yamlfile.Node) { o.Name = p.name(n) },
		"path":           func(n *yamlfile.Node) { o.paths = p.patterns(n.Some()) },
		"except":         func(n *yamlfile.Node) { o.except = p.patterns(n.Items()) },
		"when":           yamlfile.Into(&o.when, parseCondition),
		"place_on":       func(n *yamlfile.Node) { o.PlaceOn = p.selectors(n) },
		"exclude_from":   func(n *yamlfile.Node) { o.ExcludeFrom = p.selectors(n) },
		"confine_to":     func(n *yamlfile.Node) { o.ConfineTo = p.selectors(n) },
		"copies":         yamlfile.Into(&o.Copies, yamlfile.Int(1, maxCopies)),
		"durability":     yamlfile.Into(&o.Durability, units.Nines),
		"availability":   yamlfile.Into(&o.Availability, units.Nines),
		"read_speed":     yamlfile.Into(&o.ReadSpeed, units.Rate),
		"place_on_every": func(n *yamlfile.Node) { o.PlaceOnEvery = p.selectors(n) },
		"within":         yamlfile.Into(&o.Within, parseWithin),
		"priority":       yamlfile.Into(&o.Priority, yamlfile.Int(-MaxPriority, MaxPriority)),
		"schedule":       yamlfile.Into(&o.schedule, schedule.Parse),
		"spread": func(n *yamlfile.Node) {
			if o.Spread, o.spreadAt = n.Text(), n.Pos; strings.EqualFold(o.Spread, SpreadHost) {
				o.Spread = SpreadHost
			}
		},

		"newest":        yamlfile.Into(&o.Newest, yamlfile.Int(1, maxNewest)),
		"except_newest": yamlfile.Into(&o.ExceptNewest, yamlfile.Int(1, maxNewest)),
		"complete_when": func(n *yamlfile.Node) { o.CompleteWhen = markers(n) },

		"pack": yamlfile.Into(&o.Pack, yamlfile.Bool),
	}
}

func parseWithin(text string) (time.Duration, error) {
	span, err := units.Duration(text)
	if err == nil && span == 0 {
		err = errors.New("no copy is made in no time; write a duration such as 10m")
	}
	return span, err
}

func (p *parser) name(n *yamlfile.Node) string {
	name, ok := yamlfile.As(n, func(text string) (string, error) {
		if len(text) > maxName || strings.ContainsFunc(text, unicode.IsControl) {
			return "", fmt.Errorf("expected one line of at most %d bytes; check the indentation below it", maxName)
		}
		return text, nil
	})
	if line, taken := p.lines[name]; ok && taken {
		n.Failf("%q is also the name on line %d; give each objective its own", name, line)
	}
	p.lines[name] = n.Line
	return name
}

func (p *parser) patterns(items []*yamlfile.Node) []glob {
	var all []glob
	for _, item := range items {
		if p.globs > maxGlobs {
			break
		}
		globs, _ := yamlfile.As(item, parseGlobs)
		if p.globs += len(globs); p.globs > maxGlobs {
			item.Failf("more than %d patterns in the file; name folders or use wildcards", maxGlobs)
		}
		all = append(all, globs...)
	}
	return all
}

func (p *parser) selectors(n *yamlfile.Node) []Selector {
	var all []Selector
	for _, item := range n.Some() {
		if p.hosts > maxHosts {
			break
		}
		s, _ := yamlfile.As(item, parseSelector)
		if p.hosts += len(s.names); p.hosts > maxHosts {
			item.Failf("the file's host lists expand to more than %d names; select by label", maxHosts)
		}
		s.at = item.Pos
		all = append(all, s)
	}
	return all
}
