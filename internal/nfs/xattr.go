package nfs

import (
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

// viewXattrs runs fn on the current file, if the caller may read it.
func (c *compound) viewXattrs(fn func(*namespace.View, namespace.ID) error) error {
	ino, err := c.inode()
	if err != nil {
		return err
	}
	if !c.cred().May(ino, namespace.Read) {
		return nfs4.ErrAccess
	}
	return c.ns.View(ino.ID.Share(), func(v *namespace.View) error { return fn(v, ino.ID) })
}

// getXattr reads an extended attribute (RFC 8276, section 8.4.1).
func (c *compound) getXattr() error {
	name := c.readName()
	return c.viewXattrs(func(v *namespace.View, id namespace.ID) error {
		value, err := v.Xattr(id, name)
		c.w.Opaque(value)
		return err
	})
}

// listXattrs lists extended attributes, with a position as the cookie (section 8.4.3).
func (c *compound) listXattrs() error {
	const fixedPart = 16
	cookie, maxCount := c.r.Uint64(), int64(c.r.Uint32())
	return c.viewXattrs(func(v *namespace.View, id namespace.ID) error {
		all := v.Xattrs(id)
		if cookie > uint64(len(all)) {
			return nfs4.ErrBadCookie
		}
		rest, n, size := all[cookie:], 0, int64(fixedPart)
		for ; n < len(rest) && size+int64(4+xdr.Padded(len(rest[n]))) <= maxCount; n++ {
			size += int64(4 + xdr.Padded(len(rest[n])))
		}
		if size > maxCount || n == 0 && len(rest) > 0 {
			return nfs4.ErrTooSmall
		}
		c.w.Uint64(cookie + uint64(n))
		c.w.Uint32(uint32(n))
		for _, name := range rest[:n] {
			c.w.String(name)
		}
		c.w.Bool(n == len(rest))
		return nil
	})
}

// changeXattrs runs fn on the current file, and reports the change.
func (c *compound) changeXattrs(fn func(*namespace.Tx, *namespace.Inode) error) error {
	change, err := c.alter(fn)
	c.writeChange(change)
	return err
}

func (c *compound) alter(fn func(*namespace.Tx, *namespace.Inode) error) (change namespace.FolderChange, err error) {
	id, err := c.mutable()
	if err != nil {
		return change, err
	}
	done, err := c.beginChangeOf(id)
	if err != nil {
		return change, err
	}
	defer done()
	ino, err := c.ns.Change(id, func(tx *namespace.Tx, ino *namespace.Inode) error {
		change.Before = ino.Change()
		return fn(tx, ino)
	})
	if err == nil {
		change.After = ino.Change()
	}
	return change, err
}

// setXattr sets an extended attribute (section 8.4.2).
func (c *compound) setXattr() error {
	mode, name, value := namespace.XattrMode(c.r.Enum(uint32(namespace.XattrReplace))), c.readName(), c.r.Opaque(rpc.MaxRecord)
	return c.changeXattrs(func(tx *namespace.Tx, ino *namespace.Inode) error {
		return tx.SetXattr(c.cred(), ino, name, value, mode)
	})
}

// removeXattr removes an extended attribute (section 8.4.4).
func (c *compound) removeXattr() error {
	name := c.readName()
	return c.changeXattrs(func(tx *namespace.Tx, ino *namespace.Inode) error { return tx.RemoveXattr(c.cred(), ino, name) })
}
