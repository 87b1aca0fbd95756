// Package doctor finds what makes Terrace slow, stuck or unsafe, and says how to fix it.
//
// A Server checks what the mds can see: its volumes, with its own credentials, and its clients. A Host checks
// what only a machine's own kernel shows: its exports and its mounts. Neither changes anything but its own probes,
// and both end on time whatever hangs. What was not checked is reported as skipped, never as ok.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/terracefs/terrace/internal/report"
)

// The checks.
const (
	checkMDS       = "mds"
	checkVolumes   = "volumes"
	checkExports   = "exports"
	checkSquash    = "root-squash"
	checkFolders   = "folders"
	checkPorts     = "ports"
	checkClock     = "clock"
	checkS3        = "s3"
	checkMovers    = "movers"
	checkMatch     = "host-match"
	checkNames     = "host-names"
	checkMounts    = "mounts"
	checkPNFS      = "pnfs"
	checkLocalIO   = "localio"
	checkNconnect  = "nconnect"
	checkReadAhead = "read-ahead"
)

// outcome is a finding before it has a place. Its texts name no host, so that equal ones can be grouped.
type outcome struct{ check, level, text, fix string }

func outcomeOf(f report.Finding) outcome { return outcome{f.Check, f.Level, f.Text, f.Fix} }

func problem(check, text, fix string) outcome { return outcome{check, report.Problem, text, fix} }
func warning(check, text, fix string) outcome { return outcome{check, report.Warning, text, fix} }
func skipped(check, why string) outcome       { return outcome{check, report.Skipped, why, ""} }
func ok(check, text string) outcome           { return outcome{check, report.OK, text, ""} }

// notes collects findings. It is safe for concurrent use.
type notes struct {
	mu  sync.Mutex
	all []report.Finding
}

// add records an outcome at some places, or at none.
func (n *notes) add(o outcome, where ...string) { n.record(o, "", where) }

// addSeen records an outcome with what was seen there.
func (n *notes) addSeen(o outcome, where string, seen error) {
	n.record(o, fmt.Sprintf("%s: %v", where, seen), []string{where})
}

func (n *notes) record(o outcome, example string, where []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.all = append(n.all, report.Finding{Check: o.check, Level: o.level, Where: where, Text: o.text, Example: example, Fix: o.fix})
}

// either records one of two outcomes.
func (n *notes) either(bad bool, ifBad, ifGood outcome, where string) {
	if bad {
		n.add(ifBad, where)
	} else {
		n.add(ifGood, where)
	}
}

// skip gives one reason for several checks.
func (n *notes) skip(why string, where []string, checks ...string) {
	for _, check := range checks {
		n.add(skipped(check, why), where...)
	}
}

func (n *notes) diagnosis() report.Diagnosis {
	n.mu.Lock()
	defer n.mu.Unlock()
	return merge(report.Diagnosis{Findings: n.all})
}

// merge joins diagnoses. Equal findings become one, and the worst come first.
func merge(parts ...report.Diagnosis) report.Diagnosis {
	d := report.Diagnosis{Healthy: true, Findings: []report.Finding{}}
	index := map[outcome]int{}
	for _, part := range parts {
		for _, f := range part.Findings {
			key := outcomeOf(f)
			if _, known := index[key]; !known {
				index[key] = len(d.Findings)
				d.Findings = append(d.Findings, report.Finding{Check: f.Check, Level: f.Level, Where: []string{}, Text: f.Text, Fix: f.Fix})
			}
			group := &d.Findings[index[key]]
			if group.Where = append(group.Where, f.Where...); group.Example == "" || f.Example != "" && f.Example < group.Example {
				group.Example = f.Example
			}
		}
	}
	for i, f := range d.Findings {
		slices.Sort(f.Where)
		d.Findings[i].Where, d.Healthy = slices.Compact(f.Where), d.Healthy && f.Level != report.Problem
	}
	levels := []string{report.Problem, report.Warning, report.Skipped, report.OK}
	slices.SortFunc(d.Findings, func(a, b report.Finding) int {
		return cmp.Or(slices.Index(levels, a.Level)-slices.Index(levels, b.Level), cmp.Compare(a.Check, b.Check), cmp.Compare(a.Text, b.Text))
	})
	return d
}

var errSilent = errors.New("no answer in time")

// within returns when fn does or when ctx ends, since a system call on a dead disk or mount heeds no context.
func within[T any](ctx context.Context, fn func() (T, error)) (result T, _ error) {
	type answer struct {
		result T
		err    error
	}
	done := make(chan answer, 1)
	go func() {
		result, err := fn()
		done <- answer{result, err}
	}()
	select {
	case a := <-done:
		if a.err == nil || ctx.Err() == nil {
			return a.result, a.err
		}
	case <-ctx.Done():
	}
	return result, errSilent
}
