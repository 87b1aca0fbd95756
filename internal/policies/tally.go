package policies

import (
	"cmp"
	"slices"

	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/policies/internal/plan"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tree"
)

// maxTallies bounds the different statements in one answer.
const maxTallies = 50

// tallies counts files by what is said of them.
type tallies map[string]report.Tally

func (t tallies) add(f tree.File, texts ...string) {
	for _, text := range texts {
		if _, known := t[text]; !known && len(t) >= maxTallies {
			text = "and others"
		}
		was := t[text]
		t[text] = report.Tally{Text: text, Files: was.Files + 1, Bytes: was.Bytes + f.Size, Example: cmp.Or(was.Example, report.Path(f.Path))}
	}
}

// list puts the commonest first.
func (t tallies) list() []report.Tally {
	list := []report.Tally{}
	for _, tally := range t {
		list = append(list, tally)
	}
	slices.SortFunc(list, func(a, b report.Tally) int { return cmp.Or(cmp.Compare(b.Files, a.Files), cmp.Compare(a.Text, b.Text)) })
	return list
}

// matches counts files by objective.
type matches map[*objectives.Objective]report.Match

// add counts a file for the objectives that apply to it. One that is open meets none.
func (m matches) add(cluster *plan.Cluster, file plan.File, open bool, applying []*objectives.Objective) {
	for _, o := range applying {
		count := m[o]
		if count.Files++; !open && cluster.Meets(file, o) {
			count.Met++
		}
		m[o] = count
	}
}

// list returns the objectives that keep chooses, in the file's order.
func (m matches) list(set *objectives.Set, keep func(*objectives.Objective) bool) []report.Match {
	list := []report.Match{}
	for o := range set.All() {
		if count := m[o]; keep(o) {
			count.Name, count.When, count.Asks = o.Name, o.When(), o.Asks()
			list = append(list, count)
		}
	}
	return list
}
