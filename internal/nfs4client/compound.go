// Package nfs4client is an NFSv4.1 and NFSv4.2 client that follows Flex Files layouts.
//
// The low layer sends what it is told to: build a Compound, and run it on a Conn or in a Session.
// The server's tests use it too, so it has operations, such as locks, that Client never sends.
// The high layer, Client, works on paths and open files. It waits out DELAY and GRACE, renews its
// lease, answers recalls and recovers from a restart of the server. It caches no data, and keeps a
// write only until that is durable.
//
// A failed operation is an *OpError, which wraps its nfs4.Status.
package nfs4client

import (
	"fmt"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

// Handle is a filehandle.
type Handle string

// OpError is the operation at which a compound stopped.
type OpError struct {
	Op     nfs4.Op // zero if the server ran none
	Status nfs4.Status
	// Detail is what followed the status, undecoded.
	Detail []byte
}

func (e *OpError) Error() string { return fmt.Sprintf("operation %d: %v", e.Op, e.Status) }
func (e *OpError) Unwrap() error { return e.Status }

// Compound is a list of operations. Each method appends one, and returns either the Compound or the
// place where the operation's result will be once it has succeeded.
type Compound struct {
	// Cred, unless nil, replaces the connection's credential.
	Cred *rpc.Cred
	// CacheThis asks the server to keep the reply for a replay.
	CacheThis bool
	// Sequenced is the slot that a Session last sent it on, and the flags that came back.
	Sequenced Sequenced

	ops []operation
	// inDoubt is set once it has been sent on a connection that then failed.
	inDoubt bool
}

type operation struct {
	op     nfs4.Op
	args   func(*xdr.Writer)
	result func(*xdr.Reader)
	bulk   []byte // follows args; that of a compound's last operation is sent uncopied
}

// At starts a compound at a file.
func At(h Handle) *Compound {
	const usual = 8
	return (&Compound{ops: make([]operation, 0, usual)}).PutFH(h)
}

// As sets the credential.
func (c *Compound) As(cred rpc.Cred) *Compound {
	c.Cred = &cred
	return c
}

// Raw appends any operation. Either function may be nil. Result runs only on success, must consume
// all of the operation's results, and must not keep slices of the Reader.
func (c *Compound) Raw(op nfs4.Op, args func(*xdr.Writer), result func(*xdr.Reader)) *Compound {
	c.ops = append(c.ops, operation{op: op, args: args, result: result})
	return c
}

func typed[T any](c *Compound, op nfs4.Op, args func(*xdr.Writer), read func(*xdr.Reader) T) *T {
	out := new(T)
	c.Raw(op, args, func(r *xdr.Reader) { *out = read(r) })
	return out
}

func writeOps(w *xdr.Writer, minor uint32, ops []operation) {
	w.String("")
	w.Uint32(minor)
	w.Uint32(uint32(len(ops)))
	for i, o := range ops {
		if w.Uint32(uint32(o.op)); o.args != nil {
			o.args(w)
		}
		if i < len(ops)-1 && len(o.bulk) > 0 {
			w.Fixed(o.bulk)
		}
	}
}

// readResults decodes a reply, and returns the failure in it. A malformed one fails the Reader.
func readResults(r *xdr.Reader, ops []operation) error {
	overall := nfs4.Status(r.Uint32())
	r.Opaque(nfs4.MaxOpaque)
	n := r.Count(len(ops))
	for _, o := range ops[:n] {
		op, status := nfs4.Op(r.Uint32()), nfs4.Status(r.Uint32())
		switch {
		case op != o.op && op != nfs4.OpIllegal, status != nfs4.OK && status != overall:
			r.Fail(xdr.ErrValue)
			return nil
		case status != nfs4.OK:
			return &OpError{op, status, append([]byte(nil), r.Fixed(r.Len())...)}
		case o.result != nil:
			o.result(r)
		}
	}
	if overall != nfs4.OK {
		return &OpError{Status: overall}
	}
	if n < len(ops) || r.Len() > 0 {
		r.Fail(xdr.ErrValue)
	}
	return nil
}

func words(w *xdr.Writer, values ...uint32) {
	for _, v := range values {
		w.Uint32(v)
	}
}

func stringArg(s string) func(*xdr.Writer) { return func(w *xdr.Writer) { w.String(s) } }
func readHandle(r *xdr.Reader) Handle      { return Handle(r.String(nfs4.MaxHandle)) }
func readString(r *xdr.Reader) string      { return r.String(rpc.MaxRecord) }

func readList[T any](r *xdr.Reader, read func(*xdr.Reader) T) (list []T) {
	for range r.Count(rpc.MaxRecord) {
		list = append(list, read(r))
	}
	return list
}

// then has fn called when the operation that was appended last has succeeded.
func (c *Compound) then(fn func()) {
	last := &c.ops[len(c.ops)-1]
	result := last.result
	last.result = func(r *xdr.Reader) {
		if result(r); r.Err() == nil {
			fn()
		}
	}
}
