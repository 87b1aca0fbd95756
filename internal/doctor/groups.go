package doctor

import (
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/report"
)

// Group is what the mds of one group has found, or why it has not said.
type Group struct {
	Name      string
	Diagnosis report.Diagnosis
	Err       error
}

// MergeGroups joins the diagnoses of all groups. Each reaches the volumes its own way, and knows only its own
// clients, so they may disagree.
func MergeGroups(groups []Group) report.Diagnosis {
	var parts []report.Diagnosis
	silent, finders := new(notes), map[outcome][]string{}
	for _, g := range groups {
		if g.Err != nil {
			silent.record(problem(checkMDS, "The group's mds does not answer, so its clients were not checked.",
				"Start it: mds serve --group "+g.Name), g.Err.Error(), []string{g.Name})
			continue
		}
		parts = append(parts, g.Diagnosis)
		for _, f := range g.Diagnosis.Findings {
			finders[outcomeOf(f)] = append(finders[outcomeOf(f)], g.Name)
		}
	}
	all := merge(parts...).Findings
	var kept []report.Finding
	for _, f := range all {
		names := finders[outcomeOf(f)]
		switch onlySome := len(names) < len(parts); {
		case f.Level == report.OK:
			if !dropFaulted(&f, all) {
				continue
			}
		case onlySome && f.Level == report.Skipped:
			if len(f.Where) == 0 { // such as that no host has mounted, when one has from another group
				continue
			}
		case onlySome:
			f.Example = strings.TrimSuffix("only for group "+strings.Join(names, ", ")+": "+f.Example, ": ")
		}
		kept = append(kept, f)
	}
	return merge(report.Diagnosis{Findings: kept}, silent.diagnosis())
}

// dropFaulted takes from a good finding the places at which the same check has found a fault, and reports
// whether anything is left of it.
func dropFaulted(good *report.Finding, all []report.Finding) bool {
	for _, f := range all {
		if f.Check == good.Check && (f.Level == report.Problem || f.Level == report.Warning) {
			good.Where = slices.DeleteFunc(good.Where, func(place string) bool { return slices.Contains(f.Where, place) })
			if len(good.Where) == 0 {
				return false
			}
		}
	}
	return true
}
