package namespace

import "strings"

// maxOriginLinks bounds, in bytes, the further names that one record holds.
const maxOriginLinks = 256 << 10

// Origin is where an adopted copy lies in its source, and how it looked there. It is zero for any other copy.
type Origin struct {
	Path string
	// Links has the file's other names in the source, each followed by a NUL.
	Links string
	// Stamp is the fingerprint that the file had. The namespace does not read it.
	Stamp string
}

// Adopted reports whether the copy is a file in a source. Its Object then only tells it from other copies.
func (c Copy) Adopted() bool { return c.Origin.Stamp != "" }

// AddLink records another name of the file in the source, and reports whether there was room for it.
func (o *Origin) AddLink(path string) bool {
	if path == o.Path || strings.Contains("\x00"+o.Links, "\x00"+path+"\x00") {
		return true
	}
	if len(o.Links)+len(path) >= maxOriginLinks {
		return false
	}
	o.Links += path + "\x00"
	return true
}

// AdoptedCopy numbers a copy that lies in a source. It needs no reservation, since nothing is created.
func (tx *Tx) AdoptedCopy(volume VolumeID, handle string, origin Origin) Copy {
	return Copy{Volume: volume, Object: uint64(tx.share.id(tx.serials(1))), Handle: handle, Origin: origin}
}

// Spare has this transaction only forget the adopted copies that it goes on to drop. Otherwise their files are
// deleted, if the source is taken over.
func (tx *Tx) Spare() { tx.sparing = true }

// discardAdopted queues every copy, so that its layouts are recalled, but says where it lies only if it is to be deleted.
func (tx *Tx) discardAdopted(g Garbage) {
	record := tx.r.Get(tCluster, key(volumePrefix).volume(g.Volume))
	if tx.sparing || !decodeVolume(g.Volume, record).TakeOver {
		g.Size, g.Origin = 0, Origin{}
	}
	tx.discard(g)
}

func (e *encoder) origin(o Origin) {
	e.string(o.Path)
	e.string(o.Links)
	e.string(o.Stamp)
}

func (d *decoder) origin() Origin {
	return Origin{Path: d.string(), Links: d.string(), Stamp: d.string()}
}

// Forget takes a name from the file, unless that is the only one on record, and reports whether one is left.
func (o *Origin) Forget(path string) bool {
	switch {
	case path != o.Path:
		o.Links = strings.Replace("\x00"+o.Links, "\x00"+path+"\x00", "\x00", 1)[1:]
	case o.Links == "":
		return false
	default:
		o.Path, o.Links, _ = strings.Cut(o.Links, "\x00")
	}
	return true
}
