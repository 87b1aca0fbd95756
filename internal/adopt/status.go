package adopt

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
)

// Adoptions describes every source, without its notes.
func (a *Adopter) Adoptions() ([]report.Adoption, error) {
	records, err := a.records()
	volumes, failure := a.volumes()
	all := []report.Adoption{}
	for _, record := range records {
		if v := volumes[record.Volume]; v.InUse() {
			all = append(all, a.describe(record, v))
		}
	}
	return all, cmp.Or(err, failure)
}

// Adoption describes one source. The plan costs a walk of its files.
func (a *Adopter) Adoption(ctx context.Context, volume string, withPlan bool) (report.Adoption, error) {
	record, v, err := a.named(volume)
	if record.Volume == 0 {
		return report.Adoption{}, cmp.Or(err, report.BadInput("%q is not an adopted source; `mds adopt` lists them", volume))
	}
	r := a.describe(record, v)
	if !record.Ended.IsZero() {
		err = a.ns.View(record.Root.Share(), func(v *namespace.View) error {
			r.Notes = listNotes(v.Notes(record.Volume))
			return nil
		})
	}
	if err == nil && withPlan && r.Path != "" {
		r.Plan = new(report.Plan)
		*r.Plan, err = a.opts.Planner.Forecast(ctx, report.RawPath(r.Path))
	}
	return r, err
}

func (a *Adopter) describe(record namespace.Adoption, v namespace.Volume) report.Adoption {
	r := summarize(record, decodeSettings(record.Settings))
	r.Volume, r.TakeOver, r.Path = v.Name, v.TakeOver, report.Path(a.pathOf(record))
	s := a.siteOf(record)
	if s == nil {
		r.Stalled = "the volume is lost"
		return r
	}
	if stalled := s.stalled.Load(); stalled != nil {
		r.Stalled = stalled.err.Error()
	}
	r.URL = s.member.Spec.URL
	return r
}

func summarize(record namespace.Adoption, with settings) report.Adoption {
	r := report.Adoption{
		Exclude: append([]string{}, with.Exclude...), Rate: with.Rate, Schedule: with.Schedule,
		Scan: record.Pass, Started: record.Started, Folders: record.Folders, Listed: record.Listed, Unscanned: record.Unscanned,
		Added: record.Added, Bytes: record.Bytes, Changed: record.Changed, Removed: record.Removed, Skipped: record.Skipped,
		NoteCount: record.Notes, Notes: []report.ScanNote{},
	}
	if !record.Ended.IsZero() {
		r.Ended = record.Ended
	}
	return r
}

func listNotes(notes []namespace.Note) []report.ScanNote {
	list := make([]report.ScanNote, len(notes))
	for i, n := range notes {
		list[i] = report.ScanNote{Path: report.Path("/" + n.Path), Kind: n.Kind, Text: report.Path(n.Text)}
	}
	slices.SortFunc(list, func(a, b report.ScanNote) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Kind, b.Kind))
	})
	return list
}

// Warnings returns what `mds status` should say of the sources.
func (a *Adopter) Warnings() (warnings []string) {
	all, _ := a.Adoptions() // the status fails for the same cause
	for _, r := range all {
		switch {
		case r.Ended.IsZero() && r.Stalled != "":
			warnings = append(warnings, fmt.Sprintf("the scan of source %s waits: %s", r.Volume, r.Stalled))
		case r.Unscanned > 0:
			warnings = append(warnings, fmt.Sprintf("source %s has %d folders that are not scanned yet; see `mds adopt %[1]s`", r.Volume, r.Unscanned))
		}
	}
	return warnings
}
