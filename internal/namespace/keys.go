package namespace

import (
	"encoding/binary"
	"iter"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/kv"
)

// The tables, with their keys and values. The numbers are stored: never change one.
// Every key but the cluster's starts with its share, alone or as the top of an id. Ids rise, so
// new files append to the tables and a folder's entries point to neighbouring inodes.
const (
	tCluster  kv.Table = 0  // name → a cluster-wide record; cluster.go lists the names
	tSerials  kv.Table = 1  // share → next serial number
	tInodes   kv.Table = 2  // file → inode
	tNames    kv.Table = 3  // folder, name → file, cookie
	tCookies  kv.Table = 4  // folder, cookie → file, name
	tLinks    kv.Table = 5  // file, folder, cookie: each name after the first, which is in the inode
	tXattrs   kv.Table = 6  // file, name → value
	tOnVolume kv.Table = 7  // share, volume, file
	tDue      kv.Table = 8  // share, time, file
	tOpen     kv.Table = 9  // file: it has a write intent
	tOrphans  kv.Table = 10 // file: it has no name, and is still open
	tReserved kv.Table = 11 // object → volume
	tGarbage  kv.Table = 12 // share, volume, time, object → size, file
	tUsage    kv.Table = 13 // share, volume (or zero) → counters
	tTimers   kv.Table = 14 // share, timer, time, file
	tSets     kv.Table = 15 // family → its record; family, set → the set's
	tSurveys  kv.Table = 16 // share, time, family
	tPacks    kv.Table = 17 // pack → its record
	tInPack   kv.Table = 18 // pack, file
	tDecayed  kv.Table = 19 // share, volume, decay, pack

	tAdoptions     kv.Table = 20 // share, volume → its adoption
	tSourceFolders kv.Table = 21 // share, volume, folder → where it is in the source
	tSightings     kv.Table = 22 // folder, entry → how it was last seen in the source
	tSourceLinks   kv.Table = 23 // share, volume, inode number there → the same, of a file with several names
	tScanNotes     kv.Table = 24 // share, volume, hash → a note
)

// The tables whose keys start with a share's number, and those whose keys start with an id.
var (
	keyedByShare = []kv.Table{
		tSerials, tOnVolume, tDue, tGarbage, tUsage, tTimers, tSurveys, tDecayed, tAdoptions, tSourceFolders, tSourceLinks, tScanNotes,
	}
	keyedByID = []kv.Table{tInodes, tNames, tCookies, tLinks, tXattrs, tOpen, tOrphans, tReserved, tSets, tPacks, tInPack, tSightings}
)

// present is the value of a key that says everything by itself.
var present = []byte{1}

type key []byte

const shareKeySize = 2

func shareKey(s ShareID) key { return binary.BigEndian.AppendUint16(make(key, 0, 24), uint16(s)) }
func idKey(id ID) key        { return make(key, 0, 32).uint64(uint64(id)) }

func (k key) uint64(v uint64) key   { return binary.BigEndian.AppendUint64(k, v) }
func (k key) volume(v VolumeID) key { return binary.BigEndian.AppendUint32(k, uint32(v)) }
func (k key) time(t time.Time) key  { return k.uint64(uint64(t.UnixMilli())) }
func (k key) name(s string) key     { return append(k, s...) }

func uint64At(k []byte, at int) uint64   { return binary.BigEndian.Uint64(k[at:]) }
func volumeAt(k []byte, at int) VolumeID { return VolumeID(binary.BigEndian.Uint32(k[at:])) }
func timeAt(k []byte, at int) time.Time {
	return time.UnixMilli(int64(uint64At(k, at)))
}

func uvarint(b []byte) uint64 {
	v, _ := binary.Uvarint(b)
	return v
}

// mark adds or removes a key that has no value of its own.
func (tx *Tx) mark(t kv.Table, k key, was, is bool) {
	switch {
	case is && !was:
		tx.w.Put(t, k, present)
	case was && !is:
		tx.w.Delete(t, k)
	}
}

// ids lists up to limit of the share's ids above after, from a table whose keys are ids.
func (v *View) ids(t kv.Table, after ID, limit int) []ID {
	var ids []ID
	for k := range v.r.Scan(t, nil, idKey(max(after+1, v.share.id(0)))) {
		id := ID(uint64At(k, 0))
		if id.Share() != v.share || len(ids) == limit {
			break
		}
		ids = append(ids, id)
	}
	return ids
}

// idsUnder lists up to limit ids above after, from the keys that are a prefix and then an id.
func (v *View) idsUnder(t kv.Table, prefix key, after ID, limit int) []ID {
	var ids []ID
	for k := range v.r.Scan(t, prefix, prefix.uint64(uint64(after)+1)) {
		if len(ids) == limit {
			break
		}
		ids = append(ids, ID(uint64At(k, len(prefix))))
	}
	return ids
}

// rows yields all of the share's keys and values in any table but the cluster's.
func (v *View) rows(t kv.Table) iter.Seq2[[]byte, []byte] {
	if slices.Contains(keyedByShare, t) {
		return v.r.Scan(t, shareKey(v.share), nil)
	}
	return func(yield func(k, value []byte) bool) {
		for k, value := range v.r.Scan(t, nil, idKey(v.share.id(0))) {
			if ID(uint64At(k, 0)).Share() != v.share || !yield(k, value) {
				return
			}
		}
	}
}

func (v *View) each(t kv.Table, fn func(k, value []byte)) {
	for k, value := range v.rows(t) {
		fn(k, value)
	}
}
