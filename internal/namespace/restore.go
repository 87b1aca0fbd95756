package namespace

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/terracefs/terrace/internal/kv"
)

// restoreEpoch is where the clock that numbers things after a restore starts.
var restoreEpoch = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// Rewind makes metadata from a backup fit to be used again. Nothing else may be using it.
//
// Numbers that were handed out after the backup must never be handed out again, and no record of
// them is left. So the counters jump to the clock, which runs faster than they can: a serial number
// each microsecond, and a volume number each second. They also pass the highest that were seen.
//
// Clients are forgotten, and so are the reservations and the deletion queue: any object in them may
// have become a file's data since.
func (ns *Namespace) Rewind(seenSerial uint64, seenVolume VolumeID) error {
	elapsed := max(ns.now().Sub(restoreEpoch), 0)
	err := ns.store.Update(func(w kv.Writer) error {
		// A share that was added after the backup will be added again, perhaps under the same number.
		for share := ShareID(1); share <= maxShare; share++ {
			next := max(uvarint(w.Get(tSerials, shareKey(share))), uint64(elapsed.Microseconds()), seenSerial+1)
			w.Put(tSerials, shareKey(share), binary.AppendUvarint(nil, next))
		}
		last := max(VolumeID(elapsed.Seconds()), seenVolume+1)
		for _, v := range readVolumes(w) {
			last = max(last, v.ID+1)
		}
		// No volume can have this name, so the record only holds the number.
		putVolume(w, Volume{ID: last, Name: ""})
		return nil
	})
	if err != nil {
		return err
	}
	if err := ns.clear(tCluster, []byte(clientPrefix), nil); err != nil {
		return err
	}
	if err := ns.clear(tReserved, nil, nil); err != nil {
		return err
	}
	return ns.clear(tGarbage, nil, func(w kv.Writer, k []byte) {
		tx := Tx{View: View{r: w, share: ShareID(binary.BigEndian.Uint16(k))}, w: w}
		tx.Collected(tx.decodeGarbage(k, w.Get(tGarbage, k)))
	})
}

// Regroup makes metadata from a backup agree with the groups as the configuration has them now. It returns the
// shares that have gone to another group since, and no longer lists them. A group other than main must
// then hear from main before it serves.
func (ns *Namespace) Regroup(wanted []Placement) (gone []string, err error) {
	err = ns.store.Update(func(w kv.Writer) error {
		if err := assignShares(w, wanted, true); err != nil {
			return err
		}
		gone = nil
		for _, p := range readPlacements(w) {
			k := []byte(sharePrefix + p.Name)
			_, listed := placementOf(wanted, p.Name)
			var mayBegin []byte
			switch held := w.Get(tCluster, k) != nil; {
			case held && p.Group != ns.group:
				w.Delete(tCluster, k)
				gone = append(gone, p.Name)
			case !held && listed && p.Group == ns.group:
				mayBegin = present
			}
			putChanged(w, []byte(mayBeginPrefix+p.Name), mayBegin)
			p.Made = p.Made && ns.group == mainGroup
			putPlacement(w, p)
		}
		return nil
	})
	return gone, err
}

// clear deletes the keys with a prefix, a page at a time. If before is set, it sees each first.
func (ns *Namespace) clear(t kv.Table, prefix []byte, before func(w kv.Writer, k []byte)) error {
	const page = 4096
	for {
		var keys [][]byte
		err := ns.store.Update(func(w kv.Writer) error {
			for k := range w.Scan(t, prefix, nil) {
				if keys = append(keys, bytes.Clone(k)); len(keys) == page {
					break
				}
			}
			for _, k := range keys {
				if before != nil {
					before(w, k)
				}
				w.Delete(t, k)
			}
			return nil
		})
		if err != nil || len(keys) < page {
			return err
		}
	}
}

// AdoptVolume puts on record, under the number in its marker, a volume that was added after the backup.
func (ns *Namespace) AdoptVolume(id VolumeID, name string) error {
	return ns.store.Update(func(w kv.Writer) error {
		for _, v := range readVolumes(w) {
			if v.Name != "" && v.ID == id || v.InUse() && v.Name == name {
				return fmt.Errorf("volume %s is marked as number %d, and the backup has %q as number %d", name, id, v.Name, v.ID)
			}
		}
		putVolume(w, Volume{ID: id, Name: name, Claimed: true})
		return nil
	})
}

// SetAside records objects that no file may use and that are never deleted. It takes them off the
// deletion queue, if this transaction has just put them there.
func (tx *Tx) SetAside(volume VolumeID, objects ...uint64) {
	for _, object := range objects {
		tx.w.Put(tCluster, key(asidePrefix).volume(volume).uint64(object), present)
		queued := Garbage{Volume: volume, Object: object, Since: tx.Now}.key()
		if value := tx.r.Get(tGarbage, queued); value != nil {
			tx.Collected(tx.decodeGarbage(queued, value))
		}
	}
}

// Aside lists the objects that are set aside on a volume, in order.
func (ns *Namespace) Aside(volume VolumeID) (objects []uint64, err error) {
	prefix := key(asidePrefix).volume(volume)
	err = ns.store.View(func(r kv.Reader) error {
		for k := range r.Scan(tCluster, prefix, nil) {
			objects = append(objects, uint64At(k, len(prefix)))
		}
		return nil
	})
	return objects, err
}
