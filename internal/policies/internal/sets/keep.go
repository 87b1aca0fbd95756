package sets

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/tree"
)

const (
	// retryAfter is the wait for what no change in the folder announces: a volume, or other objectives.
	retryAfter = time.Minute
	// page is how many held files one transaction discards.
	page = 512
)

// Keep surveys a family that is due, stores the verdicts, makes due the sets whose verdicts have
// changed, and discards the deleted sets that are no longer needed. Root is its share's path.
func (s *Surveyor) Keep(ctx context.Context, all *objectives.Set, root string, id namespace.ID) error {
	began := s.Now()
	dir, f := tree.File{}, &Family{}
	err := s.Namespace.View(id.Share(), func(v *namespace.View) (err error) {
		f.record, _ = v.Family(id)
		if dir.Inode, err = v.Inode(id); err != nil {
			return err
		}
		paths, err := v.Paths(dir.Inode)
		if len(paths) == 0 {
			return errors.Join(err, namespace.ErrStale)
		}
		dir.Path = root + paths[0]
		return err
	})
	if err == nil {
		f, err = s.Survey(ctx, all, dir, false)
	}
	if errors.Is(err, namespace.ErrStale) && dir.Path == "" {
		err = nil // the folder is gone, and all its records go
	}
	if err != nil {
		return err
	}
	j := judgement{Surveyor: s, ctx: ctx, Family: f, now: began, protects: make(map[*Set]bool)}
	for _, set := range f.Live {
		j.settle(set)
	}
	needless := j.needless()
	if j.err != nil {
		return j.err
	}
	if err := s.discard(id, needless); err != nil {
		return err
	}
	for _, set := range slices.Concat(f.Live, f.renamed, f.Deleted) {
		if set.encoded, err = json.Marshal(set.notes); err != nil {
			return err
		}
	}
	return s.Namespace.Update(id.Share(), f.store)
}

// judgement decides what may go. After an error, nothing is protected.
type judgement struct {
	*Surveyor
	*Family
	ctx      context.Context
	now      time.Time
	protects map[*Set]bool
	err      error
}

func (j *judgement) protected(set *Set) bool {
	errNot := errors.New("not protected")
	if known, ok := j.protects[set]; ok {
		return known
	}
	err := tree.Walk(j.ctx, j.Namespace, set.File, func(f tree.File) error {
		if ok, err := j.Protected(j.ctx, f); err != nil || ok {
			return err
		}
		return errNot
	})
	if j.protects[set] = err == nil; !errors.Is(err, errNot) {
		j.err = errors.Join(j.err, err)
	}
	return err == nil
}

// settle lets a set that was rewritten in place give up its old version. Half of each would be no checkpoint.
func (j *judgement) settle(set *Set) {
	if set.Touched.IsZero() || set.Settled.After(set.Touched) || set.Writing > 0 {
		return
	}
	abandoned := set.Written.Add(abandonAfter)
	if finished := set.Lacks() == "" && !set.mixed(); !finished && abandoned.After(j.now) {
		j.again(abandoned)
	} else if j.protected(set) {
		set.Settled = j.now
	}
}

// needless returns the records of the deleted sets that can go.
func (j *judgement) needless() (records []namespace.Member) {
	needed := make(map[namespace.ID]bool)
	for _, set := range j.Deleted {
		if needed[set.record.ID] = j.needs(set); needed[set.record.ID] {
			j.again(j.now.Add(retryAfter))
		}
	}
	j.err = errors.Join(j.err, j.Namespace.View(j.record.ID.Share(), func(v *namespace.View) error {
		if now, _ := v.Family(j.record.ID); now.Changes == j.record.Changes {
			records = v.Members(j.record.ID)
		} else { // a deletion that has gone on since may be another matter, so only old verdicts hold
			records = slices.DeleteFunc(v.Members(j.record.ID), func(m namespace.Member) bool { return !m.Discarded && !j.unchanged(v, m) })
		}
		return nil
	}))
	return slices.DeleteFunc(records, func(m namespace.Member) bool { return m.Deleted.IsZero() || needed[m.ID] })
}

