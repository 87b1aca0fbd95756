package namespace

import (
	"bytes"
	"errors"
	"iter"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/terracefs/terrace/internal/kv"
)

// A source is on record as it was last seen, apart from the files that came of it. Users rename and delete
// those, and the difference tells what was done here from what was done there.

// MaxNotes is how many of a scan's notes are kept.
const MaxNotes = 1000

// Adoption is a source's place in a share, and how its latest scan stands.
type Adoption struct {
	Volume VolumeID
	Root   ID
	// Settings are the scanner's own.
	Settings string
	// Pass numbers the scans from 1. Ended is zero while one is under way.
	Pass           uint64
	Started, Ended time.Time
	// Folders counts the SourceFolders, and Unscanned those that have never been listed to their end.
	Folders, Unscanned int64
	// SkippedBefore is what the last pass skipped, until this one has ended.
	SkippedBefore int64
	ScanCounts
}

// ScanCounts are of one pass.
type ScanCounts struct {
	Listed, Added, Bytes, Changed, Removed, Skipped, Notes int64
}

// SourceFolder is a folder in a source. Its ID is that of the folder which was made for it, and outlives that.
type SourceFolder struct {
	ID           ID
	Path, Handle string
	// Pass is the last one that is done with it.
	Pass uint64
}

// Note is something that a scan has to say of a path in its source.
type Note struct {
	Path, Kind, Text string
}

func (v *View) sourceKey(volume VolumeID) key { return shareKey(v.share).volume(volume) }

func (a *Adoption) counters() [10]*int64 {
	return [...]*int64{&a.Folders, &a.Unscanned, &a.SkippedBefore, &a.Listed, &a.Added, &a.Bytes, &a.Changed, &a.Removed, &a.Skipped, &a.Notes}
}

// Adoptions lists the share's.
func (v *View) Adoptions() (all []Adoption) {
	for k := range v.r.Scan(tAdoptions, shareKey(v.share), nil) {
		a, _ := v.Adoption(volumeAt(k, shareKeySize))
		all = append(all, a)
	}
	return all
}

// Adoption reads that of a source.
func (v *View) Adoption(volume VolumeID) (Adoption, bool) {
	value := v.r.Get(tAdoptions, v.sourceKey(volume))
	d := decoder{buf: value, share: v.share}
	a := Adoption{Volume: volume, Root: d.id(), Settings: d.string(), Pass: d.uint(), Started: d.time(), Ended: d.time()}
	for _, n := range a.counters() {
		*n = d.int()
	}
	return a, value != nil
}

// SaveAdoption stores one.
func (tx *Tx) SaveAdoption(a Adoption) {
	e := make(encoder, 0, 64+len(a.Settings))
	e.uint(a.Root.Serial())
	e.string(a.Settings)
	e.uint(a.Pass)
	e.time(a.Started)
	e.time(a.Ended)
	for _, n := range a.counters() {
		e.int(*n)
	}
	tx.w.Put(tAdoptions, tx.sourceKey(a.Volume), e)
}

// BeginPass starts a scan with no counts and no notes. The caller saves a.
func (tx *Tx) BeginPass(a *Adoption) {
	a.SkippedBefore = a.Skipped
	a.Pass, a.Started, a.Ended, a.ScanCounts = a.Pass+1, tx.Now, time.Time{}, ScanCounts{}
	tx.deleteSome(tScanNotes, tx.sourceKey(a.Volume), MaxNotes)
}

// deleteSome deletes up to limit keys with a prefix, and returns how many.
func (tx *Tx) deleteSome(t kv.Table, prefix key, limit int) int {
	var keys [][]byte
	for k := range tx.r.Scan(t, prefix, nil) {
		if len(keys) == limit {
			break
		}
		keys = append(keys, bytes.Clone(k))
	}
	for _, k := range keys {
		tx.w.Delete(t, k)
	}
	return len(keys)
}

// AddNote counts a note, and keeps it if there is room. The caller saves a.
func (tx *Tx) AddNote(a *Adoption, n Note) {
	k := tx.sourceKey(a.Volume).uint64(xxh3.HashString(n.Kind + "/" + n.Path))
	if tx.r.Get(tScanNotes, k) != nil {
		return
	}
	if a.Notes++; a.Notes <= MaxNotes {
		var e encoder
		e.string(n.Path)
		e.string(n.Kind)
		e.string(n.Text)
		tx.w.Put(tScanNotes, k, e)
	}
}

