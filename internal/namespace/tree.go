package namespace

import (
	"cmp"
	"errors"
)

const (
	// MaxTarget is the length of the longest symlink target, in bytes.
	MaxTarget = 4095
	// MaxLinks bounds the names of one file, whose objectives are the union over all of them.
	MaxLinks = 65000
	// folderSize is what every folder reports as its size.
	folderSize = 4096
)

// ErrTooManyLinks means that a file already has MaxLinks names.
var ErrTooManyLinks = errors.New("too many links")

// NewFile describes a file to create.
type NewFile struct {
	Type Type
	Changes
	Device   uint64
	Target   string
	Verifier uint64
	// Backing, if set, is a reserved, empty object: the file starts out open on it.
	Backing *Copy
	Holder  uint64
	Proxied bool
	Writer  VolumeID
}

// FolderChange holds a folder's change attribute on both sides of an operation.
type FolderChange struct {
	Before, After uint64
}

// InUse reports whether a file is open, and so must outlive its last name. It must not block.
type InUse func(ID) bool

// Create adds a file to a folder.
func (tx *Tx) Create(cred Cred, dirID ID, name string, spec NewFile) (*Inode, FolderChange, error) {
	dir, err := tx.vacancy(cred, dirID, name)
	if err != nil {
		return nil, FolderChange{}, err
	}
	ino, err := tx.newInode(cred, dir, spec)
	if err != nil {
		return nil, FolderChange{}, err
	}
	before := dir.Change()
	tx.attach(dir, ino, name, ino.ID.Serial())
	return ino, FolderChange{before, dir.Change()}, errors.Join(tx.insert(ino), tx.Save(dir))
}

// vacancy reads the folder in which a user wants to add a name.
func (tx *Tx) vacancy(cred Cred, dirID ID, name string) (*Inode, error) {
	dir, err := tx.folder(cred, dirID, name, Execute)
	if err != nil {
		return nil, err
	}
	if _, taken := tx.entry(dirID, name); taken {
		return nil, ErrExists
	}
	if !cred.May(dir, Write) {
		return nil, ErrAccess
	}
	return dir, dir.Whole()
}

// GroupIn returns the group of a file that the user creates in a folder.
func (c Cred) GroupIn(dir *Inode) uint32 {
	if dir.Mode&modeSetgid != 0 {
		return dir.GID
	}
	return c.GID
}

func (tx *Tx) newInode(cred Cred, dir *Inode, spec NewFile) (*Inode, error) {
	ino := &Inode{
		ID: tx.share.id(tx.serials(1)), Type: spec.Type, Mode: 0o600, UID: cred.UID, GID: cred.GroupIn(dir),
		Atime: tx.Now, Contents: Contents{Mtime: tx.Now}, Verifier: spec.Verifier, Writer: spec.Writer,
	}
	if spec.Mode == nil {
		spec.Mode = new(ino.Mode)
		if spec.Type == Dir {
			*spec.Mode = 0o700
		}
	}
	if err := spec.Apply(cred, ino, tx.Now); err != nil {
		return nil, err
	}
	switch spec.Type {
	case Regular:
		if spec.Backing != nil {
			ino.Open(*spec.Backing)
			ino.Intent.Holder, ino.Intent.Proxied = spec.Holder, spec.Proxied
		}
	case Dir:
		ino.Links, ino.Size = 1, folderSize // its "."
		ino.Mode |= dir.Mode & modeSetgid
	case Symlink:
		if spec.Target == "" {
			return nil, ErrInvalid
		}
		if len(spec.Target) > MaxTarget {
			return nil, ErrNameTooLong
		}
		ino.Target, ino.Size, ino.Mode = spec.Target, int64(len(spec.Target)), 0o777
	case BlockDevice, CharDevice:
		if !cred.root() {
			return nil, ErrNotOwner
		}
		ino.Device = spec.Device
	case Socket, FIFO:
	default:
		return nil, ErrInvalid
	}
	return ino, nil
}

