package namespace

import (
	"errors"
	"fmt"
	"slices"
)

// What is deleted from a set is held in a hidden folder, under the names that it had, until a survey
// finds that a newer set has made it needless. Each file gets a new id there, so that its handles go
// stale as after any deletion. The hidden folder has no parent; its successor is the family.

// errStillOpen means that a client has yet to close a file that was deleted.
var errStillOpen = errors.New("a client still has a deleted file of the set open")

// Awaited reports whether a held file has yet to get its bytes. It gets them when the deleted file
// is last closed, unless that was being written.
func (ino *Inode) Awaited() bool { return ino.awaited }

func (ino *Inode) holdsDeleted() bool {
	return ino.Type == Dir && ino.Parent == 0 && ino.successor != 0
}

// setAround finds the set that an entry of a folder is, or is in. The family is zero if there is none.
func (v *View) setAround(dir, entry ID) (family ID, set Member) {
	v.climb(dir, entry, func(f Family, member ID) (goOn bool) {
		m, found := v.Member(f.ID, member)
		if found {
			family, set = f.ID, m
		}
		return !found
	})
	return family, set
}

// hold mirrors a name that is about to be deleted, if it is in a set. The caller saves o.ino.
func (tx *Tx) hold(o occupant, inUse InUse) error {
	tx.inUse = inUse
	family, set := tx.setAround(o.dir.ID, o.ino.ID)
	if family == 0 || o.ino.Type == Regular && o.ino.Links == 1 && o.ino.successor != 0 {
		return nil
	}
	// A file that is younger than the last deletion belongs to a later use of the folder.
	last, found := tx.Member(family, set.held)
	if !found || last.Discarded || o.ino.ID > set.held {
		if o.ino.Type == Dir && o.ino.ID == set.ID {
			return nil // it is empty
		}
		top := &Inode{ID: tx.share.id(tx.serials(1)), Type: Dir, Links: 2, successor: family, Atime: tx.Now}
		top.Modify(tx.Now)
		if err := tx.insert(top); err != nil {
			return err
		}
		set.held = top.ID
		tx.SaveMember(family, set)
		last = Member{ID: top.ID, Name: set.Name, Notes: set.Notes, Of: set.ID}
	}
	last.Deleted = tx.Now
	tx.SaveMember(family, last)
	_, err := tx.mirror(set, o.ino, o.dir, o.entry.Name)
	return err
}

// mirror returns the held counterpart of a file in a set, making it and the folders above it.
func (tx *Tx) mirror(set Member, ino, dir *Inode, name string) (*Inode, error) {
	into, err := tx.Inode(set.held)
	if ino.ID == set.ID {
		name = set.Name
	} else if err == nil {
		var above *Inode
		if above, err = tx.Inode(dir.Parent); err == nil {
			into, err = tx.mirror(set, dir, above, tx.nameAt(link{dir.Parent, dir.cookie}))
		}
	}
	if err != nil {
		return nil, err
	}
	if e, taken := tx.entry(into.ID, name); taken {
		there, err := tx.Inode(e.File)
		if err != nil || there.Type == Dir && ino.Type == Dir || there.ID == ino.ID {
			return there, err
		}
		if _, err := tx.discardEntry(into, e, -1); err != nil {
			return nil, err
		}
	}
	if ino.Type != Dir && ino.Links > 1 {
		// What has given way, here or above, may have had one of its names.
		if err := tx.load(ino.ID, ino); err != nil {
			return nil, err
		}
	}
	if ino.Type != Dir && ino.Links > 1 { // it lives on anyway
		tx.attach(into, ino, name, tx.serials(1))
		return ino, tx.Save(into)
	}
	twin := tx.twin(ino)
	tx.attach(into, twin, name, twin.ID.Serial())
	return twin, errors.Join(tx.insert(twin), tx.Save(into))
}

// replaceHeld sees a rename over a file in one that first deletes that, as PyTorch does with a
// checkpoint's marker. The held file becomes the last safe version of the one that now has its name.
func (tx *Tx) replaceHeld(dir *Inode, name string, ino *Inode) error {
	family, set := tx.setAround(dir.ID, ino.ID)
	if last, found := tx.Member(family, set.held); !found || last.Discarded || ino.ID > set.held || ino.ID == set.ID || ino.Type != Regular {
		return nil
	}
	above, err := tx.Inode(dir.Parent)
	if err != nil {
		return err
	}
	into, err := tx.mirror(set, dir, above, tx.nameAt(link{dir.Parent, dir.cookie}))
	if err != nil {
		return err
	}
	e, held := tx.entry(into.ID, name)
	twin, err := tx.Inode(e.File)
	if !held || err != nil || twin.Type != Regular || twin.awaited || twin.ID == ino.ID {
		return nil
	}
	tx.detach(into, twin, e)
	return errors.Join(tx.Save(into), tx.unlinked(twin, ino.ID, tx.inUse))
}

// dropTwin takes back the holding of a file that turns out to have been renamed over, not deleted.
func (tx *Tx) dropTwin(ino *Inode) error {
	twin, err := tx.Inode(ino.successor)
	if err != nil || !twin.awaited {
		return nil
	}
	dir, err := tx.Inode(twin.Parent)
	if err == nil {
		_, err = tx.discardEntry(dir, Entry{tx.nameAt(link{dir.ID, twin.cookie}), twin.ID, twin.cookie}, -1)
	}
	return err
}

