package sets

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/tree"
)

// Family is the sets in one folder, as a survey saw them.
type Family struct {
	// Live and Deleted are ordered from the oldest.
	Live, Deleted []*Set

	record namespace.Family
	// renamed has the sets that now have other names in the folder, under the old ones. Trainers do
	// that before they delete a set.
	renamed []*Set
	// changes has each record's count of changes.
	changes map[namespace.ID]uint64
	// next is when time alone changes a verdict.
	next time.Time
}

func (f *Family) again(at time.Time) {
	if f.next.IsZero() || at.Before(f.next) {
		f.next = at
	}
}

// Survey reads and ranks the sets in a folder, and changes nothing. With afresh, it walks even those
// that have not changed: their copies may have.
func (s *Surveyor) Survey(ctx context.Context, all *objectives.Set, dir tree.File, afresh bool) (*Family, error) {
	f := &Family{changes: make(map[namespace.ID]uint64)}
	err := s.Namespace.View(dir.ID.Share(), func(v *namespace.View) error {
		f.record, _ = v.Family(dir.ID)
		return f.read(v, all, dir)
	})
	if err != nil {
		return nil, err
	}
	sets := slices.Concat(f.Live, f.renamed, f.Deleted)
	pointers, err := s.readPointers(ctx, dir.Inode, sets)
	if err != nil {
		f.again(s.Now().Add(retryAfter))
	}
	for _, set := range sets {
		if afresh || set.AsOf == 0 || set.AsOf != set.record.Changes || !set.Deleted().IsZero() {
			if err := s.walk(ctx, set); err != nil {
				return nil, err
			}
		}
		set.follow(pointers)
	}
	for _, deleted := range f.Deleted {
		if rest := f.remains(deleted); rest != nil && !deleted.trifling(rest) && !rest.finishedSince(deleted) {
			rest.remnant = true
		}
	}
	slices.SortFunc(f.Live, older)
	slices.SortFunc(f.Deleted, older)
	f.rank(s.Now())
	return f, nil
}

func (f *Family) read(v *namespace.View, all *objectives.Set, dir tree.File) error {
	add := func(to *[]*Set, e namespace.Entry, record namespace.Member) error {
		path := dir.Path + "/" + e.Name
		judges := judgesOf(all, path)
		if len(judges) == 0 {
			return nil
		}
		ino, err := v.Inode(e.File)
		if err == nil && (ino.Type == namespace.Dir || ino.Type == namespace.Regular) && !isPointer(judges, e.Name) {
			set := &Set{File: tree.File{Inode: ino, Path: path}, notes: readNotes(record), record: record, judges: judges}
			set.findMarkers(v)
			*to = append(*to, set)
		}
		return err
	}
	var failed error
	for e := range v.Entries(dir.ID, 0) {
		record, known := v.Member(dir.ID, e.File)
		if known && len(judgesOf(all, dir.Path+"/"+e.Name)) == 0 {
			failed = errors.Join(failed, add(&f.renamed, namespace.Entry{Name: record.Name, File: e.File}, record))
		} else {
			failed = errors.Join(failed, add(&f.Live, e, record))
		}
	}
	for _, record := range v.Members(dir.ID) {
		if f.changes[record.ID] = record.Changes; !record.Deleted.IsZero() && !record.Discarded {
			for e := range v.Entries(record.ID, 0) {
				failed = errors.Join(failed, add(&f.Deleted, e, record))
			}
		}
	}
	return failed
}

// isPointer keeps a path such as /run/* from making a set of the pointer beside the sets.
func isPointer(judges []*objectives.Objective, name string) bool {
	return slices.ContainsFunc(judges, func(o *objectives.Objective) bool {
		return slices.Contains(o.CompleteWhen, objectives.Marker{Name: name, Pointer: true})
	})
}

// rank gives each live set its rank under each objective.
func (f *Family) rank(now time.Time) {
	ranked := make(map[*objectives.Objective][]*Set)
	for _, set := range f.Live {
		was := set.Ranks
		set.Ranks = make(map[uint64]objectives.Rank)
		for _, o := range set.judges {
			switch {
			case !o.Ranks():
			case was[o.Ranking()] == objectives.Older && set.remnant:
				set.Ranks[o.Ranking()] = objectives.Older // losing its marker is no reason to fetch it
			default:
				ranked[o] = append(ranked[o], set)
			}
		}
	}
	for o, sets := range ranked {
		slices.SortFunc(sets, func(a, b *Set) int {
			at, _ := a.completed(o)
			bt, _ := b.completed(o)
			return byTime(b, bt.Finished, a, at.Finished)
		})
		places := o.Newest + o.ExceptNewest
		for _, set := range sets {
			rank := objectives.Older
			switch abandoned := set.Written.Add(abandonAfter); {
			case set.lacks(o) != "":
				if set.Files == 0 || set.Writing > 0 {
					rank = objectives.Newest
				} else if abandoned.After(now) {
					rank = objectives.Newest
					f.again(abandoned)
				}
			case places > 0:
				if rank = objectives.Newest; set.intact() {
					places--
				}
			}
			set.Ranks[o.Ranking()] = rank
		}
	}
}

// NewestWhole returns the newest set that a job could resume from, deleted or not, or nil.
func (f *Family) NewestWhole() (newest *Set) {
	for _, set := range slices.Concat(f.Live, f.Deleted) {
		if set.whole() && f.remains(set) == nil && (newest == nil || older(newest, set) < 0) {
			newest = set
		}
	}
	return newest
}

// remains returns the set that still has files from before a deletion, or nil.
func (f *Family) remains(deleted *Set) *Set {
	if deleted.Deleted().IsZero() {
		return nil
	}
	for _, rest := range slices.Concat(f.Live, f.renamed) {
		if rest.ID == deleted.record.Of && rest.Files > 0 && rest.First < deleted.record.ID {
			return rest
		}
	}
	return nil
}

// trifling reports whether what has been deleted from a set is no more than a lock file would be.
func (set *Set) trifling(rest *Set) bool {
	return set.Bytes <= 4096 && set.Bytes*10 <= rest.Bytes && set.Writing == 0 && len(set.marked) == 0
}

// finishedSince reports whether work on a set went on after files were deleted from it, which were
// therefore no part of it. In a set that has been marked, only a new mark shows that.
func (set *Set) finishedSince(deleted *Set) bool {
	if given := set.given(); !given.IsZero() {
		return given.Truncate(time.Millisecond).After(deleted.Deleted())
	}
	return len(deleted.marked) == 0 && set.Last > deleted.record.ID
}
