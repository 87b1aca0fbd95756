package nfs3gateway

import (
	"cmp"
	"errors"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
)

func (c *call) find(at namespace.Place) (*namespace.Inode, error) {
	ino, err := c.user.Lookup(c.ctx, at)
	if errors.Is(err, nfs4.ErrSymlink) {
		return nil, nfs4.ErrNotDir
	}
	return ino, err
}

func (c *call) lookup() error {
	at := c.readPlace()
	if err := c.decoded(); err != nil {
		return err
	}
	ino, err := c.find(at)
	if err != nil {
		return err
	}
	c.w.Opaque(c.door.Handle(ino.ID))
	c.writeCurrent(ino.ID)
	c.writeCurrent(at.Dir)
	return nil
}

func (c *call) writeMade(id, dir namespace.ID) {
	c.w.Bool(true)
	c.w.Opaque(c.door.Handle(id))
	c.writeCurrent(id)
	c.writeChanged(dir)
}

// The ways to create a file.
const unchecked, guarded, exclusive = 0, 1, 2

func (c *call) create() error {
	at, how, spec := c.readPlace(), c.r.Enum(exclusive), namespace.NewFile{Type: namespace.Regular}
	var attrs newAttrs
	if how == exclusive {
		spec.Verifier = max(c.r.Uint64(), 1) // zero is stored as none
	} else {
		attrs = c.readNewAttrs()
	}
	if err := c.decoded(); err != nil {
		return err
	}
	spec.Changes = attrs.Changes
	ino, err := c.user.Create(c.ctx, at, spec)
	switch {
	case err == nil && attrs.size != nil && *attrs.size > 0:
		err = c.user.SetAttr(c.ctx, ino.ID, namespace.Changes{}, attrs.size)
	case errors.Is(err, nfs4.ErrExist) && how != guarded:
		ino, err = c.reopen(at, spec.Verifier, attrs.size != nil && *attrs.size == 0)
	}
	if err == nil {
		c.writeMade(ino.ID, at.Dir)
	}
	return err
}

// reopen is a CREATE that has met a file. With a verifier, that must be the one that the same call
// made before. Nothing of the file changes, unless the call asks in so many words for it to be emptied.
func (c *call) reopen(at namespace.Place, verifier uint64, empty bool) (*namespace.Inode, error) {
	ino, err := c.find(at)
	switch {
	case errors.Is(err, nfs4.ErrNoEnt): // and now it is gone
		return nil, nfs4.ErrDelay
	case err != nil:
		return nil, err
	case ino.Type != namespace.Regular, verifier != 0 && ino.Verifier != verifier:
		return nil, nfs4.ErrExist
	case !empty:
		return ino, nil
	}
	// This is an open, so not even the owner gets past the mode.
	if rights, err := c.user.Rights(ino); err != nil || rights&namespace.Write == 0 {
		return nil, cmp.Or(err, error(nfs4.ErrAccess))
	}
	return ino, c.user.SetAttr(c.ctx, ino.ID, namespace.Changes{}, new(int64(0)))
}

// make creates anything but a regular file.
func (c *call) make(at namespace.Place, spec namespace.NewFile) error {
	if err := c.decoded(); err != nil {
		return err
	}
	ino, err := c.user.Create(c.ctx, at, spec)
	if err == nil {
		c.writeMade(ino.ID, at.Dir)
	}
	return err
}

func (c *call) mkdir() error {
	return c.make(c.readPlace(), namespace.NewFile{Type: namespace.Dir, Changes: c.readNewAttrs().Changes})
}

func (c *call) symlink() error {
	return c.make(c.readPlace(), namespace.NewFile{Type: namespace.Symlink, Changes: c.readNewAttrs().Changes, Target: c.r.String(maxText)})
}

func (c *call) readLink() error {
	ino, err := c.stat(c.readHandle())
	if err != nil {
		return err
	}
	if ino.Type != namespace.Symlink {
		return nfs4.ErrInval
	}
	writePostOp(c.w, ino)
	c.w.String(ino.Target)
	return nil
}

func (c *call) mknod() error {
	at, spec := c.readPlace(), namespace.NewFile{Type: namespace.Type(c.r.Enum(uint32(namespace.FIFO)))}
	switch spec.Type {
	case namespace.BlockDevice, namespace.CharDevice:
		spec.Changes, spec.Device = c.readNewAttrs().Changes, c.r.Uint64()
	case namespace.Socket, namespace.FIFO:
		spec.Changes = c.readNewAttrs().Changes
	default:
		return nfs4.ErrBadType
	}
	return c.make(at, spec)
}

func (c *call) remove(folder bool) error {
	at := c.readPlace()
	if err := c.decoded(); err != nil {
		return err
	}
	if err := c.user.Remove(c.ctx, at, folder); err != nil {
		return err
	}
	c.writeChanged(at.Dir)
	return nil
}

func (c *call) rename() error {
	from, to := c.readPlace(), c.readPlace()
	if err := c.decoded(); err != nil {
		return err
	}
	if err := c.user.Rename(c.ctx, from, to); err != nil {
		return err
	}
	c.writeChanged(from.Dir)
	c.writeChanged(to.Dir)
	return nil
}

func (c *call) link() error {
	id, to := c.readHandle(), c.readPlace()
	if err := c.decoded(); err != nil {
		return err
	}
	if err := c.user.Link(c.ctx, id, to); err != nil {
		return err
	}
	c.writeCurrent(id)
	c.writeChanged(to.Dir)
	return nil
}
