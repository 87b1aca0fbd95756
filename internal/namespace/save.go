package namespace

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

// Save stores a changed inode. Each object that it newly names must have been reserved; each that
// it no longer names becomes garbage. It refuses to leave a file's bytes with no copy.
func (tx *Tx) Save(ino *Inode) error {
	if ino.Type == Regular && ino.Size > 0 && len(ino.Copies) == 0 || ino.Intent != nil && len(ino.Copies) != 1 {
		return fmt.Errorf("refusing to leave inode %#x with %d copies", ino.ID, len(ino.Copies))
	}
	if ino.Intent != nil && ino.Copies[0].Packed() {
		return fmt.Errorf("refusing to open inode %#x for writing in a pack", ino.ID)
	}
	if ino.Intent != nil && ino.Copies[0].Adopted() {
		return fmt.Errorf("refusing to open inode %#x for writing in a source", ino.ID)
	}
	if ino.Kept != nil && len(ino.Kept.Copies) == 0 {
		ino.Kept = nil
	}
	ino.noteRisk(tx.Now)
	record := ino.encode()
	if bytes.Equal(record, tx.r.Get(tInodes, idKey(ino.ID))) {
		return nil
	}
	old, err := tx.Inode(ino.ID)
	if err != nil {
		return err
	}
	tx.w.Put(tInodes, idKey(ino.ID), record)
	return tx.reindex(ino.ID, old, ino)
}

func (tx *Tx) insert(ino *Inode) error {
	tx.w.Put(tInodes, idKey(ino.ID), ino.encode())
	return tx.reindex(ino.ID, &Inode{}, ino)
}

// erase removes a file that has no name. If another was renamed over it, that one inherits its
// last safe version.
func (tx *Tx) erase(id, successor ID) error {
	ino, err := tx.Inode(id)
	if err != nil {
		return err
	}
	defer func() { tx.moving = nil }() // from then on they are the heir's, to keep or to discard
	if err := tx.bequeath(ino, successor); err != nil {
		return err
	}
	for _, name := range tx.Xattrs(id) {
		tx.w.Delete(tXattrs, idKey(id).name(name))
	}
	tx.w.Delete(tInodes, idKey(id))
	return tx.reindex(id, ino, &Inode{})
}

func (tx *Tx) bequeath(ino *Inode, to ID) error {
	if to == 0 {
		return nil
	}
	heir, err := tx.Inode(to)
	if errors.Is(err, ErrStale) || err == nil && heir.Type != Regular {
		return nil
	}
	if err != nil {
		return err
	}
	if heir.awaited {
		return tx.inherit(heir, ino)
	}
	version := ino.lastSafe()
	if version == nil {
		return nil
	}
	newer, older := version, heir.Kept
	if older != nil && older.Mtime.After(newer.Mtime) {
		newer, older = older, newer
	}
	if worthKeeping(newer, older) != version {
		return nil
	}
	tx.moving = make(map[uint64]bool)
	for _, c := range version.Copies {
		tx.moving[c.Object] = true
	}
	heir.Kept = version
	heir.MakeDue(tx.Now)
	return tx.Save(heir)
}

// holding is a copy of any version of a file, as the indexes count it: an object, or a member of a pack.
type holding struct {
	volume VolumeID
	object uint64
	size   int64
	pack   uint64
	offset int64
	origin Origin
}

func (ino *Inode) objects() []holding {
	var all []holding
	for version := range ino.Versions() {
		for _, c := range version.Copies {
			all = append(all, holding{c.Volume, c.Object, version.Size, c.Pack, c.Offset, c.Origin})
		}
	}
	return all
}

func (ino *Inode) orphan() bool { return ino.Type != 0 && ino.Links == 0 }

// reindex derives every index and counter from the difference between two states of a file. The
// zero Inode stands for none.
func (tx *Tx) reindex(id ID, old, ino *Inode) error {
	tx.mark(tOpen, idKey(id), old.Intent != nil, ino.Intent != nil)
	tx.mark(tOrphans, idKey(id), old.orphan(), ino.orphan())
	if !old.Due.Equal(ino.Due) {
		tx.mark(tDue, dueKey(old.Due, id), !old.Due.IsZero(), false)
		tx.mark(tDue, dueKey(ino.Due, id), false, !ino.Due.IsZero())
	}
	tx.reindexTimers(id, old, ino)
	tx.stirIfChanged(id, old, ino)
	tx.madeDue = tx.madeDue || !ino.Due.IsZero() && !ino.Due.After(tx.Now)
	tx.count(0, ino.usage().minus(old.usage()))

	before, after := old.objects(), ino.objects()
	// A file may have a copy on each of a thousand hosts, and most changes only add one.
	same := 0
	for same < min(len(before), len(after)) && before[same] == after[same] {
		same++
	}
	for _, h := range before[same:] {
		if slices.Contains(after, h) {
			continue
		}
		if err := tx.release(id, h, after); err != nil {
			return err
		}
	}
	for _, h := range after[same:] {
		if slices.Contains(before, h) {
			continue
		}
		if err := tx.acquire(id, h, before); err != nil {
			return err
		}
	}
	if old.Readership() != ino.Readership() {
		same = 0
	}
	tx.noteReadership(ino, after[same:])
	return nil
}

func (h holding) in(list []holding) (object, volume bool) {
	for _, other := range list {
		object = object || other.object == h.object
		volume = volume || other.volume == h.volume
	}
	return object, volume
}

func (tx *Tx) release(id ID, h holding, remaining []holding) error {
	tx.count(h.volume, Usage{Files: -1, Bytes: -h.size})
	resized, stillOnVolume := h.in(remaining)
	tx.mark(tOnVolume, onVolumeKey(h.volume, id), true, stillOnVolume)
	if h.pack != 0 {
		tx.count(h.volume, Usage{Slack: h.size})
		tx.mark(tInPack, inPackKey(h.pack, id), true, inPack(remaining, h.pack))
		return tx.countMember(h, -1)
	}
	switch g := (Garbage{Volume: h.volume, Object: h.object, Since: tx.Now, Size: h.size, File: id, Origin: h.origin}); {
	case resized || tx.moving[h.object]:
	case h.origin != Origin{}:
		tx.discardAdopted(g)
	default:
		tx.discard(g)
	}
	return nil
}

func (tx *Tx) acquire(id ID, h holding, before []holding) error {
	tx.count(h.volume, Usage{Files: 1, Bytes: h.size})
	resized, wasOnVolume := h.in(before)
	tx.mark(tOnVolume, onVolumeKey(h.volume, id), wasOnVolume, true)
	if h.pack != 0 {
		tx.count(h.volume, Usage{Slack: -h.size})
		tx.mark(tInPack, inPackKey(h.pack, id), inPack(before, h.pack), true)
		return tx.countMember(h, 1)
	}
	if resized || tx.moving[h.object] || h.origin != (Origin{}) {
		return nil
	}
	if tx.unreserve(h.object) != h.volume {
		return fmt.Errorf("object %#x is not reserved on volume %d", h.object, h.volume)
	}
	return nil
}
