package sets

import (
	"context"
	"path"
	"strings"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tree"
)

// locate finds the set at a path, which starts with its share. A deleted set is not found.
func locate(v *namespace.View, set string) (family, id namespace.ID, found bool) {
	_, below, _ := strings.Cut(path.Dir(set)[1:], "/")
	dir, err := v.Resolve(below)
	if err != nil {
		return 0, 0, false
	}
	ino, err := v.Lookup(namespace.Cred{}, dir.ID, path.Base(set))
	if err != nil {
		return 0, 0, false
	}
	return dir.ID, ino.ID, true
}

// Stored gives the ranks of the last survey.
type Stored struct {
	View *namespace.View
	// Missing is set once a set has been asked for that no survey has ranked.
	Missing bool
}

// Of is an objectives.File's Rank.
func (s *Stored) Of(o *objectives.Objective, set string) objectives.Rank {
	family, id, found := locate(s.View, set)
	if !found {
		return objectives.Unranked // a deleted set may yet be resumed from, so it stays where it is
	}
	m, _ := s.View.Member(family, id)
	rank := readNotes(m).Ranks[o.Ranking()]
	s.Missing = s.Missing || rank == objectives.Unranked && !isPointer([]*objectives.Objective{o}, path.Base(set))
	return rank
}

// Enrol has each set that a file is in surveyed. It reports whether they all let the file's older
// version go.
func Enrol(tx *namespace.Tx, all *objectives.Set, ino *namespace.Inode, paths []string) (settled bool) {
	settled = true
	var last string
	for o := range all.All() {
		for _, name := range paths {
			set := o.SetOf(name)
			if set == "" || set == last || isPointer([]*objectives.Objective{o}, path.Base(set)) {
				continue
			}
			last = set
			if family, id, found := locate(&tx.View, set); found {
				tx.Enrol(family, id, path.Base(set))
				m, _ := tx.Member(family, id)
				settled = settled && (ino.Kept == nil || readNotes(m).Settled.After(ino.Ctime))
			}
		}
	}
	return settled
}

// Live gives the ranks that a survey would give now, under any objectives. It surveys a folder once.
type Live struct {
	surveyor *Surveyor
	ctx      context.Context
	all      *objectives.Set
	surveyed map[string]bool
	ranks    map[string]map[uint64]objectives.Rank
}

// LiveRanks returns ranks for one pass over some files.
func (s *Surveyor) LiveRanks(ctx context.Context, all *objectives.Set) *Live {
	return &Live{s, ctx, all, map[string]bool{}, map[string]map[uint64]objectives.Rank{}}
}

// Survey readies the ranks of the sets that a file's paths are in. It is called outside any transaction.
func (l *Live) Survey(paths []string) error {
	for o := range l.all.All() {
		for _, name := range paths {
			if !o.Ranks() {
				break
			}
			if set := o.SetOf(name); set != "" && !l.surveyed[path.Dir(set)] {
				if err := l.surveyFolder(path.Dir(set)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (l *Live) surveyFolder(name string) error {
	l.surveyed[name] = true
	dir, err := tree.Find(l.surveyor.Namespace, name)
	if report.IsBadInput(err) {
		return nil // it has just gone
	} else if err != nil {
		return err
	}
	family, err := l.surveyor.Survey(l.ctx, l.all, dir, false)
	if err != nil {
		return err
	}
	for _, set := range family.Live {
		l.ranks[set.Path] = set.Ranks
	}
	return nil
}

// Of is an objectives.File's Rank.
func (l *Live) Of(o *objectives.Objective, set string) objectives.Rank {
	return l.ranks[set][o.Ranking()]
}
