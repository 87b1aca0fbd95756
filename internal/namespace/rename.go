package namespace

import (
	"errors"
	"strings"
)

// Place is a name in a folder.
type Place struct {
	Dir  ID
	Name string
}

// Renamed describes the outcome of a rename.
type Renamed struct {
	From, To FolderChange
}

// Rename moves a name atomically, replacing what is at its destination.
func (tx *Tx) Rename(cred Cred, from, to Place, inUse InUse) (Renamed, error) {
	if from.Dir.Share() != to.Dir.Share() {
		return Renamed{}, ErrCrossShare
	}
	if _, err := tx.folder(cred, to.Dir, to.Name, Execute); err != nil {
		return Renamed{}, err
	}
	src, err := tx.occupant(cred, from.Dir, from.Name)
	if err != nil {
		return Renamed{}, err
	}
	dst, err := tx.occupant(cred, to.Dir, to.Name)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return Renamed{}, err
	}
	if from.Dir == to.Dir {
		dst.dir = src.dir
	}
	res := Renamed{From: FolderChange{Before: src.dir.Change()}, To: FolderChange{Before: dst.dir.Change()}}
	// Between two names of one file, POSIX asks for nothing to happen.
	if dst.entry.File != src.ino.ID {
		if err := tx.permitRename(cred, src, dst); err != nil {
			return Renamed{}, err
		}
		if err := tx.move(src, dst, inUse); err != nil {
			return Renamed{}, err
		}
	}
	res.From.After, res.To.After = src.dir.Change(), dst.dir.Change()
	return res, nil
}

func (tx *Tx) permitRename(cred Cred, src, dst occupant) error {
	movesFolder := src.ino.Type == Dir && src.dir != dst.dir
	if !cred.May(dst.dir, Write) || movesFolder && !cred.May(src.ino, Write) {
		return ErrAccess
	}
	for above := dst.dir; movesFolder && above.Parent != 0; {
		if above.ID == src.ino.ID {
			return ErrInvalid // into itself
		}
		var err error
		if above, err = tx.Inode(above.Parent); err != nil {
			return err
		}
	}
	switch {
	case dst.ino == nil:
	case src.ino.Type == Dir && dst.ino.Type != Dir:
		return ErrNotDir
	case src.ino.Type != Dir && dst.ino.Type == Dir:
		return ErrIsDir
	case dst.ino.Type == Dir && !tx.empty(dst.ino.ID):
		return ErrNotEmpty
	default:
		return dst.ino.Whole()
	}
	return nil
}

func (tx *Tx) move(src, dst occupant, inUse InUse) error {
	// Linux deletes a file that is open by renaming it so, and then its name is forgotten.
	if src.dir == dst.dir && src.ino.Type == Regular && strings.HasPrefix(dst.entry.Name, ".nfs") {
		err := tx.hold(src, inUse)
		if err == nil && dst.ino != nil {
			err = tx.load(dst.ino.ID, dst.ino) // a held name of it may have given way
		}
		if err != nil {
			return err
		}
	}
	// Reusing a cookie keeps a listing that is under way from missing a name or meeting one twice.
	cookie := src.entry.Cookie
	switch {
	case dst.ino != nil:
		cookie = dst.entry.Cookie
		tx.detach(dst.dir, dst.ino, dst.entry)
	case src.dir != dst.dir:
		cookie = tx.serials(1)
	}
	tx.detach(src.dir, src.ino, src.entry)
	tx.attach(dst.dir, src.ino, dst.entry.Name, cookie)
	src.ino.MakeDue(tx.Now)
	err := errors.Join(tx.Save(src.ino), tx.Save(src.dir), tx.Save(dst.dir))
	if err != nil {
		return err
	}
	if tx.inUse = inUse; dst.ino == nil {
		return tx.replaceHeld(dst.dir, dst.entry.Name, src.ino)
	}
	return tx.unlinked(dst.ino, src.ino.ID, inUse)
}
