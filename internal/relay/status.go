package relay

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/report"
)

// mergeStatus fails only if no group has answered.
func mergeStatus(answers []answer[report.Status]) (report.Status, error) {
	var (
		sum      *report.Status
		groups   []report.GroupStatus
		silences []string
		failure  error
	)
	for _, a := range answers {
		switch {
		case a.err != nil:
			silent := report.GroupStatus{Name: a.group.Name, Shares: a.group.ShareNames(), Standbys: []string{}, Error: a.err.Error()}
			groups, failure = append(groups, silent), errors.Join(failure, a.err)
			silences = append(silences, fmt.Sprintf("these figures leave out the shares %s: %v", strings.Join(silent.Shares, ", "), a.err))
			continue
		case sum == nil:
			sum = &a.value
		default:
			addStatus(sum, a.value)
		}
		groups = append(groups, a.value.Groups...)
	}
	if sum == nil {
		return report.Status{}, failure
	}
	sum.Groups, sum.Warnings = groups, slices.Concat(silences, mergeWarnings(answers))
	if sum.Warnings == nil {
		sum.Warnings = []string{}
	}
	return *sum, nil
}

// mergeWarnings names the groups that give a warning, unless all do.
func mergeWarnings(answers []answer[report.Status]) (warnings []string) {
	answered, givers := 0, make(map[string][]string)
	for _, a := range answers {
		if a.err == nil {
			answered, warnings = answered+1, union(warnings, a.value.Warnings)
			for _, w := range a.value.Warnings {
				givers[w] = append(givers[w], a.group.Name)
			}
		}
	}
	for i, w := range warnings {
		if len(givers[w]) < answered {
			warnings[i] = fmt.Sprintf("group %s: %s", strings.Join(givers[w], ", "), w)
		}
	}
	return warnings
}

func addStatus(s *report.Status, more report.Status) {
	s.Volumes, s.Movers = addVolumes(s.Volumes, more.Volumes), addMovers(s.Movers, more.Movers)
	s.Hosts = joinBy(s.Hosts, more.Hosts, func(h report.Host) string { return h.Name }, func(h *report.Host, more report.Host) {
		if more.State != report.Up {
			h.State = more.State
		}
	})
	s.Files, s.Bytes, s.BytesAtRisk = s.Files+more.Files, s.Bytes+more.Bytes, s.BytesAtRisk+more.BytesAtRisk
	s.BytesRead, s.BytesWritten = s.BytesRead+more.BytesRead, s.BytesWritten+more.BytesWritten
	s.Clients, s.Grace = s.Clients+more.Clients, s.Grace || more.Grace
	s.OldestAtRisk = older(s.OldestAtRisk, more.OldestAtRisk)
	if s.LastBackup == nil || more.LastBackup == nil {
		s.LastBackup = nil
	} else {
		s.LastBackup = new(addBackup(*s.LastBackup, *more.LastBackup))
	}
	a, b := s.Backlog, more.Backlog
	s.Backlog = report.Backlog{
		Files: a.Files + b.Files, Blocked: a.Blocked + b.Blocked, Scheduled: a.Scheduled + b.Scheduled,
		Overdue: a.Overdue + b.Overdue, MostOverdue: older(a.MostOverdue, b.MostOverdue),
		Queued: a.Queued + b.Queued, Running: a.Running + b.Running, Failure: cmp.Or(a.Failure, b.Failure),
	}
}

func older(a, b *report.Since) *report.Since {
	if a == nil || b != nil && b.Since.Before(a.Since) {
		return b
	}
	return a
}

// addVolumes counts a volume as down if any group cannot reach it.
func addVolumes(a, b []report.Volume) []report.Volume {
	return joinBy(a, b, func(v report.Volume) string { return v.Name }, func(v *report.Volume, more report.Volume) {
		v.Copies, v.Bytes, v.Garbage = v.Copies+more.Copies, v.Bytes+more.Bytes, v.Garbage+more.Garbage
		if v.State == report.Up && more.State != report.Up {
			v.State, v.Since, v.Error = more.State, more.Since, more.Error
		}
	})
}

func addMovers(a, b []report.Mover) []report.Mover {
	all := joinBy(a, b, func(m report.Mover) [2]string { return [2]string{m.Name, m.Host} }, func(m *report.Mover, more report.Mover) {
		if m.Running += more.Running; more.LastSeen.After(m.LastSeen) {
			m.LastSeen = more.LastSeen
		}
	})
	slices.SortStableFunc(all, func(a, b report.Mover) int { return cmp.Compare(a.Name, b.Name) })
	return all
}
