package namespace

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/kv"
)

// ErrVolumeInUse means that a volume to be removed has a good copy.
var ErrVolumeInUse = errors.New("a file has a copy there")

// Volume is what the namespace remembers of a volume. A record without a name only holds its number.
type Volume struct {
	ID   VolumeID `json:"id"`
	Name string   `json:"name"`
	// Spec is how the volume was last described. The namespace does not read it.
	Spec string `json:"spec"`
	// Added is set if a command declared the volume, and not the configuration file.
	Added bool `json:"added"`
	// Claimed is set once the volume has carried its marker. It is never given one again.
	Claimed bool `json:"claimed"`
	// Lost is an admin's verdict that the volume's copies are gone.
	Lost bool `json:"lost"`
	// LostAlone is set, with Lost, while only a restore of main has said so. The other groups are not told.
	LostAlone   bool      `json:"lost_alone"`
	PausedUntil time.Time `json:"paused_until"`
	Draining    bool      `json:"draining"`
	// Removed is set, with Lost, once the volume has given up its name.
	Removed bool `json:"removed"`
	// StillListed is set while the configuration file goes on listing a volume that was removed.
	StillListed bool `json:"still_listed"`
	// TakeOver is set if the volume is an adopted source whose files may be deleted.
	TakeOver bool `json:"take_over"`
	// Share is the one that a source is adopted into.
	Share ShareID `json:"share"`
	// Absent is set while the volume is neither in the configuration file nor Added.
	Absent bool `json:"absent"`
}

// InUse reports whether the record is the one that its name stands for.
func (v Volume) InUse() bool { return v.Name != "" && !v.Removed }

// Volumes lists every volume that was ever added, by number.
func (ns *Namespace) Volumes() (volumes []Volume, err error) {
	err = ns.store.View(func(r kv.Reader) error {
		volumes = readVolumes(r)
		return nil
	})
	return volumes, err
}

func readVolumes(r kv.Reader) (volumes []Volume) {
	for k, value := range r.Scan(tCluster, []byte(volumePrefix), nil) {
		volumes = append(volumes, decodeVolume(volumeAt(k, len(volumePrefix)), value))
	}
	return volumes
}

// shareInFlags is the bit at which a source's share starts, above its flags.
const shareInFlags = 16

func decodeVolume(id VolumeID, value []byte) Volume {
	d := decoder{buf: value}
	flags := d.uint()
	return Volume{
		ID: id, PausedUntil: d.optionalTime(), Name: d.string(), Spec: d.string(),
		Claimed: flags&1 != 0, Lost: flags&2 != 0, Added: flags&4 != 0, Draining: flags&8 != 0,
		Removed: flags&16 != 0, StillListed: flags&32 != 0, TakeOver: flags&64 != 0, Absent: flags&128 != 0,
		LostAlone: flags&256 != 0, Share: ShareID(flags >> shareInFlags),
	}
}

func putVolume(w kv.Writer, v Volume) {
	var e encoder
	e.uint(flag(v.Claimed, 1) | flag(v.Lost, 2) | flag(v.Added, 4) | flag(v.Draining, 8) | flag(v.Removed, 16) | flag(v.StillListed, 32) |
		flag(v.TakeOver, 64) | flag(v.Absent, 128) | flag(v.LostAlone, 256) | uint64(v.Share)<<shareInFlags)
	e.optionalTime(v.PausedUntil)
	e.string(v.Name)
	e.string(v.Spec)
	w.Put(tCluster, key(volumePrefix).volume(v.ID), e)
}

// UpdateVolumes gives fn every record, and stores and returns those that it returns. One that has no
// number is given the next.
func (ns *Namespace) UpdateVolumes(fn func(all []Volume) ([]Volume, error)) (changed []Volume, err error) {
	err = ns.store.Update(func(w kv.Writer) error {
		all := readVolumes(w)
		var last VolumeID
		if len(all) > 0 {
			last = all[len(all)-1].ID
		}
		if changed, err = fn(all); err != nil {
			return err
		}
		for i := range changed {
			if changed[i].ID == 0 {
				last++
				changed[i].ID = last
			}
			putVolume(w, changed[i])
		}
		return nil
	})
	return changed, err
}

// AddVolumes returns the volumes of those names, in that order, numbering any that are new. It is for tests.
func (ns *Namespace) AddVolumes(names ...string) ([]Volume, error) {
	return ns.UpdateVolumes(func(all []Volume) (volumes []Volume, _ error) {
		for _, name := range names {
			v := Volume{Name: name}
			if i := slices.IndexFunc(all, func(v Volume) bool { return v.InUse() && v.Name == name }); i >= 0 {
				v = all[i]
			}
			volumes = append(volumes, v)
		}
		return volumes, nil
	})
}

// ChangeVolume lets fn change all of a volume's record but its number.
func (ns *Namespace) ChangeVolume(id VolumeID, fn func(*Volume)) error {
	return ns.store.Update(func(w kv.Writer) error {
		value := w.Get(tCluster, key(volumePrefix).volume(id))
		if value == nil {
			return fmt.Errorf("no volume has the number %d", id)
		}
		v := decodeVolume(id, value)
		fn(&v)
		putVolume(w, v)
		return nil
	})
}

// RemoveVolumes stores records as removed, and those of their successors as they are. It fails with
// ErrVolumeInUse if one that is not lost has a good copy. The same transaction abandons their reserved
// objects, in all shares, so that no file can come to name one afterwards.
func (ns *Namespace) RemoveVolumes(volumes []Volume, successors ...Volume) error {
	return ns.store.Update(func(w kv.Writer) error {
		if err := ns.vacateAll(w, volumes); err != nil {
			return err
		}
		for _, v := range volumes {
			v.Lost, v.Removed, v.Draining, v.PausedUntil = true, true, false, time.Time{}
			putVolume(w, v)
		}
		for _, v := range successors {
			putVolume(w, v)
		}
		return nil
	})
}

func (ns *Namespace) vacateAll(w kv.Writer, volumes []Volume) error {
	for _, share := range readShares(w) {
		tx := Tx{View: View{r: w, share: share.ID}, Now: ns.now().Round(0), w: w}
		if err := tx.vacate(volumes); err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) vacate(volumes []Volume) error {
	leaving := make(map[VolumeID]bool, len(volumes))
	for _, v := range volumes {
		if leaving[v.ID] = true; !v.Lost && tx.hasGoodCopy(v.ID) {
			return fmt.Errorf("volume %s: %w", v.Name, ErrVolumeInUse)
		}
	}
	for _, object := range tx.Reserved(0, math.MaxInt) {
		if leaving[tx.ReservedOn(uint64(object))] {
			tx.Abandon(uint64(object), 0)
		}
	}
	return nil
}

// hasGoodCopy takes a file that cannot be read to have one.
func (v *View) hasGoodCopy(volume VolumeID) bool {
	for ids := v.FilesOn(volume, 0, 1); len(ids) > 0; ids = v.FilesOn(volume, ids[0], 1) {
		ino, err := v.Inode(ids[0])
		if err != nil {
			return true
		}
		for version := range ino.Versions() {
			if slices.ContainsFunc(version.Copies, func(c Copy) bool { return c.Volume == volume && !c.Damaged }) {
				return true
			}
		}
	}
	return false
}
