package nfs3gateway

import (
	"cmp"
	"math"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/xdr"
)

const (
	maxHandle = 64
	// maxText bounds a name or a path, well above what the namespace takes, so that it can say "too long".
	maxText = 8 << 10
)

func (c *call) readHandle() namespace.ID {
	id, err := c.door.Resolve(c.r.Opaque(maxHandle))
	c.badHandle = cmp.Or(c.badHandle, err)
	return id
}

func (c *call) readPlace() namespace.Place {
	return namespace.Place{Dir: c.readHandle(), Name: c.r.String(maxText)}
}

// stat describes a file, once all the arguments have been read.
func (c *call) stat(id namespace.ID) (*namespace.Inode, error) {
	if err := c.decoded(); err != nil {
		return nil, err
	}
	return c.user.Stat(c.ctx, id)
}

func wireTime(t time.Time) uint64 {
	return uint64(min(max(t.Unix(), 0), math.MaxUint32))<<32 | uint64(t.Nanosecond())
}

// writeAttrs encodes a fattr3.
func writeAttrs(w *xdr.Writer, ino *namespace.Inode) {
	for _, word := range [...]uint32{uint32(ino.Type), ino.Mode, ino.Links, ino.UID, ino.GID} {
		w.Uint32(word)
	}
	size := uint64(ino.Size)
	for _, hyper := range [...]uint64{
		size, (size + 4095) &^ 4095, ino.Device, uint64(ino.ID.Share()), ino.ID.Serial(),
		wireTime(ino.Atime), wireTime(ino.Mtime), wireTime(ino.Ctime),
	} {
		w.Uint64(hyper)
	}
}

// writePostOp encodes a post_op_attr. With nil, the client asks for the attributes if it needs them.
func writePostOp(w *xdr.Writer, ino *namespace.Inode) {
	if w.Bool(ino != nil); ino != nil {
		writeAttrs(w, ino)
	}
}

func (c *call) writeCurrent(id namespace.ID) {
	ino, err := c.user.Stat(c.ctx, id)
	if err != nil {
		ino = nil
	}
	writePostOp(c.w, ino)
}

// writeChanged encodes a wcc_data. It has no attributes from before, which would tell the client that
// nobody else has changed the file meanwhile.
func (c *call) writeChanged(id namespace.ID) {
	c.w.Bool(false)
	c.writeCurrent(id)
}

// newAttrs is a sattr3.
type newAttrs struct {
	namespace.Changes
	size *int64
}

func (c *call) readNewAttrs() (a newAttrs) {
	for _, field := range [...]**uint32{&a.Mode, &a.UID, &a.GID} {
		if !c.r.Bool() {
			continue
		}
		if value := c.r.Uint32(); value != math.MaxUint32 { // which chown(2) takes for "as it is"
			*field = &value
		}
	}
	if c.r.Bool() {
		a.size = new(int64(min(c.r.Uint64(), math.MaxInt64)))
	}
	a.Atime, a.Mtime = c.readNewTime(), c.readNewTime()
	return a
}

func (c *call) readNewTime() *namespace.NewTime {
	const serverTime, clientTime = 1, 2
	switch c.r.Enum(clientTime) {
	case serverTime:
		return &namespace.NewTime{Now: true}
	case clientTime:
		return &namespace.NewTime{At: time.Unix(int64(c.r.Uint32()), int64(c.r.Enum(999_999_999)))}
	}
	return nil
}

func (c *call) getAttr() error {
	ino, err := c.stat(c.readHandle())
	if err == nil {
		writeAttrs(c.w, ino)
	}
	return err
}

func (c *call) setAttr() error {
	id, attrs := c.readHandle(), c.readNewAttrs()
	if guarded := c.r.Bool(); guarded {
		ctime := c.r.Uint64()
		ino, err := c.stat(id)
		if err != nil {
			return err
		}
		if wireTime(ino.Ctime) != ctime {
			return errNotSync
		}
	}
	if err := c.decoded(); err != nil {
		return err
	}
	if err := c.user.SetAttr(c.ctx, id, attrs.Changes, attrs.size); err != nil {
		return err
	}
	c.writeChanged(id)
	return nil
}

func (c *call) access() error {
	const read, lookup, modify, extend, del, execute = 0x01, 0x02, 0x04, 0x08, 0x10, 0x20
	id, asked := c.readHandle(), c.r.Uint32()
	ino, err := c.stat(id)
	if err != nil {
		return err
	}
	rights, err := c.user.Rights(ino)
	var granted uint32
	grant := func(need namespace.Access, bits uint32) {
		if rights&need == need {
			granted |= bits
		}
	}
	if grant(namespace.Read, read); ino.Type == namespace.Dir {
		grant(namespace.Execute, lookup)
		grant(namespace.Write|namespace.Execute, modify|extend|del)
	} else {
		grant(namespace.Execute, execute)
		grant(namespace.Write, modify|extend)
	}
	writePostOp(c.w, ino)
	c.w.Uint32(asked & granted)
	return err
}

func (c *call) fsStat() error {
	id := c.readHandle()
	if err := c.decoded(); err != nil {
		return err
	}
	u, err := c.user.Usage(c.ctx, id)
	if err != nil {
		return err
	}
	writePostOp(c.w, nil)
	// Nothing is kept back for root, so all that is free is available.
	for _, n := range [...]int64{u.Bytes, u.FreeBytes, u.FreeBytes, u.Files, u.FreeFiles, u.FreeFiles} {
		c.w.Uint64(uint64(n))
	}
	c.w.Uint32(0) // seconds for which these will not change
	return nil
}

func (c *call) fsInfo() error {
	const page, listing = 4 << 10, 64 << 10
	const links, symlinks, homogeneous, canSetTime = 0x01, 0x02, 0x08, 0x10
	ino, err := c.stat(c.readHandle())
	writePostOp(c.w, ino)
	for _, size := range [...]uint32{maxIO, maxIO, page, maxIO, maxIO, page, listing} {
		c.w.Uint32(size)
	}
	c.w.Uint64(math.MaxInt64 - maxIO)
	c.w.Uint64(1) // times are kept to the nanosecond
	c.w.Uint32(links | symlinks | homogeneous | canSetTime)
	return err
}

func (c *call) pathConf() error {
	ino, err := c.stat(c.readHandle())
	writePostOp(c.w, ino)
	c.w.Uint32(namespace.MaxLinks)
	c.w.Uint32(namespace.MaxName)
	c.w.Bool(true)  // long names are refused, not cut
	c.w.Bool(true)  // only root gives files away
	c.w.Bool(false) // case matters
	c.w.Bool(true)  // and is kept
	return err
}
