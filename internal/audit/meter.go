package audit

import (
	"sync"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
)

// Meter tells how far the runs of some long work have got, for as long as they last. Its zero value is ready.
type Meter struct {
	mu   sync.Mutex // guards runs, and what its keys point at
	runs map[*report.Progress]bool
}

// Begin starts a run, which tells add what it finds to do and what it has done.
func (m *Meter) Begin() (add func(report.Progress), end func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.runs == nil {
		m.runs = make(map[*report.Progress]bool)
	}
	run := new(report.Progress)
	m.runs[run] = true
	add = func(more report.Progress) {
		m.mu.Lock()
		defer m.mu.Unlock()
		*run = run.Plus(more)
	}
	return add, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.runs, run)
	}
}

// Read adds up the runs that are under way.
func (m *Meter) Read() (sum report.Progress) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for run := range m.runs {
		sum = sum.Plus(*run)
	}
	return sum
}

// Everything is the work of going through all the files and folders of some shares.
func Everything(ns *namespace.Namespace, shares []namespace.Share) (all report.Progress) {
	for _, share := range shares {
		_ = ns.View(share.ID, func(v *namespace.View) error { // the work itself reports a failure
			usage := v.Usage(0)
			all = all.Plus(report.Progress{Files: usage.Files, Bytes: usage.Bytes})
			return nil
		})
	}
	return all
}

// CheckProgress adds up the checks that are under way.
func (a *Auditor) CheckProgress() report.Progress { return a.checks.Read() }

// ScrubProgress adds up the scrubs that are under way.
func (a *Auditor) ScrubProgress() report.Progress { return a.scrubs.Read() }
