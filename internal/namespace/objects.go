package namespace

import (
	"cmp"
	"encoding/binary"
	"time"
)

// Reserve records n new object ids on a volume. An object is reserved before it is created, so
// that a crash cannot leak it.
func (tx *Tx) Reserve(volume VolumeID, n int) []uint64 {
	objects := make([]uint64, n)
	first := tx.share.id(tx.serials(n))
	for i := range objects {
		objects[i] = uint64(first) + uint64(i)
		tx.w.Put(tReserved, idKey(ID(objects[i])), binary.AppendUvarint(nil, uint64(volume)))
	}
	return objects
}

// Reserved lists up to limit reserved objects, with ids above after.
func (v *View) Reserved(after ID, limit int) []ID { return v.ids(tReserved, after, limit) }

// ReservedOn returns the volume on which an object is reserved, or zero.
func (v *View) ReservedOn(object uint64) VolumeID {
	return VolumeID(uvarint(v.r.Get(tReserved, idKey(ID(object)))))
}

func (tx *Tx) unreserve(object uint64) VolumeID {
	volume := tx.ReservedOn(object)
	tx.mark(tReserved, idKey(ID(object)), volume != 0, false)
	return volume
}

// Abandon turns an object into garbage if it is still reserved. Settle is how long an attempt to
// create it may yet go on.
func (tx *Tx) Abandon(object uint64, settle time.Duration) {
	if volume := tx.unreserve(object); volume != 0 {
		tx.discard(Garbage{Volume: volume, Object: object, Since: tx.Now.Add(settle)})
	}
}

// Garbage is an object on the deletion queue.
type Garbage struct {
	Volume VolumeID
	Object uint64
	// Since is the earliest time at which it may be deleted.
	Since time.Time
	Size  int64
	// File held the object last, if any did. Clients may still have its layout.
	File ID
	// Origin is set if the object is a file to delete from a source that is taken over.
	Origin Origin
}

func (g Garbage) key() key {
	return shareKey(ID(g.Object).Share()).volume(g.Volume).time(g.Since).uint64(g.Object)
}

func (tx *Tx) discard(g Garbage) {
	var e encoder
	e.uint(uint64(g.Size))
	e.uint(g.File.Serial())
	if g.Origin != (Origin{}) {
		e.origin(g.Origin)
	}
	tx.w.Put(tGarbage, g.key(), e)
	tx.count(g.Volume, Usage{Garbage: g.Size})
}

func (v *View) decodeGarbage(k, value []byte) Garbage {
	d := decoder{buf: value, share: v.share}
	g := Garbage{
		Volume: volumeAt(k, shareKeySize), Since: timeAt(k, shareKeySize+4), Object: uint64At(k, shareKeySize+12),
		Size: int64(d.uint()), File: d.id(),
	}
	if len(d.buf) > 0 {
		g.Origin = d.origin()
	}
	return g
}

// Garbage lists up to limit objects on a volume, oldest first, that come after one in the queue
// (the zero Garbage for the start) and became garbage by a time.
func (v *View) Garbage(volume VolumeID, after Garbage, by time.Time, limit int) []Garbage {
	var found []Garbage
	var from key
	if after.Object != 0 {
		from = append(after.key(), 0)
	}
	for k, value := range v.r.Scan(tGarbage, shareKey(v.share).volume(volume), from) {
		g := v.decodeGarbage(k, value)
		if g.Since.After(by) || len(found) == limit {
			break
		}
		if g.Origin.Stamp != "" && v.adoptedAgain(volume, g.Origin) {
			g.Origin = Origin{}
		}
		found = append(found, g)
	}
	return found
}

// Collected takes a deleted object off the queue.
func (tx *Tx) Collected(g Garbage) {
	if tx.r.Get(tGarbage, g.key()) != nil {
		tx.w.Delete(tGarbage, g.key())
		tx.count(g.Volume, Usage{Garbage: -g.Size})
	}
}

// Objects calls fn with every object that the share has on record: reserved, named by a file, or
// garbage. It reads the whole share, and gives a pack once for each member.
func (v *View) Objects(fn func(volume VolumeID, object uint64)) {
	v.each(tInodes, func(k, record []byte) {
		ino, _ := decodeInode(ID(uint64At(k, 0)), record) // Check reports a damaged one
		for _, h := range ino.objects() {
			fn(h.volume, cmp.Or(h.pack, h.object))
		}
	})
	v.each(tReserved, func(k, value []byte) { fn(VolumeID(uvarint(value)), uint64At(k, 0)) })
	v.each(tGarbage, func(k, value []byte) {
		g := v.decodeGarbage(k, value)
		fn(g.Volume, g.Object)
	})
}
