package namespace

import (
	"time"

	"github.com/terracefs/terrace/internal/kv"
)

func dueKey(due time.Time, id ID) key { return shareKey(id.Share()).time(due).uint64(uint64(id)) }

func onVolumeKey(volume VolumeID, id ID) key {
	return shareKey(id.Share()).volume(volume).uint64(uint64(id))
}

// OpenFiles lists up to limit files that have a write intent, with ids above after.
func (v *View) OpenFiles(after ID, limit int) []ID { return v.ids(tOpen, after, limit) }

// Orphans lists up to limit files that have no name, with ids above after.
func (v *View) Orphans(after ID, limit int) []ID { return v.ids(tOrphans, after, limit) }

// FilesOn lists up to limit files with a copy of any version on a volume, with ids above after.
func (v *View) FilesOn(volume VolumeID, after ID, limit int) []ID {
	return v.idsUnder(tOnVolume, shareKey(v.share).volume(volume), after, limit)
}

// Due lists up to limit files and folders that are due by a time, earliest first. It also returns
// when the first one that it left out is due, or zero.
func (v *View) Due(by time.Time, limit int) (ids []ID, next time.Time) {
	return v.byTime(tDue, shareKey(v.share), by, limit)
}

func (v *View) byTime(t kv.Table, prefix key, by time.Time, limit int) (ids []ID, next time.Time) {
	for k := range v.r.Scan(t, prefix, nil) {
		if due := timeAt(k, len(prefix)); due.After(by) || len(ids) == limit {
			return ids, due
		}
		ids = append(ids, ID(uint64At(k, len(prefix)+8)))
	}
	return ids, time.Time{}
}

// Each calls fn, outside any transaction, with every id that list gives, a page at a time.
func (ns *Namespace) Each(share ShareID, list func(v *View, after ID, limit int) []ID, fn func([]ID) error) error {
	const page = 512
	for after := ID(0); ; {
		var ids []ID
		err := ns.View(share, func(v *View) error {
			ids = list(v, after, page)
			return nil
		})
		if err != nil || len(ids) == 0 {
			return err
		}
		after = ids[len(ids)-1]
		if err := fn(ids); err != nil {
			return err
		}
	}
}

// DueAt lists up to limit files and folders that are due at exactly one time, with ids above after.
func (v *View) DueAt(due time.Time, after ID, limit int) []ID {
	return v.idsUnder(tDue, shareKey(v.share).time(due), after, limit)
}

// NextDue returns the first time, not before from, at which anything is due. It is zero if there is none.
func (v *View) NextDue(from time.Time) time.Time {
	for k := range v.r.Scan(tDue, shareKey(v.share), shareKey(v.share).time(from)) {
		return timeAt(k, shareKeySize)
	}
	return time.Time{}
}
