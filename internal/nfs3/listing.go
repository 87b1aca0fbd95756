package nfs3

import (
	"context"
	"errors"
	"fmt"

	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

var (
	procAccess      = procedure{4, "ACCESS"}
	procReadLink    = procedure{5, "READLINK"}
	procReadDirPlus = procedure{17, "READDIRPLUS"}
)

const maxTarget = 16 << 10

// Cursor is a place in a folder. The zero value is its start.
type Cursor struct{ Cookie, Verifier uint64 }

// Entry is a name in a folder. A server may leave out the handle, and the attributes, whose Type is then zero.
type Entry struct {
	Name   string
	Handle Handle
	Attr
}

// ReadDirPlus returns about size bytes of entries, which may include "." and "..", and where the next begin.
func (s *Session) ReadDirPlus(ctx context.Context, dir Handle, from Cursor, size int) (entries []Entry, next Cursor, eof bool, err error) {
	err = s.call(ctx, s.bulk, procReadDirPlus, dir, func(w *xdr.Writer) {
		w.Uint64(from.Cookie)
		w.Uint64(from.Verifier)
		w.Uint32(uint32(size))
		w.Uint32(uint32(size))
	}, func(r *xdr.Reader) {
		readPostOp(r)
		next = Cursor{from.Cookie, r.Uint64()}
		for r.Bool() {
			r.Uint64() // fileid
			e := Entry{Name: r.String(maxName)}
			next.Cookie = r.Uint64()
			if e.Attr, _ = readPostOp(r); r.Bool() {
				e.Handle = Handle(r.String(maxHandle))
			}
			entries = append(entries, e)
		}
		if eof = r.Bool(); !eof && next.Cookie == from.Cookie {
			r.Fail(xdr.ErrValue) // it would never end
		}
	})
	return entries, next, eof, err
}

// ReadLink returns a symlink's target.
func (s *Session) ReadLink(ctx context.Context, h Handle) (target string, err error) {
	err = s.call(ctx, s.small, procReadLink, h, nil, func(r *xdr.Reader) {
		readPostOp(r)
		target = r.String(maxTarget)
	})
	return target, err
}

// Rights are the bits of ACCESS.
type Rights uint32

// The rights that Terrace asks about.
const (
	MayRead Rights = 1 << iota
	MayLookUp
	MayModify
	MayExtend
)

// Access returns which of some rights the context's user has, and the file's attributes.
func (s *Session) Access(ctx context.Context, h Handle, want Rights) (have Rights, attr Attr, err error) {
	var known bool
	err = s.call(ctx, s.small, procAccess, h, func(w *xdr.Writer) { w.Uint32(uint32(want)) }, func(r *xdr.Reader) {
		attr, known = readPostOp(r)
		have = Rights(r.Uint32()) & want
	})
	if err == nil && !known {
		attr, err = s.GetAttr(ctx, h)
	}
	return have, attr, err
}

// ErrNoACLs means that a server does not tell of ACLs.
var ErrNoACLs = errors.New("the server does not serve ACLs")

// HasACL reports whether a file has a POSIX ACL that says more than its mode, or a default one. It asks by
// NFSACL, the side protocol of Linux and Solaris, which has no RFC.
func (s *Session) HasACL(ctx context.Context, h Handle) (has bool, err error) {
	var count uint32
	const (
		program, procGetACL       = 100227, 1
		entriesAndBothCounts      = 1 | 2 | 8
		owningGroup, mask         = 0x04, 0x10
		plainEntries, mostEntries = 4, 1024
		errNotSupported           = Status(10004)
	)
	err = s.small.request(ctx, rpc.Call{
		Program: program, Version: nfsVersion, Procedure: procGetACL,
		Args: func(w *xdr.Writer) {
			w.String(string(h))
			w.Uint32(entriesAndBothCounts)
		},
		Result: func(r *xdr.Reader) {
			readPostOp(r)
			r.Uint32() // what is answered
			rights := make(map[uint32]uint32, plainEntries)
			count = r.Uint32()
			for range r.Count(mostEntries) {
				kind, _ := r.Uint32(), r.Uint32()
				rights[kind] = r.Uint32()
			}
			masked, hasMask := rights[mask]
			has = r.Uint32() > 0 || count > plainEntries || hasMask && masked != rights[owningGroup]
		},
	})
	// A server that knows gives even a plain mode as entries. Ganesha gives none, whatever the file has.
	refusal, _ := errors.AsType[*rpc.RefusedError](err)
	if err == nil && count == 0 && !has || errors.Is(err, errNotSupported) || refusal != nil && refusal.Status != rpc.SystemError {
		return false, ErrNoACLs
	}
	if err != nil {
		return false, fmt.Errorf("GETACL: %w", err)
	}
	return has, nil
}
