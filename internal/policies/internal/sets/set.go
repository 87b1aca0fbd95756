// Package sets judges checkpoints, and other trees that are of use only whole: whether each is
// complete, which are the newest, and how long a deleted one must stay recoverable.
//
// A survey walks only the sets that have changed, and keeps what it saw in their records. So a file's
// evaluation reads its set's rank at the cost of a lookup.
package sets

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/tree"
)

// abandonAfter is how long an incomplete set may go unwritten, and a deleted one wait for a successor.
const abandonAfter = 24 * time.Hour

// Surveyor reads sets. Its functions are the engine's, and are called outside any transaction.
type Surveyor struct {
	Namespace *namespace.Namespace
	Now       func() time.Time
	// Lost reports whether a file has no copy left, and Safe whether it would survive the loss of a host.
	Lost, Safe func(*namespace.Inode) bool
	// Protected reports whether a file is as safe as its objectives will make it.
	Protected func(context.Context, tree.File) (bool, error)
	// Read returns the contents of a small file.
	Read  func(context.Context, *namespace.Inode) (string, error)
	InUse namespace.InUse
}

// contents is what a walk of a set saw.
type contents struct {
	Files   int64 `json:"files"`
	Bytes   int64 `json:"bytes"`
	Writing int64 `json:"writing,omitempty"`
	Lost    int64 `json:"lost,omitempty"`
	Unsafe  int64 `json:"unsafe,omitempty"`
	// Begun is the earliest time of any file, and Written the latest mtime. First and Last are the
	// oldest and the youngest file.
	Begun   time.Time    `json:"begun"`
	Written time.Time    `json:"written"`
	First   namespace.ID `json:"first"`
	Last    namespace.ID `json:"last"`
	// Of the files that keep an older version, Rewritten is the earliest mtime and Touched the latest ctime.
	Rewritten time.Time `json:"rewritten,omitzero"`
	Touched   time.Time `json:"touched,omitzero"`
}

// mark is a marker's word that a set is complete.
type mark struct {
	// Given is by the server's clock, and Finished is the set's own time, which a copy preserves.
	Given    time.Time `json:"given"`
	Finished time.Time `json:"finished"`
}

// notes is the stored part of a set.
type notes struct {
	contents
	// AsOf is the record's count of changes when the contents were seen.
	AsOf uint64 `json:"as_of"`
	// Pointed has the mark of each pointer that has named the set.
	Pointed map[string]mark            `json:"pointed,omitempty"`
	Ranks   map[uint64]objectives.Rank `json:"ranks,omitempty"`
	// Settled is when the set was last found complete and protected. Files older than that may let
	// their previous versions go.
	Settled time.Time `json:"settled,omitzero"`
}

func readNotes(m namespace.Member) (n notes) {
	if json.Unmarshal(m.Notes, &n) != nil {
		return notes{} // there are none yet
	}
	return n
}

// Set is one set, live or deleted, as a survey saw it.
type Set struct {
	tree.File
	notes
	record namespace.Member
	// judges are the objectives for which it is a set.
	judges []*objectives.Objective
	// marked has those of their markers that are in it.
	marked map[objectives.Marker]mark
	// remnant is set if it is what a deletion has left so far.
	remnant bool
	encoded []byte // its notes
}

func judgesOf(all *objectives.Set, path string) []*objectives.Objective {
	return slices.DeleteFunc(all.Match(path), func(o *objectives.Objective) bool { return o.SetOf(path) != path })
}

// walk looks at every file of a set.
func (s *Surveyor) walk(ctx context.Context, set *Set) error {
	c := contents{}
	unscanned, err := tree.Survey(ctx, s.Namespace, set.File, func(f tree.File) error {
		written := plausible(f.Mtime, f.Inode)
		if c.Files++; c.Files == 1 || f.ID < c.First {
			c.First = f.ID
		}
		c.Bytes, c.Last = c.Bytes+f.Size, max(c.Last, f.ID)
		c.Begun, c.Written = earliest(c.Begun, earliest(written, plausible(f.Atime, f.Inode))), latest(c.Written, written)
		switch {
		case f.Intent != nil || f.Awaited():
			c.Writing++
		case s.Lost(f.Inode):
			c.Lost++
		case !s.Safe(f.Inode):
			c.Unsafe++
		}
		if f.Kept != nil {
			c.Touched, c.Rewritten = latest(c.Touched, f.Ctime), earliest(c.Rewritten, written)
		}
		return nil
	})
	if unscanned != "" {
		c.Writing++
	}
	set.contents, set.AsOf = c, set.record.Changes
	return err
}

// plausible bounds a time that a client has set, or a file from the future would be newest for ever.
func plausible(t time.Time, ino *namespace.Inode) time.Time {
	return earliest(latest(t, time.Unix(0, 0)), ino.Ctime)
}

