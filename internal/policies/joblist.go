package policies

import (
	"cmp"
	"slices"

	"github.com/terracefs/terrace/internal/report"
)

// Jobs lists the copies that are being made, and then those that are next: the first limit of them, or with zero all.
func (e *Engine) Jobs(limit int) []report.Job {
	first := firstJobs{jobs: []report.Job{}, limit: limit}
	e.queue.mu.Lock()
	for _, moves := range e.queue.byFile {
		for _, m := range moves {
			j := report.Job{Path: report.Path(m.path), To: e.volumeName(m.target), Mover: m.mover, Done: m.done, Total: m.size, State: "queued"}
			if m.mover != "" {
				j.From, j.State = e.volumeName(m.source.Volume), "running"
			}
			first.add(j)
		}
	}
	e.queue.mu.Unlock()
	first.trim()
	return first.jobs
}

// firstJobs picks the first of very many jobs without sorting them all.
type firstJobs struct {
	jobs    []report.Job
	limit   int
	trimmed bool // then nothing after the last that was kept can matter
}

func compareJobs(a, b report.Job) int {
	return cmp.Or(cmp.Compare(b.State, a.State), cmp.Compare(a.Path, b.Path), cmp.Compare(a.To, b.To))
}

func (f *firstJobs) add(j report.Job) {
	if f.trimmed && compareJobs(j, f.jobs[f.limit-1]) > 0 {
		return
	}
	if f.jobs = append(f.jobs, j); len(f.jobs) == 2*f.limit {
		f.trim()
	}
}

func (f *firstJobs) trim() {
	if slices.SortFunc(f.jobs, compareJobs); f.limit > 0 && len(f.jobs) > f.limit {
		f.jobs, f.trimmed = f.jobs[:f.limit], true
	}
}
