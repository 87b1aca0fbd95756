package nfs

import (
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/xdr"
)

// maxCopy bounds one COPY, which is synchronous. The client goes on from where it ends.
const maxCopy = 64 << 20

// copy copies a range of the saved file into the current one (RFC 7862, section 15.2).
func (c *compound) copy() error {
	fromID, toID := c.saved.resolve(nfs4.ReadStateID(c.r)), c.readStateID()
	from, to, count := c.r.Uint64(), c.r.Uint64(), c.r.Uint64()
	c.r.Bool() // consecutive and synchronous, which every copy here is
	c.r.Bool()
	otherServers := c.r.Uint32()
	srcID, dstID, err := c.both()
	if err != nil {
		return err
	}
	// A client with a volume of its own does better by itself: its bytes need not leave its host.
	if otherServers > 0 || c.data.HasDirect(c.client.Host()) {
		return nfs4.ErrNotSupp
	}
	src, err := c.data.Refresh(srcID)
	if err == nil {
		err = requireRegular(src)
	}
	if err == nil {
		err = c.checkIO(src, fromID, nfs4.ShareRead)
	}
	if err != nil {
		return err
	}
	size := uint64(src.Size)
	if srcID == dstID || from > size {
		return nfs4.ErrInval
	}
	if count == 0 || count > size-from { // Linux asks for more than there is, and expects a short copy
		count = size - from
	}
	count = min(count, maxCopy)
	return c.writeRange(toID, to, count, func(namespace.ID) error {
		return c.copyRange(srcID, dstID, int64(from), int64(to), int64(count))
	})
}

func (c *compound) copyRange(src, dst namespace.ID, from, to, count int64) error {
	buf := xdr.GetBuffer(maxIO)
	defer xdr.PutBuffer(buf)
	var done int64
	for done < count {
		n, _, err := c.data.Read(c.actor(), src, buf[:min(maxIO, count-done)], from+done)
		if err == nil && n > 0 {
			_, err = c.data.Write(c.actor(), dst, buf[:n], to+done, true)
		}
		if err != nil && done == 0 {
			return err
		}
		if err != nil || n == 0 {
			break
		}
		done += int64(n)
	}
	verifier, err := c.data.Commit(dst) // Linux follows with a COMMIT, and compares the two
	c.w.Uint32(0)                       // no callback will follow
	c.w.Uint64(uint64(done))
	c.w.Uint32(nfs4.FileSync)
	c.w.Uint64(uint64(verifier))
	c.w.Bool(true)
	c.w.Bool(true)
	return err
}
