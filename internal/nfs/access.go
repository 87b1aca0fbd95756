package nfs

import (
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/rpc"
)

// accessOp says what the caller may do with a file (RFC 8881, section 18.1; RFC 8276, section 8.5).
func (c *compound) accessOp() error {
	const (
		read, lookup, modify, extend, del, execute = 0x01, 0x02, 0x04, 0x08, 0x10, 0x20
		xattrRead, xattrWrite, xattrList           = 0x40, 0x80, 0x100
	)
	asked := c.r.Uint32()
	ino, err := c.inode()
	if err != nil {
		return err
	}
	known, granted := uint32(read|modify|extend|execute), uint32(0)
	if ino.Type == namespace.Dir {
		known = read | lookup | modify | extend | del
	}
	if c.minor >= 2 {
		known |= xattrRead | xattrWrite | xattrList
	}
	if c.cred().May(ino, namespace.Read) {
		granted |= read | xattrRead | xattrList
	}
	if c.cred().May(ino, namespace.Execute) {
		granted |= lookup | execute
	}
	if _, readOnly := c.mutable(); readOnly == nil && c.cred().May(ino, namespace.Write) {
		if granted |= xattrWrite; ino.Type != namespace.Dir || granted&lookup != 0 {
			granted |= modify | extend | del
		}
	}
	c.w.Uint32(asked & known)
	c.w.Uint32(asked & known & granted)
	return nil
}

// secInfo lists the flavors with which a name can be used (section 18.29).
func (c *compound) secInfo() error {
	if err := c.lookup(); err != nil {
		return err
	}
	return c.writeFlavors()
}

// secInfoNoName does so for the current file or its parent (section 18.45).
func (c *compound) secInfoNoName() error {
	ofParent := c.r.Bool()
	_, err := c.inode()
	if err == nil && ofParent {
		err = c.lookupParent()
	}
	if err != nil {
		return err
	}
	return c.writeFlavors()
}

func (c *compound) writeFlavors() error {
	c.current = cursor{} // both operations consume it
	c.w.Uint32(1)
	c.w.Uint32(uint32(rpc.AuthSys))
	return nil
}