// earliest passes over a first time that is zero.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// findMarkers looks for the markers that are inside a set.
func (set *Set) findMarkers(v *namespace.View) {
	set.marked = make(map[objectives.Marker]mark)
	for _, o := range set.judges {
		for _, m := range o.CompleteWhen {
			if m.Pointer {
				continue
			}
			if ino, err := lookup(v, set.Inode, m.Name); err == nil {
				set.marked[m] = mark{Given: ino.Ctime, Finished: plausible(ino.Mtime, ino)}
			}
		}
	}
}

func lookup(v *namespace.View, ino *namespace.Inode, below string) (_ *namespace.Inode, err error) {
	for name := range strings.SplitSeq(below, "/") {
		if err == nil {
			ino, err = v.Lookup(namespace.Cred{}, ino.ID, name)
		}
	}
	return ino, err
}

// completed returns the latest mark under an objective, and whether there is one. A file that is added
// later, such as an evaluation's results, does not make a marked set newer.
func (set *Set) completed(o *objectives.Objective) (last mark, marked bool) {
	for _, m := range o.CompleteWhen {
		found, there := set.marked[m]
		if m.Pointer {
			found, there = set.Pointed[m.Name]
			there = there && !found.Given.Before(set.Begun) // or it meant an earlier set of this name
		}
		if there {
			last, marked = mark{latest(last.Given, found.Given), latest(last.Finished, found.Finished)}, true
		}
	}
	if !marked {
		return mark{Finished: set.Written}, len(o.CompleteWhen) == 0
	}
	return last, true
}

// given returns when the set was last marked. It is zero if it is not, or has no markers.
func (set *Set) given() (at time.Time) {
	for _, o := range set.judges {
		last, _ := set.completed(o)
		at = latest(at, last.Given)
	}
	return at
}

// mixed reports whether files have been rewritten since the set was marked.
func (set *Set) mixed() bool { return !set.given().IsZero() && set.given().Before(set.Rewritten) }

// intact reports whether nothing has been lost, deleted or changed since the set was marked. Only such
// a set can stand in for another.
func (set *Set) intact() bool { return set.Lost == 0 && !set.remnant && !set.mixed() }

// lacks says what keeps the set from being complete for an objective, or "".
func (set *Set) lacks(o *objectives.Objective) string {
	_, marked := set.completed(o)
	switch {
	case set.Files == 0:
		return "it has no files"
	case set.Writing > 0:
		return "a file in it is open for writing"
	case marked:
		return ""
	}
	var names []string
	for _, m := range o.CompleteWhen {
		if m.Pointer {
			names = append(names, fmt.Sprintf("%s to name it", m))
		} else {
			names = append(names, m.Name)
		}
	}
	return "it waits for " + strings.Join(names, " or ")
}

// Lacks says what keeps the set from being complete, or "".
func (set *Set) Lacks() string {
	for _, o := range set.judges {
		if why := set.lacks(o); why != "" {
			return why
		}
	}
	return ""
}

func (set *Set) whole() bool { return set.intact() && set.Lacks() == "" }

// Finished returns when the set was completed, or else last written.
func (set *Set) Finished() (at time.Time) {
	for _, o := range set.judges {
		last, _ := set.completed(o)
		at = latest(at, last.Finished)
	}
	return at
}

// Deleted returns when the set was deleted, or zero.
func (set *Set) Deleted() time.Time { return set.record.Deleted }

// older orders sets by when they were finished and, among equals, by the numbers in their names.
func older(a, b *Set) int { return byTime(a, a.Finished(), b, b.Finished()) }

func byTime(a *Set, at time.Time, b *Set, bt time.Time) int {
	if order := at.Compare(bt); order != 0 {
		return order
	}
	return compareNames(path.Base(a.Path), path.Base(b.Path))
}

// Around returns the path of the set that a path is or is in, or "".
func Around(all *objectives.Set, name string) (set string) {
	for _, o := range all.Match(name) {
		if found := o.SetOf(name); len(found) > len(set) {
			set = found
		}
	}
	return set
}

// One walks the set that a path is or is in. It returns nil if there is none.
func (s *Surveyor) One(ctx context.Context, all *objectives.Set, below string) (*Set, error) {
	top := Around(all, below)
	if top == "" {
		return nil, nil
	}
	file, err := tree.Find(s.Namespace, top)
	if err != nil {
		return nil, err
	}
	dir, err := tree.Find(s.Namespace, path.Dir(top))
	set := &Set{File: file, judges: judgesOf(all, top)}
	if isPointer(set.judges, path.Base(top)) {
		return nil, nil
	}
	// The markers are read before the files, so that they vouch for all that the walk sees.
	err = errors.Join(err, s.Namespace.View(file.ID.Share(), func(v *namespace.View) error {
		if err == nil {
			set.record, _ = v.Member(dir.ID, file.ID)
			set.notes = readNotes(set.record)
			set.findMarkers(v)
		}
		return nil
	}))
	if err != nil {
		return nil, err
	}
	pointers, _ := s.readPointers(ctx, dir.Inode, []*Set{set}) // one that cannot be read names nothing
	if set.AsOf == 0 || set.AsOf != set.record.Changes {
		err = s.walk(ctx, set)
	}
	set.follow(pointers)
	return set, err
}
