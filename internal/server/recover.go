package server

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/audit"
	"github.com/terracefs/terrace/internal/report"
)

// Recoverable lists the files and the deleted sets at or below a path that can be brought back.
func (s *Server) Recoverable(ctx context.Context, name string) (report.Recovery, error) {
	return s.withDeleted(ctx, name, report.List, func() (report.Recovery, error) { return s.Auditor.Recoverable(ctx, name) })
}

// Discard gives up the deleted sets at or below a path.
func (s *Server) Discard(ctx context.Context, name string) (report.Recovery, error) {
	return s.withDeleted(ctx, name, report.Discard, func() (report.Recovery, error) { return s.Auditor.Recoverable(ctx, name) })
}

// Recover brings back the deleted sets, and the last safe versions of the lost files, at or below a
// path. A set that was rewritten in place goes back as a whole.
func (s *Server) Recover(ctx context.Context, name string, force bool) (report.Recovery, error) {
	return s.withDeleted(ctx, name, report.BringBack, func() (report.Recovery, error) {
		before, err := s.Auditor.Recoverable(ctx, name)
		var recovered []report.Casualty
		for _, set := range s.setsToTakeBack(path.Clean(name), before.Files) {
			back, err := s.Auditor.Recover(ctx, set, true)
			if err != nil {
				return back, err
			}
			recovered = append(recovered, slices.DeleteFunc(back.Files, func(c report.Casualty) bool { return c.State != report.Recovered })...)
		}
		if err != nil {
			return before, err
		}
		result, err := s.Auditor.Recover(ctx, name, force)
		result.Files = append(result.Files, recovered...)
		audit.Sort(result.Files)
		return result, err
	})
}

// setsToTakeBack returns the sets within top that have lost files, all of which have an older version.
func (s *Server) setsToTakeBack(top string, files []report.Casualty) (sets []string) {
	hopeless := make(map[string]bool)
	for _, c := range files {
		set := s.SetOf(report.RawPath(c.Path))
		switch {
		case set != top && !strings.HasPrefix(set, top+"/"):
		case c.State == report.Recoverable:
			sets = append(sets, set)
		case c.State != report.Intact:
			hopeless[set] = true
		}
	}
	slices.Sort(sets)
	return slices.DeleteFunc(slices.Compact(sets), func(set string) bool { return hopeless[set] })
}

// withDeleted lets a path be missing if it is that of a deleted set.
func (s *Server) withDeleted(ctx context.Context, name string, action report.Action, files func() (report.Recovery, error)) (report.Recovery, error) {
	sets, err := s.DeletedSets(ctx, name, action)
	if err != nil {
		return report.Recovery{}, err
	}
	result, err := files()
	if report.IsBadInput(err) && len(sets) > 0 {
		result, err = report.Recovery{Path: report.Path(path.Clean(name)), Files: []report.Casualty{}}, nil
	}
	result.Sets = sets
	return result, err
}
