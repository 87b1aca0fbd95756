package nfs

import (
	"errors"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
)

func (c *compound) readName() string { return c.r.String(rpc.MaxRecord) }

func (c *compound) writeChange(change namespace.FolderChange) {
	c.w.Bool(true) // atomic
	c.w.Uint64(change.Before)
	c.w.Uint64(change.After)
}

// find looks a name up in a folder of the current share.
func (c *compound) find(dir namespace.ID, name string) (ino *namespace.Inode, err error) {
	err = c.ns.View(dir.Share(), func(v *namespace.View) error {
		if ino, err = v.Lookup(c.cred(), dir, name); errors.Is(err, namespace.ErrNotDir) {
			if notDir, _ := v.Inode(dir); notDir.Type == namespace.Symlink {
				return nfs4.ErrSymlink
			}
		}
		return err
	})
	return ino, err
}

// lookup moves to a name in the current folder (RFC 8881, section 18.13).
func (c *compound) lookup() error {
	name := c.readName()
	dir, err := c.file()
	if err != nil {
		return err
	}
	if dir == pseudoRoot {
		return c.orAbsent(c.lookupShare(name))
	}
	if c.namesStatus(name) {
		return c.lookupStatus()
	}
	ino, err := c.find(dir, name)
	if err != nil {
		return err
	}
	return c.moveTo(ino.ID)
}

func (c *compound) lookupShare(name string) error {
	if name == "" {
		return nfs4.ErrInval
	}
	for _, share := range c.opts.Shares {
		if share.Name == name {
			return c.moveTo(share.ID.Root())
		}
	}
	return nfs4.ErrNoEnt
}

// searchable returns the current file, which must be a folder that the caller may search.
func (c *compound) searchable() (*namespace.Inode, error) {
	dir, err := c.inode()
	switch {
	case err != nil:
		return nil, err
	case dir.Type == namespace.Symlink:
		return nil, nfs4.ErrSymlink
	case dir.Type != namespace.Dir:
		return nil, nfs4.ErrNotDir
	case !c.cred().May(dir, namespace.Execute):
		return nil, nfs4.ErrAccess
	}
	return dir, nil
}

// lookupParent moves up from the current folder (section 18.14).
func (c *compound) lookupParent() error {
	dir, err := c.searchable()
	switch {
	case err != nil:
		return err
	case dir.ID == pseudoRoot:
		return nfs4.ErrNoEnt
	case dir.Parent == 0:
		return c.moveTo(pseudoRoot)
	}
	return c.moveTo(dir.Parent)
}

// create makes anything but a regular file (section 18.4).
func (c *compound) create() error {
	kind := c.r.Uint32()
	spec := namespace.NewFile{Type: namespace.Type(kind)}
	switch kind {
	case uint32(namespace.Symlink):
		spec.Target = c.readName()
	case uint32(namespace.BlockDevice), uint32(namespace.CharDevice):
		spec.Device = c.r.Uint64()
	}
	name, attrs := c.readName(), c.readNewAttrs()
	dir, err := c.mutable()
	switch {
	case err != nil:
		return err
	case kind <= uint32(namespace.Regular) || kind > uint32(namespace.FIFO):
		return nfs4.ErrBadType
	case attrs.err != nil:
		return attrs.err
	case c.namesStatus(name):
		return nfs4.ErrExist
	}
	spec.Changes = attrs.Changes
	ino, change, err := c.data.Create(c.actor(), namespace.Place{Dir: dir, Name: name}, spec, false)
	if err != nil {
		return err
	}
	c.writeChange(change)
	attrs.set.Without(nfs4.NewBitmap(nfs4.AttrSize)).Write(c.w)
	return c.moveTo(ino.ID)
}

// errReplaced restarts an operation that cleared the way for one file and then met another.
var errReplaced = later.Again("the name changed hands")

