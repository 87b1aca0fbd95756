package policies

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
)

func (e *Engine) volumeName(id namespace.VolumeID) string {
	if m := e.member(id); m != nil {
		return m.Spec.Name
	}
	for _, v := range e.volumes.absent {
		if v.ID == id {
			return v.Name
		}
	}
	return fmt.Sprint("volume ", id)
}

func (e *Engine) volumeTier(id namespace.VolumeID) string {
	if m := e.member(id); m != nil {
		return string(m.Spec.Tier)
	}
	return ""
}

// Status fills in what the engine knows: the volumes, hosts, movers, totals and backlog.
func (e *Engine) Status() (report.Status, error) {
	p, err := e.volumes.measure()
	if err != nil {
		return report.Status{}, err
	}
	status := report.Status{Volumes: []report.Volume{}, Warnings: e.objectiveWarnings()}
	for _, m := range e.opts.Volumes.All() {
		status.Volumes = append(status.Volumes, e.volumeStatus(m, p.usage[namespace.VolumeID(m.ID)]))
	}
	for _, v := range e.volumes.absent {
		if usage := p.usage[v.ID]; usage.Files > 0 && e.member(v.ID) == nil {
			state := report.Down
			if v.Lost {
				state = report.Lost
			} else {
				status.Warnings = append(status.Warnings,
					fmt.Sprintf("volume %s is not in the configuration, and its %d copies count as gone", v.Name, usage.Files))
			}
			status.Volumes = append(status.Volumes, report.Volume{
				Name: v.Name, State: state, Error: "it is not in the configuration", Copies: usage.Files, Bytes: usage.Bytes,
			})
		}
	}
	status.Hosts = hosts(status.Volumes)
	e.queue.describe(&status)
	e.loop.unreadable.Range(func(_, why any) bool {
		status.Warnings = append(status.Warnings, fmt.Sprintf("objectives are not applied to %v; run `mds check`", why))
		return false
	})
	return status, e.addTotals(&status)
}

func (e *Engine) volumeStatus(m *tiers.Member, usage namespace.Usage) report.Volume {
	health := m.Health()
	space := capped(m, health.Space, usage)
	v := report.Volume{
		Name: m.Spec.Name, Tier: string(m.Spec.Tier), Host: m.Spec.Host, URL: m.Spec.URL, State: report.Down, Since: health.Since,
		PausedUntil: health.PausedUntil, Draining: health.Draining, ReadSpeed: e.readSpeed(m), Adopted: health.Adopted, TakeOver: health.TakeOver,
		Copies: usage.Files, Bytes: usage.Bytes, Garbage: usage.Garbage, Total: space.Total, Free: max(space.Free, 0),
	}
	switch {
	case health.Up:
		v.State = report.Up
	case health.Lost:
		v.State = report.Lost
	case health.Err != nil:
		v.Error = health.Err.Error()
	default:
		v.Error = "it has not answered yet"
	}
	return v
}

func hosts(volumes []report.Volume) []report.Host {
	all, index := []report.Host{}, make(map[string]int)
	for _, v := range volumes {
		if v.Host == "" {
			continue
		}
		if _, known := index[v.Host]; !known {
			index[v.Host] = len(all)
			all = append(all, report.Host{Name: v.Host, State: report.Down})
		}
		host := &all[index[v.Host]]
		if host.Volumes = append(host.Volumes, v.Name); v.State == report.Up {
			host.State = report.Up
		}
	}
	return all
}

func (e *Engine) addTotals(status *report.Status) error {
	usage, err := e.usage(0)
	total := usage[0]
	status.Files, status.Bytes, status.BytesAtRisk, status.Backlog.Files = total.Files, total.Bytes, total.AtRisk, total.Due
	for _, share := range e.shares {
		b := &status.Backlog
		for waiting, count := range map[line]*int64{blocked: &b.Blocked, cramped: &b.Blocked, scheduled: &b.Scheduled} {
			err = cmp.Or(err, e.ns.Each(share.ID, waiting.list, func(ids []namespace.ID) error {
				*count += int64(len(ids))
				return nil
			}))
		}
	}
	return cmp.Or(err, e.addLate(status))
}

func (q *queue) describe(status *report.Status) {
	q.mu.Lock()
	defer q.mu.Unlock()
	status.Backlog.Running, status.Backlog.Failure = len(q.leased), q.setbacks.get(q.failed).err
	for _, l := range q.lanes {
		status.Backlog.Queued += len(l.waiting)
	}
	running := make(map[string]int)
	for _, m := range q.leased {
		running[m.mover]++
	}
	status.Movers = []report.Mover{}
	for _, w := range q.movers {
		status.Movers = append(status.Movers, report.Mover{
			Name: w.Name, Host: w.Host, LocalVolumes: append([]string{}, w.Local...), Running: running[w.Name], LastSeen: w.seen,
		})
	}
	slices.SortFunc(status.Movers, func(a, b report.Mover) int { return cmp.Compare(a.Name, b.Name) })
	if status.Backlog.Queued > 0 && len(q.movers) == 0 {
		status.Warnings = append(status.Warnings, "copies wait, and no mover is running")
	}
}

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
