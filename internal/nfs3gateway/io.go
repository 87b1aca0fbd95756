package nfs3gateway

import (
	"math"

	"github.com/terracefs/terrace/internal/xdr"
)

const maxIO = 1 << 20

func (c *call) readOffset() int64 { return int64(min(c.r.Uint64(), math.MaxInt64)) }

// read reads straight into the reply.
func (c *call) read() error {
	id, offset, count := c.readHandle(), c.readOffset(), int(min(c.r.Uint32(), maxIO))
	if err := c.decoded(); err != nil {
		return err
	}
	writePostOp(c.w, nil)
	countAt, eofAt, lengthAt := c.w.Placeholder(), c.w.Placeholder(), c.w.Placeholder()
	n, eof, err := c.user.Read(c.ctx, id, c.w.Reserve(count), offset)
	c.w.Truncate(lengthAt + 4 + n)
	c.w.Pad()
	c.w.Patch(countAt, uint32(n))
	if c.w.Patch(lengthAt, uint32(n)); eof {
		c.w.Patch(eofAt, 1)
	}
	return err
}

const unstable, fileSync = 0, 2

func (c *call) write() error {
	id, offset, count, stable, p := c.readHandle(), c.readOffset(), c.r.Uint32(), c.r.Enum(fileSync), c.r.Opaque(maxIO)
	if uint32(len(p)) != count {
		c.r.Fail(xdr.ErrValue)
	}
	if err := c.decoded(); err != nil {
		return err
	}
	if stable != unstable {
		stable = fileSync
	}
	verifier, err := c.user.Write(c.ctx, id, p, offset, stable == fileSync)
	if err != nil {
		return err
	}
	c.writeChanged(id)
	c.w.Uint32(count)
	c.w.Uint32(stable)
	c.w.Uint64(verifier)
	return nil
}

// commit makes the whole file durable, whatever the range.
func (c *call) commit() error {
	id, _, _ := c.readHandle(), c.r.Uint64(), c.r.Uint32()
	if err := c.decoded(); err != nil {
		return err
	}
	verifier, err := c.user.Commit(c.ctx, id)
	if err != nil {
		return err
	}
	c.writeChanged(id)
	c.w.Uint64(verifier)
	return nil
}
