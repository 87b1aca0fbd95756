package relay

import (
	"cmp"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/doctor"
	"github.com/terracefs/terrace/internal/report"
)

// mergers has the routes that are put to every group, unless they name a path.
var mergers = map[string]merger{
	"GET /v1/status":            {patience: glance, merge: despiteFailures(mergeStatus)},
	"GET /v1/volumes":           {patience: glance, merge: ofAll(addVolumes)},
	"GET /v1/movers":            {patience: glance, merge: ofAll(addMovers)},
	"GET /v1/jobs":              {patience: glance, merge: despiteFailures(mergeJobs)},
	"GET /v1/traffic":           {patience: glance, merge: despiteFailures(mergeTraffic)},
	"GET /v1/doctor":            {patience: 28 * time.Second, merge: despiteFailures(mergeDiagnoses)},
	"GET /v1/stagings":          {patience: glance, merge: ofAll(join[report.Staging])},
	"DELETE /v1/stagings":       {patience: glance, named: true, merge: ofAll(join[report.Staging])},
	"GET /v1/stagings/progress": {named: true, merge: ofAll(addStaged)},
	"GET /v1/adoptions":         {patience: glance, merge: ofAll(join[report.Adoption])},
	"GET /v1/adoptions/scan":    {named: true, merge: ofAll(func(a, _ report.Adoption) report.Adoption { return a })},
	"GET /v1/volumes/aside":     {merge: ofAll(addAside)},
	"GET /v1/check":             {patience: glance, merge: ofAll(report.Progress.Plus)},
	"GET /v1/scrub":             {patience: glance, merge: ofAll(report.Progress.Plus)},
	"POST /v1/plan":             {merge: ofAll(addPlan)},
	"POST /v1/check":            {merge: despiteFailures(mergeCheck)},
	"POST /v1/scrub":            {merge: ofAll(addScrub)},
	"POST /v1/backup":           {merge: ofAll(addBackup)},
}

func join[T any](a, b []T) []T { return append(a, b...) }

// joinBy adds up the items that have the same key, and keeps the order.
func joinBy[T any, K comparable](all, more []T, key func(T) K, add func(sum *T, more T)) []T {
	index := make(map[K]int, len(all))
	for i, item := range all {
		index[key(item)] = i
	}
	for _, item := range more {
		if i, known := index[key(item)]; known {
			add(&all[i], item)
		} else {
			all = append(all, item)
		}
	}
	return all
}

func union(a, b []string) []string {
	return joinBy(a, b, func(s string) string { return s }, func(*string, string) {})
}

// mergeJobs leaves out a group that does not answer, which the status reports.
func mergeJobs(answers []answer[[]report.Job]) ([]report.Job, error) {
	jobs := []report.Job{}
	for _, a := range answers {
		jobs = append(jobs, a.value...)
	}
	slices.SortStableFunc(jobs, func(a, b report.Job) int { return cmp.Compare(b.State, a.State) }) // running first
	return jobs, nil
}

// mergeTraffic does the same.
func mergeTraffic(answers []answer[report.Traffic]) (report.Traffic, error) {
	var all []report.Traffic
	for _, a := range answers {
		if a.err == nil {
			all = append(all, a.value)
		}
	}
	if len(all) == 0 {
		return report.Traffic{}, answers[0].err
	}
	return report.MergeTraffic(all), nil
}

func mergeDiagnoses(answers []answer[report.Diagnosis]) (report.Diagnosis, error) {
	groups := make([]doctor.Group, len(answers))
	for i, a := range answers {
		groups[i] = doctor.Group{Name: a.group.Name, Diagnosis: a.value, Err: a.err}
	}
	return doctor.MergeGroups(groups), nil
}

func mergeCheck(answers []answer[report.Check]) (report.Check, error) {
	sum := report.Check{Sound: true, Faults: []string{}, Notes: []string{}}
	for _, a := range answers {
		c := a.value
		if a.err != nil {
			c = report.Check{Faults: []string{"not checked: " + a.err.Error()}, FaultCount: 1}
		}
		sum.Sound, sum.Files, sum.Copies = sum.Sound && c.Sound, sum.Files+c.Files, sum.Copies+c.Copies
		sum.Faults, sum.FaultCount, sum.Notes = append(sum.Faults, c.Faults...), sum.FaultCount+c.FaultCount, union(sum.Notes, c.Notes)
	}
	return sum, nil
}

func addScrub(a, b report.Scrub) report.Scrub {
	return report.Scrub{
		Files: a.Files + b.Files, Copies: a.Copies + b.Copies, Bytes: a.Bytes + b.Bytes, Recorded: a.Recorded + b.Recorded,
		Open: a.Open + b.Open, Damaged: join(a.Damaged, b.Damaged), Unread: a.Unread + b.Unread, Errors: join(a.Errors, b.Errors),
	}
}

// addBackup describes the backups of several groups as one, which is as old as the oldest.
func addBackup(a, b report.Backup) report.Backup {
	if b.Taken.Before(a.Taken) {
		a.Taken = b.Taken
	}
	a.Size += b.Size
	return a
}

func addStaged(a, b report.Staged) report.Staged {
	return report.Staged{
		Name: a.Name, Files: a.Files + b.Files, Bytes: a.Bytes + b.Bytes,
		FilesDone: a.FilesDone + b.FilesDone, BytesDone: a.BytesDone + b.BytesDone, Reason: cmp.Or(a.Reason, b.Reason),
	}
}

func addAside(a, b []report.Aside) []report.Aside {
	return joinBy(a, b, func(v report.Aside) string { return v.Volume }, func(sum *report.Aside, more report.Aside) {
		sum.Objects = append(sum.Objects, more.Objects...)
	})
}

func addPlan(a, b report.Plan) report.Plan {
	return report.Plan{
		Objectives: joinBy(a.Objectives, b.Objectives, func(m report.Match) string { return m.Name }, func(sum *report.Match, more report.Match) {
			sum.Files, sum.Met = sum.Files+more.Files, sum.Met+more.Met
		}),
		Moves: joinBy(a.Moves, b.Moves, func(f report.Flow) [2]string { return [2]string{f.From, f.To} }, func(sum *report.Flow, more report.Flow) {
			sum.Files, sum.Bytes = sum.Files+more.Files, sum.Bytes+more.Bytes
		}),
		Drops: joinBy(a.Drops, b.Drops, func(t report.Total) string { return t.Volume }, func(sum *report.Total, more report.Total) {
			sum.Files, sum.Bytes = sum.Files+more.Files, sum.Bytes+more.Bytes
		}),
		Obstacles: joinBy(a.Obstacles, b.Obstacles, func(t report.Tally) string { return t.Text }, func(sum *report.Tally, more report.Tally) {
			sum.Files, sum.Bytes = sum.Files+more.Files, sum.Bytes+more.Bytes
		}),
		Fits: a.Fits && b.Fits, NoRoomFiles: a.NoRoomFiles + b.NoRoomFiles, NoRoomBytes: a.NoRoomBytes + b.NoRoomBytes, Open: a.Open + b.Open,
		// That an objective matches no file is true only if every group says so.
		Warnings: slices.DeleteFunc(a.Warnings, func(w string) bool { return !slices.Contains(b.Warnings, w) }),
	}
}