// Link gives a file a further name.
func (tx *Tx) Link(cred Cred, id, dirID ID, name string) (FolderChange, error) {
	if id.Share() != dirID.Share() {
		return FolderChange{}, ErrCrossShare
	}
	dir, err := tx.vacancy(cred, dirID, name)
	if err != nil {
		return FolderChange{}, err
	}
	ino, err := tx.Inode(id)
	switch {
	case err != nil:
	case ino.Type == Dir:
		err = ErrIsDir
	case ino.orphan():
		err = ErrNotFound
	case ino.Links >= MaxLinks:
		err = ErrTooManyLinks
	}
	if err != nil {
		return FolderChange{}, err
	}
	before := dir.Change()
	tx.attach(dir, ino, name, tx.serials(1))
	ino.Touch(tx.Now)
	ino.MakeDue(tx.Now)
	return FolderChange{before, dir.Change()}, errors.Join(tx.Save(ino), tx.Save(dir))
}

// occupant is a name that is about to be removed or replaced.
type occupant struct {
	dir, ino *Inode
	entry    Entry
}

// occupant reads a name that the user may take away. Its dir is set even with ErrNotFound.
func (tx *Tx) occupant(cred Cred, dirID ID, name string) (o occupant, err error) {
	if o.dir, err = tx.folder(cred, dirID, name, Execute); err != nil {
		return o, err
	}
	var found bool
	if o.entry, found = tx.entry(dirID, name); !found {
		return o, cmp.Or(o.dir.Whole(), ErrNotFound)
	}
	o.ino, err = tx.Inode(o.entry.File)
	switch {
	case err != nil:
	case !cred.May(o.dir, Write):
		err = ErrAccess
	case !cred.mayUnlink(o.dir, o.ino):
		err = ErrNotOwner
	}
	return o, err
}

// Remove takes a name away, and with its last name the file, unless that is in use.
func (tx *Tx) Remove(cred Cred, dirID ID, name string, inUse InUse) (FolderChange, error) {
	o, err := tx.occupant(cred, dirID, name)
	if err != nil {
		return FolderChange{}, err
	}
	if o.ino.Type == Dir && !tx.empty(o.ino.ID) {
		return FolderChange{}, ErrNotEmpty
	}
	if err := o.ino.Whole(); err != nil {
		return FolderChange{}, err
	}
	if err := tx.hold(o, inUse); err != nil {
		return FolderChange{}, err
	}
	before := o.dir.Change()
	tx.detach(o.dir, o.ino, o.entry)
	return FolderChange{before, o.dir.Change()}, errors.Join(tx.Save(o.dir), tx.unlinked(o.ino, 0, inUse))
}

// unlinked settles a file that has just lost a name, to a successor unless that is zero.
func (tx *Tx) unlinked(ino *Inode, successor ID, inUse InUse) error {
	if ino.Parent != 0 {
		ino.MakeDue(tx.Now)
		return tx.Save(ino)
	}
	ino.successor = cmp.Or(successor, ino.successor)
	if ino.lingers(inUse) {
		return tx.Save(ino)
	}
	return tx.erase(ino.ID, ino.successor)
}

// lingers reports whether a file must outlive its last name for now.
func (ino *Inode) lingers(inUse InUse) bool {
	return ino.Type == Regular && (inUse != nil && inUse(ino.ID) || ino.awaitsSeal())
}

// Succeed records that one file has taken the place of another, which was only moved aside. When
// that is removed, its successor keeps its last safe version, as after a rename over it.
func (tx *Tx) Succeed(old, successor ID) error {
	ino, err := tx.Inode(old)
	if errors.Is(err, ErrStale) || old == successor {
		return nil
	}
	if err != nil {
		return err
	}
	err = tx.dropTwin(ino)
	ino.successor = successor
	return errors.Join(err, tx.Save(ino))
}

// Purge removes a file that has lost its last name, unless it is still in use.
func (tx *Tx) Purge(id ID, inUse InUse) error {
	ino, err := tx.Inode(id)
	if err != nil || !ino.orphan() || ino.lingers(inUse) {
		return err
	}
	return tx.erase(id, ino.successor)
}
