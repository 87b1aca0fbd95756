package namespace

import (
	"iter"
	"strings"
	"time"
)

// The key of a Sighting is one of these, and then the entry's name or its part of an S3 key. In S3, a folder and a
// file may have the same.
const (
	FolderKey = "d"
	FileKey   = "f"
)

// Sighting is an entry of a SourceFolder as it was last seen.
type Sighting struct {
	// File is what was made of it, under Name unless that is empty. Version is the one that had its bytes.
	File    ID
	Name    string
	Version uint64

	Type           Type
	Mode, UID, GID uint32
	Mtime          time.Time
	// SourceID is its inode number there. Linked is set if it had other names.
	SourceID uint64
	Linked   bool
	// Whole is a hash of all that was seen, and Data of what tells its contents.
	Whole, Data uint64
	// Mark is the scanner's own.
	Mark uint64
}

func (s *Sighting) encode() []byte {
	e := make(encoder, 0, 64)
	e.uint(s.File.Serial())
	e.string(s.Name)
	e.uint(s.Version<<1 | flag(s.Linked, 1))
	e.uint(uint64(s.Type)<<12 | uint64(s.Mode))
	e.uint(uint64(s.UID))
	e.uint(uint64(s.GID))
	e.time(s.Mtime)
	e.uint(s.SourceID)
	e.fixed(s.Whole)
	e.fixed(s.Data)
	e.uint(s.Mark)
	return e
}

func (v *View) decodeSighting(value []byte) (Sighting, bool) {
	d := decoder{buf: value, share: v.share}
	file, name, version, mode := d.id(), d.string(), d.uint(), d.uint()
	s := Sighting{
		File: file, Name: name, Version: version >> 1, Linked: version&1 != 0, Type: Type(mode >> 12), Mode: uint32(mode & modeAll),
		UID: uint32(d.uint()), GID: uint32(d.uint()), Mtime: d.time(), SourceID: d.uint(), Whole: d.fixed(), Data: d.fixed(), Mark: d.uint(),
	}
	return s, !d.bad
}

// Sighting reads that of the entry with a key.
func (v *View) Sighting(folder ID, entry string) (Sighting, bool) {
	return v.decodeSighting(v.r.Get(tSightings, idKey(folder).name(entry)))
}

// Sightings yields those of a folder with keys above after, in order.
func (v *View) Sightings(folder ID, after string) iter.Seq2[string, Sighting] {
	return func(yield func(string, Sighting) bool) {
		for k, value := range v.r.Scan(tSightings, idKey(folder), append(idKey(folder).name(after), 0)) {
			if s, _ := v.decodeSighting(value); !yield(string(k[8:]), s) { // Check reports a damaged one
				return
			}
		}
	}
}

// SaveSighting stores one.
func (tx *Tx) SaveSighting(folder ID, entry string, s Sighting) {
	tx.w.Put(tSightings, idKey(folder).name(entry), s.encode())
}

// ForgetSighting removes one.
func (tx *Tx) ForgetSighting(folder ID, entry string) {
	tx.w.Delete(tSightings, idKey(folder).name(entry))
}

// LinkedSighting reads the latest sighting, under any name, of a file that has several in a source.
func (v *View) LinkedSighting(volume VolumeID, sourceID uint64) (Sighting, bool) {
	return v.decodeSighting(v.r.Get(tSourceLinks, v.sourceKey(volume).uint64(sourceID)))
}

// SaveLinkedSighting stores one.
func (tx *Tx) SaveLinkedSighting(volume VolumeID, s Sighting) {
	tx.w.Put(tSourceLinks, tx.sourceKey(volume).uint64(s.SourceID), s.encode())
}

// ForgetLinkedSighting removes one.
func (tx *Tx) ForgetLinkedSighting(volume VolumeID, sourceID uint64) {
	tx.w.Delete(tSourceLinks, tx.sourceKey(volume).uint64(sourceID))
}

// Locate finds what a file in a source has become, and the folder and the key of its Sighting. The Inode is nil
// if there is none.
func (v *View) Locate(volume VolumeID, path string) (folder ID, entry string, ino *Inode) {
	a, _ := v.Adoption(volume)
	parts := strings.Split(path, "/")
	folder, entry = a.Root, FileKey+parts[len(parts)-1]
	for _, part := range parts[:len(parts)-1] {
		s, _ := v.Sighting(folder, FolderKey+part)
		folder = s.File
	}
	if s, known := v.Sighting(folder, entry); known {
		ino, _ = v.Inode(s.File)
	}
	return folder, entry, ino
}

// adoptedAgain reports whether a source file that was given up is a copy once more. It can leave and come back
// with the same stamp: an S3 key that is put anew, or a file whose folder is renamed and renamed back.
func (v *View) adoptedAgain(volume VolumeID, o Origin) bool {
	for path := range strings.SplitSeq(o.Links+o.Path, "\x00") {
		if _, _, ino := v.Locate(volume, path); ino != nil {
			for _, h := range ino.objects() {
				if h.volume == volume {
					return true
				}
			}
		}
	}
	return false
}
