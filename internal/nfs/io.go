package nfs

import (
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/data"
	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
)

// checkIO says whether the caller may read or write a file under a stateid.
func (c *compound) checkIO(ino *namespace.Inode, sid nfs4.StateID, want nfs4.Share) error {
	if state.Special(sid) { // before anything is recalled for them
		if err := c.mayUse(ino, want); err != nil {
			return err
		}
	}
	opened, err := c.state.CheckIO(c.client, ino.ID, sid, want)
	if err != nil || opened {
		return err
	}
	return c.mayUse(ino, want)
}

// readable returns the current file, if the caller may read it.
func (c *compound) readable(sid nfs4.StateID) (namespace.ID, error) {
	ino, err := c.regular()
	if err != nil {
		return 0, err
	}
	return ino.ID, c.checkIO(ino, sid, nfs4.ShareRead)
}

// writeRange runs a change to a range of the current file, if the caller may make it.
func (c *compound) writeRange(sid nfs4.StateID, offset, length uint64, change func(id namespace.ID) error) error {
	ino, err := c.regular()
	if err == nil {
		_, err = c.mutable()
	}
	if err == nil {
		err = c.checkIO(ino, sid, nfs4.ShareWrite)
	}
	switch {
	case err != nil:
		return err
	case offset > maxFileSize || length > maxFileSize-offset:
		return nfs4.ErrFBig
	case state.Special(sid): // no open keeps delegations off, and no CLOSE will follow
		done, err := c.beginChange(ino)
		if err != nil {
			return err
		}
		defer done()
		defer c.data.Idle(ino.ID)
	}
	return change(ino.ID)
}

// read reads through the mds, straight into the reply (RFC 8881, section 18.22).
func (c *compound) read() error {
	sid, offset, count := c.readStateID(), c.r.Uint64(), int(min(c.r.Uint32(), maxIO))
	id, err := c.readable(sid)
	if err != nil {
		return err
	}
	c.used(id)
	eofAt, lengthAt := c.w.Placeholder(), c.w.Placeholder()
	n, eof, err := c.data.Read(c.actor(), id, c.w.Reserve(count), int64(min(offset, maxFileSize)))
	c.w.Truncate(lengthAt + 4 + n)
	c.w.Pad()
	if c.w.Patch(lengthAt, uint32(n)); eof {
		c.w.Patch(eofAt, 1)
	}
	return err
}

// write writes through the mds (section 18.32).
func (c *compound) write() error {
	sid, offset, stable, p := c.readStateID(), c.r.Uint64(), c.r.Enum(nfs4.FileSync), c.r.Opaque(rpc.MaxRecord)
	if p = p[:min(len(p), maxIO)]; stable != nfs4.Unstable || len(p) == 0 {
		stable = nfs4.FileSync
	}
	if c.written {
		c.written = false
		c.writeWritten(len(p), stable, c.data.SealedVerifier())
		return nil
	}
	return c.writeRange(sid, offset, uint64(len(p)), func(id namespace.ID) error {
		verifier, err := c.data.Write(c.actor(), id, p, int64(offset), stable == nfs4.FileSync)
		c.writeWritten(len(p), stable, verifier)
		return err
	})
}

func (c *compound) writeWritten(n int, stable uint32, verifier data.Verifier) {
	c.w.Uint32(uint32(n))
	c.w.Uint32(stable)
	c.w.Uint64(uint64(verifier))
}

// commit makes earlier writes durable (section 18.3).
func (c *compound) commit() error {
	offset, count := c.r.Uint64(), c.r.Uint32()
	ino, err := c.regular()
	if err != nil {
		return err
	}
	if offset+uint64(count) < offset {
		return nfs4.ErrInval
	}
	verifier, err := c.data.Commit(ino.ID)
	c.w.Uint64(uint64(verifier))
	return err
}

// seek finds the next data or hole (RFC 7862, section 15.11).
func (c *compound) seek() error {
	sid, offset, what := c.readStateID(), c.r.Uint64(), c.r.Uint32()
	id, err := c.readable(sid)
	if err != nil {
		return err
	}
	if what > 1 {
		return nfs4.ErrUnionNotSupp
	}
	hole := what == 1
	found, size, err := c.data.Seek(c.actor(), id, int64(min(offset, maxFileSize)), hole)
	if err == nil && (offset >= uint64(size) || !hole && found >= size) {
		return nfs4.ErrNXIO
	}
	c.w.Bool(found >= size)
	c.w.Uint64(uint64(found))
	return err
}

// allocate reserves a range (RFC 7862, section 15.1).
func (c *compound) allocate() error {
	sid, offset, length := c.readStateID(), c.r.Uint64(), c.r.Uint64()
	return c.writeRange(sid, offset, length, func(id namespace.ID) error {
		if length == 0 {
			return nfs4.ErrInval
		}
		return c.data.Allocate(c.actor(), id, int64(offset), int64(length))
	})
}

// deallocate turns a range into zeros (RFC 7862, section 15.4).
func (c *compound) deallocate() error {
	sid, offset, length := c.readStateID(), c.r.Uint64(), c.r.Uint64()
	length = min(length, maxFileSize-min(offset, maxFileSize))
	return c.writeRange(sid, offset, length, func(id namespace.ID) error {
		if length == 0 {
			return nfs4.ErrInval
		}
		return c.data.Deallocate(c.actor(), id, int64(offset), int64(length))
	})
}