// twin returns a new file with the attributes of another, whose bytes it will inherit.
func (tx *Tx) twin(ino *Inode) *Inode {
	twin := &Inode{
		ID: tx.share.id(tx.serials(1)), Type: ino.Type, Mode: ino.Mode, UID: ino.UID, GID: ino.GID, Atime: ino.Atime, Ctime: ino.Ctime,
		Device: ino.Device, Target: ino.Target, Contents: Contents{Size: ino.Size, Mtime: ino.Mtime},
	}
	for _, name := range tx.Xattrs(ino.ID) {
		tx.w.Put(tXattrs, idKey(twin.ID).name(name), slices.Clone(tx.r.Get(tXattrs, idKey(ino.ID).name(name))))
	}
	switch ino.Type {
	case Dir:
		twin.Links = 1
	case Regular:
		twin.Size, twin.awaited, twin.successor, ino.successor = 0, true, ino.ID, twin.ID
	}
	return twin
}

// inherit gives a held file the bytes of the deleted one.
func (tx *Tx) inherit(twin, ino *Inode) error {
	if ino.Intent != nil {
		return nil
	}
	tx.moving = make(map[uint64]bool)
	for _, h := range ino.objects() {
		tx.moving[h.object] = true
	}
	twin.Contents, twin.Kept, twin.Version, twin.Writer, twin.Used = ino.Contents, ino.Kept, ino.Version, ino.Writer, ino.Used
	twin.awaited, twin.successor = false, 0
	twin.MakeDue(tx.Now)
	return tx.Save(twin)
}

// Discard removes up to limit files of a deleted set, and with the last its record. It reports
// whether that was all.
func (tx *Tx) Discard(family ID, m Member, limit int, inUse InUse) (done bool, err error) {
	tx.inUse = inUse
	m, found := tx.Member(family, m.ID)
	if !found {
		return true, nil
	}
	m.Discarded = true
	tx.SaveMember(family, m)
	tx.stirIfFamily(family) // a survey finishes what a crash interrupts
	top, err := tx.Inode(m.ID)
	if err == nil {
		limit, err = tx.discardEntries(top, limit)
	}
	if err != nil || limit == 0 {
		return false, err
	}
	tx.ForgetMember(family, m.ID)
	return true, tx.erase(top.ID, 0)
}

// discardEntries empties a held folder, unless the budget reaches zero first. It returns what is left of that.
func (tx *Tx) discardEntries(dir *Inode, budget int) (left int, err error) {
	for e, ok := tx.first(dir.ID); ok && budget != 0 && err == nil; e, ok = tx.first(dir.ID) {
		budget, err = tx.discardEntry(dir, e, budget)
	}
	return budget, err
}

func (tx *Tx) discardEntry(dir *Inode, e Entry, budget int) (left int, err error) {
	ino, err := tx.Inode(e.File)
	if err == nil && ino.Type == Dir {
		budget, err = tx.discardEntries(ino, budget)
	}
	if err != nil || budget == 0 {
		return budget, err
	}
	ino.successor = 0
	tx.detach(dir, ino, e)
	return budget - 1, errors.Join(tx.Save(dir), tx.unlinked(ino, 0, tx.inUse))
}

// Undelete puts a deleted set back into its family, under a name. If that is taken by a folder, it
// puts back what is missing there. It returns the paths, below the set, of the files that cannot come back.
func (tx *Tx) Undelete(family ID, m Member, name string) (missing []string, err error) {
	m, found := tx.Member(family, m.ID)
	top, err := tx.Inode(m.ID)
	if !found || m.Discarded || err != nil {
		return nil, ErrStale
	}
	dir, err := tx.Inode(family)
	e, some := tx.first(top.ID)
	if err != nil || !some {
		return nil, errors.Join(err, ErrStale)
	}
	if missing, err = tx.dropAwaited(top, ""); err != nil {
		return nil, err
	}
	if e, some = tx.entry(top.ID, e.Name); some {
		if err := tx.putBack(top, e, dir, name); err != nil {
			return nil, err
		}
		if back, _ := tx.entry(family, name); back.File == e.File {
			tx.SaveMember(family, Member{ID: e.File, Name: name, Notes: m.Notes, Changes: m.Changes + 1})
		}
	}
	_, err = tx.Discard(family, m, -1, nil)
	return missing, err
}

func (tx *Tx) dropAwaited(dir *Inode, path string) (dropped []string, err error) {
	for _, e := range slices.Collect(tx.Entries(dir.ID, 0)) {
		ino, err := tx.Inode(e.File)
		var below []string
		switch {
		case err != nil:
		case ino.Type == Dir:
			below, err = tx.dropAwaited(ino, path+"/"+e.Name)
		case ino.awaited:
			if old, gone := tx.Inode(ino.successor); gone == nil && old.successor == ino.ID {
				return nil, fmt.Errorf("%w: %q", errStillOpen, path+"/"+e.Name)
			}
			below = []string{path + "/" + e.Name}
			_, err = tx.discardEntry(dir, e, -1)
		}
		if err != nil {
			return nil, err
		}
		dropped = append(dropped, below...)
	}
	return dropped, nil
}

func (tx *Tx) putBack(from *Inode, e Entry, to *Inode, name string) error {
	ino, err := tx.Inode(e.File)
	if err != nil {
		return err
	}
	there, taken := tx.entry(to.ID, name)
	if !taken {
		tx.detach(from, ino, e)
		tx.attach(to, ino, name, tx.serials(1))
		ino.MakeDue(tx.Now)
		return errors.Join(tx.Save(ino), tx.Save(from), tx.Save(to))
	}
	into, err := tx.Inode(there.File)
	if err == nil && (into.Type != Dir || ino.Type != Dir) {
		err = fmt.Errorf("%q: %w", name, ErrExists)
	}
	for _, below := range slices.Collect(tx.Entries(ino.ID, 0)) {
		if err == nil {
			err = tx.putBack(ino, below, into, below.Name)
		}
	}
	return err
}
