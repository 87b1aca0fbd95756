package namespace

import (
	"bytes"
	"slices"
	"time"
)

// Family is a folder whose entries may be sets: trees that are judged as a whole, as checkpoints are.
// The namespace only counts what changes in them, and holds what is deleted from them (see held.go).
type Family struct {
	ID ID
	// Changes rises whenever a name below the folder comes or goes, or a file there is opened or sealed.
	Changes uint64
	// Due is when its sets must next be surveyed, or zero.
	Due time.Time
}

// Member is the record of a set.
type Member struct {
	// ID is the set's folder or file. For a deleted set, it is the hidden folder that holds that.
	ID   ID
	Name string
	// Changes is like its family's.
	Changes uint64
	// Notes are the surveyor's.
	Notes []byte

	// Deleted is when a file last went there, and Of from which set. Both are zero for a live set.
	Deleted time.Time
	Of      ID
	// Discarded is set once a deleted set can no longer be brought back.
	Discarded bool

	held ID // where a live set's files last went when they were deleted
}

func memberKey(family, member ID) key { return idKey(family).uint64(uint64(member)) }

// Family reads a family's record, if the folder has one.
func (v *View) Family(id ID) (Family, bool) {
	d := decoder{buf: v.r.Get(tSets, idKey(id))}
	return Family{ID: id, Changes: d.uint(), Due: d.optionalTime()}, !d.bad
}

// Families lists up to limit families, with ids above after.
func (v *View) Families(after ID, limit int) (ids []ID) {
	for len(ids) < limit {
		next := v.ids(tSets, after, 1)
		if next == nil {
			break
		}
		ids, after = append(ids, next[0]), next[0]
	}
	return ids
}

// DueFamilies is like Due, for surveys.
func (v *View) DueFamilies(by time.Time, limit int) (ids []ID, next time.Time) {
	return v.byTime(tSurveys, shareKey(v.share), by, limit)
}

// SaveFamily stores a family's record.
func (tx *Tx) SaveFamily(f Family) {
	if old, _ := tx.Family(f.ID); old.Due.UnixMilli() != f.Due.UnixMilli() {
		tx.mark(tSurveys, dueKey(old.Due, f.ID), !old.Due.IsZero(), false)
		tx.mark(tSurveys, dueKey(f.Due, f.ID), false, !f.Due.IsZero())
	}
	var e encoder
	e.uint(f.Changes)
	e.optionalTime(f.Due)
	tx.w.Put(tSets, idKey(f.ID), e)
}

// ForgetFamily removes the record of a family that has no members.
func (tx *Tx) ForgetFamily(id ID) {
	tx.SaveFamily(Family{ID: id})
	tx.w.Delete(tSets, idKey(id))
}

func (v *View) decodeMember(id ID, value []byte) Member {
	d := decoder{buf: value, share: v.share}
	m := Member{ID: id, Name: d.string(), Changes: d.uint(), Deleted: d.optionalTime(), Of: d.id(), Discarded: d.uint() != 0, held: d.id()}
	m.Notes = bytes.Clone(d.buf)
	return m
}

// Member reads a set's record, if it has one.
func (v *View) Member(family, id ID) (Member, bool) {
	value := v.r.Get(tSets, memberKey(family, id))
	return v.decodeMember(id, value), value != nil
}

// Members lists a family's records, the deleted sets' included.
func (v *View) Members(family ID) (all []Member) {
	for k, value := range v.r.Scan(tSets, idKey(family), memberKey(family, 0)) {
		all = append(all, v.decodeMember(ID(uint64At(k, 8)), value))
	}
	return all
}

// SaveMember stores a set's record.
func (tx *Tx) SaveMember(family ID, m Member) {
	var e encoder
	e.string(m.Name)
	e.uint(m.Changes)
	e.optionalTime(m.Deleted)
	e.uint(m.Of.Serial())
	e.uint(flag(m.Discarded, 1))
	e.uint(m.held.Serial())
	e = append(e, m.Notes...)
	if k := memberKey(family, m.ID); !bytes.Equal(e, tx.r.Get(tSets, k)) {
		tx.w.Put(tSets, k, e)
	}
}

// ForgetMember removes a live set's record.
func (tx *Tx) ForgetMember(family, id ID) { tx.w.Delete(tSets, memberKey(family, id)) }

// Enrol puts a set and its family on record, and counts a change in it.
func (tx *Tx) Enrol(family, id ID, name string) {
	f, _ := tx.Family(family)
	m, _ := tx.Member(family, id)
	m.Name, m.Changes = name, m.Changes+1
	tx.SaveMember(family, m)
	tx.stirFamily(f)
}

func (tx *Tx) stirFamily(f Family) {
	if f.Changes++; f.Due.IsZero() || f.Due.After(tx.Now) {
		f.Due = tx.Now
	}
	tx.SaveFamily(f)
}

// climb calls fn with each family at or above a folder, and the entry of it that leads to child,
// until fn returns false. In a share without families it costs one look.
func (v *View) climb(dir, child ID, fn func(f Family, member ID) bool) {
	if v.ids(tSets, 0, 1) == nil {
		return
	}
	for depth := 0; dir != 0 && depth < maxDepth; depth++ {
		if f, ok := v.Family(dir); ok && !fn(f, child) {
			return
		}
		ino, err := v.Inode(dir)
		if err != nil {
			return // Paths reports a damaged folder
		}
		dir, child = ino.Parent, dir
	}
}

// stir counts a change to an entry of a folder.
func (tx *Tx) stir(dir, child ID) {
	tx.climb(dir, child, func(f Family, member ID) bool {
		if m, ok := tx.Member(f.ID, member); ok {
			m.Changes++
			tx.SaveMember(f.ID, m)
		}
		tx.stirFamily(f)
		return true
	})
}

// stirIfChanged notes what a survey would see of the difference between two states of a file.
func (tx *Tx) stirIfChanged(id ID, old, ino *Inode) {
	switch {
	case old.Type == Dir && ino.Type == 0:
		tx.stirIfFamily(id)
	case old.Type != Regular || ino.Type != Regular:
	case (old.Intent == nil) != (ino.Intent == nil), ino.Intent == nil && !old.Mtime.Equal(ino.Mtime):
		for _, l := range slices.Collect(tx.links(ino)) {
			tx.stir(l.dir, id)
		}
	}
}

func (tx *Tx) stirIfFamily(id ID) {
	if f, ok := tx.Family(id); ok {
		tx.stirFamily(f)
	}
}
