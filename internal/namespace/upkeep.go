package namespace

import (
	"cmp"
	"errors"
	"time"
)

// DueAt lists up to limit files and folders that are due at exactly one time, with ids above after.
func (v *View) DueAt(due time.Time, after ID, limit int) []ID {
	var ids []ID
	prefix := shareKey(v.share).time(due)
	for k := range v.r.Scan(tDue, prefix, shareKey(v.share).time(due).uint64(uint64(after)+1)) {
		if len(ids) == limit {
			break
		}
		ids = append(ids, ID(uint64At(k, len(prefix))))
	}
	return ids
}

// NextDue returns the first time, not before from, at which anything is due. It is zero if there is none.
func (v *View) NextDue(from time.Time) time.Time {
	for k := range v.r.Scan(tDue, shareKey(v.share), shareKey(v.share).time(from)) {
		return timeAt(k, shareKeySize)
	}
	return time.Time{}
}

// Barrier returns a time such that every change made before it is durable, and in all later views.
func (ns *Namespace) Barrier() (at time.Time, err error) {
	err = ns.Update(0, func(tx *Tx) error {
		at = tx.Now
		return nil
	})
	return at, err
}

// SealedAt reports whether the file's bytes are fixed, and are those of a version.
func (ino *Inode) SealedAt(version uint64) bool { return ino.Intent == nil && ino.Version == version }

// ChangeVersion is Change for a verdict that was reached outside a transaction. It does nothing, and
// returns false, unless the file is still sealed at the version that was judged.
func (ns *Namespace) ChangeVersion(id ID, version uint64, fn func(*Tx, *Inode)) (bool, error) {
	_, err := ns.Change(id, func(tx *Tx, ino *Inode) error {
		if !ino.SealedAt(version) {
			return ErrStale
		}
		fn(tx, ino)
		return nil
	})
	if errors.Is(err, ErrStale) {
		return false, nil
	}
	return err == nil, err
}

// MarkDamaged records that a copy of the current version is not to be relied on, and makes the file
// due. It reports whether that is news.
func (ino *Inode) MarkDamaged(object uint64, now time.Time) bool {
	c := ino.Copy(object)
	if c == nil || c.Damaged {
		return false
	}
	c.Damaged, ino.Safe = true, false // until it is evaluated
	ino.MakeDue(now)
	return true
}

// Objects calls fn with every object that the share has on record: reserved, named by a file, or
// garbage. It reads the whole share, and gives a pack once for each member.
func (v *View) Objects(fn func(volume VolumeID, object uint64)) {
	c := checker{View: v}
	c.each(tInodes, func(k, record []byte) {
		ino, _ := decodeInode(ID(uint64At(k, 0)), record) // Check reports a damaged one
		for _, h := range ino.objects() {
			fn(h.volume, cmp.Or(h.pack, h.object))
		}
	})
	c.each(tReserved, func(k, value []byte) { fn(VolumeID(uvarint(value)), uint64At(k, 0)) })
	c.each(tGarbage, func(k, value []byte) {
		g := v.decodeGarbage(k, value)
		fn(g.Volume, g.Object)
	})
}

// Taint has those of a share's open files that are at risk of a stray write go on in fresh objects.
func (ns *Namespace) Taint(share ShareID, atRisk func(*Intent) bool) error {
	return ns.Each(share, (*View).OpenFiles, func(ids []ID) error {
		return ns.Update(share, func(tx *Tx) error {
			for _, id := range ids {
				ino, err := tx.Inode(id)
				if err != nil || ino.Intent == nil || !atRisk(ino.Intent) {
					continue // a damaged record is for `mds check`, and must not stop a takeover
				}
				ino.Intent.Tainted = true
				if err := tx.Save(ino); err != nil {
					return err
				}
			}
			return nil
		})
	})
}
