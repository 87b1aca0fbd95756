package nfs

import (
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/data"
	"github.com/terracefs/terrace/internal/nfs4"
)

const (
	// maxWhole is the largest file that is packed as it is created.
	maxWhole = 128 << 10
	// minCrowd is how many such creates must be under way for a pack to be worth it.
	minCrowd = 8
	// wholeResults is ample for the results from OPEN to CLOSE.
	wholeResults = 512
)

// wholeAhead returns a new file's bytes if the operations after this OPEN write them stably from
// the start, and close it. A GETFH may come first.
func (c *compound) wholeAhead() []byte {
	r, left := *c.r, c.count-c.index-1
	op := nfs4.Op(r.Uint32())
	if op == nfs4.OpGetFH {
		op, left = nfs4.Op(r.Uint32()), left-1
	}
	if left < 2 || op != nfs4.OpWrite || nfs4.ReadStateID(&r) != nfs4.CurrentStateID || r.Uint64() != 0 ||
		r.Enum(nfs4.FileSync) == nfs4.Unstable {
		return nil
	}
	p := r.Opaque(maxWhole)
	op, _ = nfs4.Op(r.Uint32()), r.Uint32()
	if op != nfs4.OpClose || nfs4.ReadStateID(&r) != nfs4.CurrentStateID || r.Err() != nil {
		return nil
	}
	return p
}

// plain reports whether an OPEN asks nothing of a new file but a mode, and to write it.
func (a *openArgs) plain() bool {
	return a.access == nfs4.ShareWrite && a.deny == 0 && !a.exclusive() && a.attrs.Mode != nil &&
		a.attrs.Changes == namespace.Changes{Mode: a.attrs.Mode} && (a.attrs.size == nil || *a.attrs.size == 0)
}

// createWhole does the work of an OPEN and of the WRITE that follows it at once, if it can.
func (c *compound) createWhole(a *openArgs, dir namespace.ID) (o opening, done bool) {
	if !a.plain() || c.fits(wholeResults) != nil {
		return o, false
	}
	p := c.wholeAhead()
	if len(p) == 0 {
		return o, false
	}
	if !c.inCrowd {
		c.inCrowd = true
		c.crowd.Add(1)
	}
	if c.crowd.Load() < minCrowd {
		return o, false
	}
	o.ino, o.change = c.data.CreateWhole(c.actor(), data.Whole{
		Place: namespace.Place{Dir: dir, Name: a.name}, Share: c.access.share.Name, Mode: *a.attrs.Mode, Bytes: p,
	})
	o.created, o.written, o.set = true, true, a.attrs.set
	return o, o.ino != nil
}

// leaveCrowd ends a compound's part in the count of small creates.
func (c *compound) leaveCrowd() {
	if c.inCrowd {
		c.crowd.Add(-1)
	}
}