// clearName recalls the delegations on whatever has a name, and returns that, or zero. A caller
// who could not change the folder recalls nothing.
func (c *compound) clearName(at namespace.Place) (id namespace.ID, done func(), err error) {
	var ino *namespace.Inode
	err = c.ns.View(at.Dir.Share(), func(v *namespace.View) error {
		if ino, err = v.Lookup(c.cred(), at.Dir, at.Name); err != nil {
			return err
		}
		dir, err := v.Inode(at.Dir)
		if err == nil && !c.cred().May(dir, namespace.Write) {
			return namespace.ErrAccess
		}
		return err
	})
	if errors.Is(err, namespace.ErrNotFound) {
		if c.namesStatus(at.Name) {
			return 0, nil, nfs4.ErrPerm
		}
		return 0, func() {}, nil
	}
	if err != nil {
		return 0, nil, err
	}
	if ino.Type != namespace.Regular {
		return ino.ID, func() {}, nil
	}
	done, err = c.state.BeginUnlink(c.client, ino.ID)
	return ino.ID, done, err
}

// holds reports whether a name still belongs to the file that the way was cleared for.
func holds(tx *namespace.Tx, at namespace.Place, id namespace.ID) bool {
	ino, err := tx.Lookup(namespace.Cred{}, at.Dir, at.Name)
	return err != nil || ino.ID == id
}

// remove deletes a name (section 18.25).
func (c *compound) remove() error {
	change, err := c.removeName(c.readName(), func(*namespace.Inode) error { return nil })
	c.writeChange(change)
	return err
}

// removeName deletes a name in the current folder, unless check objects to its file.
func (c *compound) removeName(name string, check func(*namespace.Inode) error) (change namespace.FolderChange, err error) {
	at := namespace.Place{Name: name}
	if at.Dir, err = c.mutable(); err != nil {
		return change, err
	}
	id, done, err := c.clearName(at)
	if err != nil {
		return change, err
	}
	defer done()
	err = c.ns.Update(at.Dir.Share(), func(tx *namespace.Tx) error {
		if ino, err := tx.Child(at.Dir, at.Name); err == nil {
			if ino.ID != id {
				return errReplaced
			}
			if err := check(ino); err != nil {
				return err
			}
		}
		change, err = tx.Remove(c.cred(), at.Dir, at.Name, c.state.InUse)
		return err
	})
	return change, err
}

// both returns the saved and the current file, for an operation that changes the latter's share.
func (c *compound) both() (saved, current namespace.ID, err error) {
	if _, err = c.file(); err == nil && c.saved.id == 0 {
		err = nfs4.ErrNoFileHandle
	}
	if err == nil {
		_, err = c.mutable()
	}
	if err == nil && c.saved.id.Share() != c.current.id.Share() {
		err = nfs4.ErrXDev
	}
	return c.saved.id, c.current.id, err
}

// rename moves a name from the saved folder to the current one (section 18.26).
func (c *compound) rename() error {
	res, err := c.moveName(c.readName(), c.readName())
	c.writeChange(res.From)
	c.writeChange(res.To)
	return err
}

func (c *compound) moveName(old, name string) (res namespace.Renamed, err error) {
	from, to := namespace.Place{Name: old}, namespace.Place{Name: name}
	if from.Dir, to.Dir, err = c.both(); err != nil {
		return res, err
	}
	moved, done, err := c.clearName(from)
	if err != nil {
		return res, err
	}
	defer done()
	replaced, done, err := c.clearName(to)
	if err != nil {
		return res, err
	}
	defer done()
	err = c.ns.Update(to.Dir.Share(), func(tx *namespace.Tx) (err error) {
		if !holds(tx, from, moved) || !holds(tx, to, replaced) {
			return errReplaced
		}
		if res, err = tx.Rename(c.cred(), from, to, c.state.InUse); err != nil {
			return err
		}
		return c.asides.renamed(tx, from, to, moved)
	})
	return res, err
}

// link gives the saved file a name in the current folder (section 18.9).
func (c *compound) link() error {
	change, err := c.addName(c.readName())
	c.writeChange(change)
	return err
}

func (c *compound) addName(name string) (change namespace.FolderChange, err error) {
	id, dir, err := c.both()
	if err != nil {
		return change, err
	}
	if c.namesStatus(name) {
		return change, nfs4.ErrExist
	}
	done, err := c.beginChangeOf(id)
	if err != nil {
		return change, err
	}
	defer done()
	err = c.ns.Update(dir.Share(), func(tx *namespace.Tx) (err error) {
		change, err = tx.Link(c.cred(), id, dir, name)
		return err
	})
	return change, err
}
