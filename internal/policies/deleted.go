package policies

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/policies/internal/sets"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tree"
)

// SetOf returns the path of the set that a path is or is in, or "".
func (e *Engine) SetOf(name string) string { return sets.Around(e.objectives.Load(), name) }

// DamagedSets names, for each folder in which some lost files are in sets, those sets and the newest whole one.
func (e *Engine) DamagedSets(ctx context.Context, lost []report.Casualty) ([]report.Damage, error) {
	var folders []string
	for _, file := range lost {
		if set := e.SetOf(report.RawPath(file.Path)); set != "" {
			folders = append(folders, path.Dir(set))
		}
	}
	slices.Sort(folders)
	all := []report.Damage{}
	for _, folder := range slices.Compact(folders) {
		family, err := e.surveyPath(ctx, folder)
		if report.IsBadInput(err) {
			continue // it has just gone
		} else if err != nil {
			return nil, err
		}
		damage := report.Damage{Folder: report.Path(folder), Damaged: []report.Set{}}
		for _, set := range slices.Concat(family.Deleted, family.Live) {
			if set.Lost > 0 {
				damage.Damaged = append(damage.Damaged, describeSet(set))
			}
		}
		if whole := family.NewestWhole(); whole != nil {
			damage.NewestWhole = new(describeSet(whole))
		}
		all = append(all, damage)
	}
	return all, nil
}

func (e *Engine) surveyPath(ctx context.Context, folder string) (*sets.Family, error) {
	dir, err := tree.Find(e.ns, folder)
	if err != nil {
		return nil, err
	}
	return e.surveys.Survey(ctx, e.objectives.Load(), dir, true)
}

func describeSet(set *sets.Set) report.Set {
	return report.Set{
		Path: report.Path(set.Path), Files: set.Files, Size: set.Bytes, Lost: set.Lost, Written: set.Finished(), Deleted: set.Deleted(),
	}
}

// DeletedSets lists, brings back or discards the deleted sets at or below a path. Below it, only those
// are brought back that no newer whole set has replaced.
func (e *Engine) DeletedSets(ctx context.Context, name string, action report.Action) ([]report.Set, error) {
	name = path.Clean(name)
	folders, err := e.foldersWithDeleted(name)
	all := []report.Set{}
	for _, folder := range folders {
		family, err := e.surveyPath(ctx, folder)
		if err != nil {
			return all, err
		}
		for _, set := range slices.Backward(family.Deleted) {
			if !within(set.Path, name) {
				continue
			}
			described := describeSet(set)
			switch {
			case action == report.Discard:
				described.Done, err = true, e.surveys.Discard(family, set)
			case action == report.BringBack && (set.Path == name || family.Needed(set)):
				e.undelete(family, set, &described)
			}
			if all = append(all, described); err != nil {
				return all, err
			}
		}
	}
	return all, err
}

// undelete reports a failure with the set, so that it holds up nothing else that can be recovered.
func (e *Engine) undelete(family *sets.Family, set *sets.Set, described *report.Set) {
	at, missing, err := e.surveys.Undelete(family, set)
	if errors.Is(err, namespace.ErrStale) {
		err = errors.New("it has just been given up, as a newer set is safe")
	}
	if err != nil {
		described.Error = err.Error()
		return
	}
	described.Done, described.Path = true, report.Path(at)
	for _, name := range missing {
		described.Missing = append(described.Missing, report.Path(name))
	}
}

func within(name, top string) bool { return name == top || strings.HasPrefix(name, top+"/") }

// foldersWithDeleted returns the families that hold a deleted set at or below a path.
func (e *Engine) foldersWithDeleted(name string) (folders []string, err error) {
	for _, share := range e.shares {
		if !within(name, e.roots[share.ID]) {
			continue
		}
		err = e.ns.Each(share.ID, (*namespace.View).Families, func(ids []namespace.ID) error {
			return e.ns.View(share.ID, func(v *namespace.View) error {
				for _, id := range ids {
					dir, err := v.Inode(id)
					if err != nil {
						continue // its survey is due
					}
					paths, _ := v.Paths(dir) // the loop reports a damaged record
					for _, folder := range e.fullPaths(share.ID, paths) {
						deleted := func(m namespace.Member) bool { return !m.Deleted.IsZero() }
						if (within(folder, name) || folder == path.Dir(name)) && slices.ContainsFunc(v.Members(id), deleted) {
							folders = append(folders, folder)
						}
					}
				}
				return nil
			})
		})
	}
	slices.Sort(folders)
	return folders, err
}
