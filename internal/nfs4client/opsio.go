package nfs4client

import (
	"bytes"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

// Data is the result of READ.
type Data struct {
	EOF   bool
	Bytes []byte
}

// Read reads through the server.
func (c *Compound) Read(sid nfs4.StateID, offset uint64, count uint32) *Data {
	return c.read(sid, offset, count, bytes.Clone)
}

// read passes the bytes to keep, which must copy them.
func (c *Compound) read(sid nfs4.StateID, offset uint64, count uint32, keep func([]byte) []byte) *Data {
	return typed(c, nfs4.OpRead, func(w *xdr.Writer) {
		sid.Write(w)
		w.Uint64(offset)
		w.Uint32(count)
	}, func(r *xdr.Reader) Data { return Data{r.Bool(), keep(r.Opaque(int(min(count, rpc.MaxRecord))))} })
}

// Written is the result of WRITE or COPY.
type Written struct {
	Count    uint64
	Stable   uint32
	Verifier uint64
}

// Write writes through the server, as durably as stable says, such as nfs4.FileSync.
func (c *Compound) Write(sid nfs4.StateID, offset uint64, stable uint32, p []byte) *Written {
	written := typed(c, nfs4.OpWrite, func(w *xdr.Writer) {
		sid.Write(w)
		w.Uint64(offset)
		w.Uint32(stable)
		w.Uint32(uint32(len(p)))
	}, func(r *xdr.Reader) Written { return Written{uint64(r.Enum(uint32(len(p)))), r.Uint32(), r.Uint64()} })
	c.ops[len(c.ops)-1].bulk = p
	return written
}

// Commit makes all writes to the file durable, and yields the verifier.
func (c *Compound) Commit() *uint64 {
	return typed(c, nfs4.OpCommit, func(w *xdr.Writer) { words(w, 0, 0, 0) }, (*xdr.Reader).Uint64)
}

// Found is the result of SEEK.
type Found struct {
	EOF    bool
	Offset uint64
}

// SeekNext finds the next hole, or the next data.
func (c *Compound) SeekNext(sid nfs4.StateID, offset uint64, hole bool) *Found {
	return typed(c, nfs4.OpSeek, func(w *xdr.Writer) {
		sid.Write(w)
		w.Uint64(offset)
		w.Bool(hole)
	}, func(r *xdr.Reader) Found { return Found{r.Bool(), r.Uint64()} })
}

// Allocate reserves a range.
func (c *Compound) Allocate(sid nfs4.StateID, offset, length uint64) *Compound {
	return c.Raw(nfs4.OpAllocate, rangeArgs(sid, offset, length), nil)
}

// Deallocate turns a range into zeros.
func (c *Compound) Deallocate(sid nfs4.StateID, offset, length uint64) *Compound {
	return c.Raw(nfs4.OpDeallocate, rangeArgs(sid, offset, length), nil)
}

func rangeArgs(sid nfs4.StateID, offset, length uint64) func(*xdr.Writer) {
	return func(w *xdr.Writer) {
		sid.Write(w)
		w.Uint64(offset)
		w.Uint64(length)
	}
}

// Copy copies a range of the saved file into the current one, synchronously.
func (c *Compound) Copy(source, target nfs4.StateID, from, to, count uint64) *Written {
	return typed(c, nfs4.OpCopy, func(w *xdr.Writer) {
		source.Write(w)
		rangeArgs(target, from, to)(w)
		w.Uint64(count)
		words(w, 1, 1, 0) // consecutive, synchronous, and within this server
	}, func(r *xdr.Reader) Written {
		r.Count(0) // no callback
		written := Written{r.Uint64(), r.Uint32(), r.Uint64()}
		r.Fixed(8)
		return written
	})
}
