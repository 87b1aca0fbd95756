package policies

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
)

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
	counts, errCounts := e.census.take(e.countBacklog)
	status.Backlog.Blocked, status.Backlog.Scheduled, status.Backlog.Overdue = counts.blocked, counts.scheduled, counts.overdue
	return cmp.Or(err, errCounts, e.addLate(status))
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
