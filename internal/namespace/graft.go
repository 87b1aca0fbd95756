package namespace

import (
	"errors"
	"slices"
	"time"
)

// These follow a source. They check no rights, and leave a folder's mtime alone: that comes from the source too.

// Occupant returns the file that has a name now, or zero, whether or not the folder has been scanned.
func (v *View) Occupant(dir ID, name string) ID {
	e, _ := v.entry(dir, name)
	return e.File
}

// NewID numbers a file for Graft.
func (tx *Tx) NewID() ID { return tx.share.id(tx.serials(1)) }

// Graft gives a name that is free to a file, and stores the file. One that has no Links is new, and keeps
// the attributes that it comes with. The caller saves dir.
func (tx *Tx) Graft(dir *Inode, name string, ino *Inode) error {
	switch err := checkName(name); {
	case err != nil:
		return err
	case ino.Links >= MaxLinks:
		return ErrTooManyLinks
	}
	defer func(mtime time.Time) { dir.Mtime = mtime }(dir.Mtime)
	if ino.Links > 0 {
		tx.attach(dir, ino, name, tx.serials(1))
		ino.Touch(tx.Now)
		ino.MakeDue(tx.Now)
		return tx.Save(ino)
	}
	if ino.Type == Dir {
		ino.Links, ino.Size = 1, folderSize
	}
	if tx.enter(dir, ino, name, ino.ID.Serial()); !dir.Unscanned { // or else Finish does, once
		tx.stir(dir.ID, ino.ID)
	}
	ino.noteRisk(tx.Now)
	return tx.insert(ino)
}

// Prune takes a name from a file or an empty folder, and with its last name the file, unless that is in use.
// The caller saves dir.
func (tx *Tx) Prune(dir *Inode, name string, inUse InUse) error {
	e, ino, err := tx.cut(dir, name)
	if err != nil {
		return err
	}
	if ino.Type == Dir && !tx.empty(ino.ID) {
		return ErrNotEmpty
	}
	mtime := dir.Mtime
	tx.detach(dir, ino, e)
	dir.Mtime = mtime
	return tx.unlinked(ino, 0, inUse)
}

// Regraft gives a file in a folder another name there, which is free. The caller saves dir.
func (tx *Tx) Regraft(dir *Inode, from, to string) error {
	e, ino, err := tx.cut(dir, from)
	if err := errors.Join(err, checkName(to)); err != nil {
		return err
	}
	mtime := dir.Mtime
	tx.detach(dir, ino, e)
	tx.attach(dir, ino, to, e.Cookie)
	dir.Mtime = mtime
	ino.MakeDue(tx.Now)
	return tx.Save(ino)
}

func (tx *Tx) cut(dir *Inode, name string) (Entry, *Inode, error) {
	e, found := tx.entry(dir.ID, name)
	if !found {
		return e, nil, ErrNotFound
	}
	ino, err := tx.Inode(e.File)
	return e, ino, err
}

// Finish records that a folder has all its entries, and saves it. The caller saves a.
func (tx *Tx) Finish(a *Adoption, dir *Inode) error {
	if dir.Unscanned {
		dir.Unscanned = false
		a.Unscanned--
		tx.stirIfFamily(dir.ID)
		tx.stir(dir.Parent, dir.ID)
	}
	return tx.Save(dir)
}

// Supersede starts a version of a sealed file with the bytes that its source has now. The copies of the old
// one stay until that is safe, but for the source's own, which is gone.
func (ino *Inode) Supersede(c Copy, size int64, now time.Time) {
	old := ino.retired()
	old.Copies = slices.DeleteFunc(slices.Clone(old.Copies), func(o Copy) bool { return o.Volume == c.Volume })
	ino.Kept = worthKeeping(&old, ino.Kept)
	ino.Contents = Contents{Size: size, Mtime: ino.Mtime, Copies: []Copy{c}}
	ino.Version++
	ino.Used, ino.Readers, ino.Waiting = now, nil, time.Time{}
	ino.MakeDue(now)
}