// unchanged reports whether a deleted set was surveyed, and what it came from has not changed since.
func (j *judgement) unchanged(v *namespace.View, m namespace.Member) bool {
	if !slices.ContainsFunc(j.Deleted, func(d *Set) bool { return d.record.ID == m.ID }) {
		return false
	}
	now, _ := v.Member(j.record.ID, m.Of)
	return now.Changes == j.changes[m.Of]
}

func (j *judgement) needs(deleted *Set) bool {
	finished, rest := deleted.Finished(), j.remains(deleted)
	switch {
	case rest == nil && deleted.Writing == 0 && deleted.Lacks() != "":
		return false // it was never complete
	case rest != nil && (deleted.Files == 0 || rest.finishedSince(deleted)):
		return false
	case rest != nil:
		finished = latest(finished, rest.Finished())
	}
	awaited := false
	for _, live := range j.Live {
		if live != rest && (live.Finished().After(finished) || live.Finished().Equal(finished) && older(deleted, live) < 0) {
			if live.whole() && (live.Unsafe == 0 || deleted.Unsafe > 0) && j.protected(live) {
				return false
			}
			awaited = awaited || live.Lacks() == "" || live.Written.Add(abandonAfter).After(j.now)
		}
	}
	// If copying falls behind, only the newest deleted set and the newest safe one are held.
	for _, other := range j.Deleted {
		if older(deleted, other) < 0 && other.whole() && j.remains(other) == nil && (other.Unsafe == 0 || deleted.Unsafe+deleted.Lost > 0) {
			return false
		}
	}
	return awaited || deleted.Deleted().Add(abandonAfter).After(j.now)
}

func (s *Surveyor) discard(family namespace.ID, records []namespace.Member) error {
	for _, m := range records {
		for done := false; !done; {
			err := s.Namespace.Update(family.Share(), func(tx *namespace.Tx) (err error) {
				done, err = tx.Discard(family, m, page, s.InUse)
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// store writes the verdicts. The family stays due if it has changed since the survey began.
func (f *Family) store(tx *namespace.Tx) error {
	now, _ := tx.Family(f.record.ID)
	quiet, live := now.Changes == f.record.Changes, make(map[namespace.ID]bool)
	for _, set := range slices.Concat(f.Live, f.renamed) {
		if live[set.ID] = true; !bytes.Equal(set.encoded, set.record.Notes) || set.record.Name != path.Base(set.Path) {
			if err := f.storeSet(tx, set); err != nil {
				return err
			}
		}
	}
	for _, set := range f.Deleted {
		if m, known := tx.Member(now.ID, set.record.ID); known {
			m.Notes = set.encoded
			tx.SaveMember(now.ID, m)
		}
	}
	if !quiet {
		return nil
	}
	left := 0
	for _, m := range tx.Members(now.ID) {
		if m.Deleted.IsZero() && !live[m.ID] {
			tx.ForgetMember(now.ID, m.ID)
		} else {
			left++
		}
	}
	if now.Due = f.next; left == 0 {
		tx.ForgetFamily(now.ID)
	} else {
		tx.SaveFamily(now)
	}
	return nil
}

func (f *Family) storeSet(tx *namespace.Tx, set *Set) error {
	m, known := tx.Member(f.record.ID, set.ID)
	was := readNotes(m)
	if !known {
		m.Changes = 1 // which its notes are not as of, so it is walked once more
	}
	m.Name, m.Notes = path.Base(set.Path), set.encoded
	tx.SaveMember(f.record.ID, m)
	if maps.Equal(was.Ranks, set.Ranks) && was.Settled.Equal(set.Settled) {
		return nil
	}
	ino, err := tx.Inode(set.ID)
	if errors.Is(err, namespace.ErrStale) {
		return nil
	} else if err != nil {
		return err
	}
	ino.MakeDue(tx.Now)
	return tx.Save(ino)
}