// Notes lists those of a source's latest scan, in no order.
func (v *View) Notes(volume VolumeID) (notes []Note) {
	for _, value := range v.r.Scan(tScanNotes, v.sourceKey(volume), nil) {
		d := decoder{buf: value}
		notes = append(notes, Note{d.string(), d.string(), d.string()})
	}
	return notes
}

func decodeSourceFolder(id ID, value []byte) SourceFolder {
	d := decoder{buf: value}
	return SourceFolder{ID: id, Pass: d.uint(), Path: d.string(), Handle: d.string()}
}

// SourceFolder reads one.
func (v *View) SourceFolder(volume VolumeID, id ID) (SourceFolder, bool) {
	value := v.r.Get(tSourceFolders, v.sourceKey(volume).uint64(uint64(id)))
	return decodeSourceFolder(id, value), value != nil
}

// SourceFolders yields a source's folders with ids above after. Each comes later than the one that it is in.
func (v *View) SourceFolders(volume VolumeID, after ID) iter.Seq[SourceFolder] {
	return func(yield func(SourceFolder) bool) {
		prefix := v.sourceKey(volume)
		for k, value := range v.r.Scan(tSourceFolders, prefix, v.sourceKey(volume).uint64(uint64(after)+1)) {
			if !yield(decodeSourceFolder(ID(uint64At(k, len(prefix))), value)) {
				return
			}
		}
	}
}

// SaveSourceFolder stores one.
func (tx *Tx) SaveSourceFolder(volume VolumeID, f SourceFolder) {
	e := make(encoder, 0, 8+len(f.Path)+len(f.Handle))
	e.uint(f.Pass)
	e.string(f.Path)
	e.string(f.Handle)
	tx.w.Put(tSourceFolders, tx.sourceKey(volume).uint64(uint64(f.ID)), e)
}

// ForgetSourceFolder removes one that has no sightings left.
func (tx *Tx) ForgetSourceFolder(volume VolumeID, id ID) {
	tx.w.Delete(tSourceFolders, tx.sourceKey(volume).uint64(uint64(id)))
}

// forgetAtOnce bounds the records in one transaction, for which all other updates wait.
const forgetAtOnce = 4096

// ForgetAdoption removes some of the records of a source, and reports whether those were the last. Its files
// stay, and its folders are left with the entries that they have.
func (tx *Tx) ForgetAdoption(a Adoption) (done bool, _ error) {
	left := forgetAtOnce
	for left > 0 {
		var id ID
		for f := range tx.SourceFolders(a.Volume, 0) {
			id = f.ID
			break
		}
		if id == 0 {
			break
		}
		if left -= tx.deleteSome(tSightings, idKey(id), left); left == 0 {
			break
		}
		dir, err := tx.Inode(id)
		if err == nil {
			err = tx.Finish(&a, dir)
		}
		if err != nil && !errors.Is(err, ErrStale) {
			return false, err
		}
		tx.ForgetSourceFolder(a.Volume, id)
		a.Folders, left = a.Folders-1, left-1
	}
	if tx.SaveAdoption(a); tx.deleteSome(tSourceLinks, tx.sourceKey(a.Volume), left) == left {
		return false, nil
	}
	tx.deleteSome(tScanNotes, tx.sourceKey(a.Volume), MaxNotes)
	tx.w.Delete(tAdoptions, tx.sourceKey(a.Volume))
	return true, nil
}

// adoptions checks that every unscanned folder will be scanned, and every sighting looked at again.
func (c *checker) adoptions() {
	var unscanned int64
	known := make(map[ID]bool)
	for _, a := range c.Adoptions() {
		var found Adoption
		for f := range c.SourceFolders(a.Volume, 0) {
			known[f.ID] = true
			if found.Folders++; c.whole(f.ID) != nil {
				found.Unscanned++
			}
		}
		if unscanned += found.Unscanned; found.Folders != a.Folders || found.Unscanned != a.Unscanned {
			c.faultf("the adoption of volume %d counts %d folders, %d of them unscanned, and has %d and %d",
				a.Volume, a.Folders, a.Unscanned, found.Folders, found.Unscanned)
		}
	}
	if unscanned != c.unscanned {
		c.faultf("%d folders wait for a scan, and the adoptions know of %d", c.unscanned, unscanned)
	}
	c.each(tSightings, func(k, value []byte) {
		if _, ok := c.decodeSighting(value); !ok || !known[ID(uint64At(k, 0))] {
			c.faultf("the record of source entry %q in folder %#x is damaged, or of no adoption", k[8:], uint64At(k, 0))
		}
	})
}
