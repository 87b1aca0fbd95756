package nfs3

import (
	"context"
	"fmt"
	"math"

	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

type procedure struct {
	number uint32
	name   string
}

// Section 3.3 of RFC 1813 describes each under its number.
var (
	procGetAttr = procedure{1, "GETATTR"}
	procSetAttr = procedure{2, "SETATTR"}
	procLookup  = procedure{3, "LOOKUP"}
	procRead    = procedure{6, "READ"}
	procWrite   = procedure{7, "WRITE"}
	procCreate  = procedure{8, "CREATE"}
	procMkdir   = procedure{9, "MKDIR"}
	procRemove  = procedure{12, "REMOVE"}
	procLink    = procedure{15, "LINK"}
	procReadDir = procedure{16, "READDIR"}
	procFSStat  = procedure{18, "FSSTAT"}
	procFSInfo  = procedure{19, "FSINFO"}
	procCommit  = procedure{21, "COMMIT"}
)

const (
	unstable, fileSync = 0, 2
	createGuarded      = 1
	readDirSize        = 64 << 10
)

// call runs a procedure. The arguments of each begin with a handle; args writes the rest.
func (s *Session) call(ctx context.Context, l *link, proc procedure, h Handle, args func(*xdr.Writer), result func(*xdr.Reader)) error {
	return s.callWithData(ctx, l, proc, h, args, nil, result)
}

func (s *Session) callWithData(ctx context.Context, l *link, proc procedure, h Handle, args func(*xdr.Writer), data []byte, result func(*xdr.Reader)) error {
	err := l.request(ctx, rpc.Call{
		Program: nfsProgram, Version: nfsVersion, Procedure: proc.number,
		Args: func(w *xdr.Writer) {
			w.String(string(h))
			if args != nil {
				args(w)
			}
		},
		Bulk:   data,
		Result: result,
	})
	if err != nil {
		return fmt.Errorf("%s: %w", proc.name, s.explain(err))
	}
	return nil
}

// GetAttr returns a file's attributes.
func (s *Session) GetAttr(ctx context.Context, h Handle) (attr Attr, err error) {
	err = s.call(ctx, s.small, procGetAttr, h, nil, func(r *xdr.Reader) { attr = readAttr(r) })
	return attr, err
}

// SetAttr changes a file, and returns its attributes afterwards.
func (s *Session) SetAttr(ctx context.Context, h Handle, change Change) (attr Attr, err error) {
	var known bool
	err = s.call(ctx, s.small, procSetAttr, h, func(w *xdr.Writer) {
		change.write(w)
		w.Bool(false) // no guard
	}, func(r *xdr.Reader) { attr, known = readWcc(r) })
	if err == nil && !known {
		return s.GetAttr(ctx, h)
	}
	return attr, err
}

// Lookup finds a name in a folder.
func (s *Session) Lookup(ctx context.Context, dir Handle, name string) (h Handle, err error) {
	err = s.call(ctx, s.small, procLookup, dir, func(w *xdr.Writer) { w.String(name) },
		func(r *xdr.Reader) { h = Handle(r.String(maxHandle)) })
	return h, err
}

// Create makes a file, or fails with ErrExist. A server may ignore part of the change.
func (s *Session) Create(ctx context.Context, dir Handle, name string, change Change) (Handle, Attr, error) {
	return s.makeNode(ctx, procCreate, dir, name, func(w *xdr.Writer) {
		w.Uint32(createGuarded)
		change.write(w)
	})
}

// Mkdir makes a folder, or fails with ErrExist.
func (s *Session) Mkdir(ctx context.Context, dir Handle, name string, mode uint32) (Handle, error) {
	h, _, err := s.makeNode(ctx, procMkdir, dir, name, Change{Mode: &mode}.write)
	return h, err
}

func (s *Session) makeNode(ctx context.Context, proc procedure, dir Handle, name string, how func(*xdr.Writer)) (h Handle, attr Attr, err error) {
	var known bool
	err = s.call(ctx, s.small, proc, dir, func(w *xdr.Writer) {
		w.String(name)
		how(w)
	}, func(r *xdr.Reader) {
		if r.Bool() {
			h = Handle(r.String(maxHandle))
		}
		attr, known = readPostOp(r)
	})
	if err == nil && h == "" {
		h, err = s.Lookup(ctx, dir, name)
	}
	if err == nil && !known {
		attr, err = s.GetAttr(ctx, h)
	}
	return h, attr, err
}

// Remove deletes a file's name.
func (s *Session) Remove(ctx context.Context, dir Handle, name string) error {
	return s.call(ctx, s.small, procRemove, dir, func(w *xdr.Writer) { w.String(name) }, nil)
}

// Link gives a file another name, or fails with ErrExist.
func (s *Session) Link(ctx context.Context, h, dir Handle, name string) error {
	return s.call(ctx, s.small, procLink, h, func(w *xdr.Writer) {
		w.String(string(dir))
		w.String(name)
	}, nil)
}

// Read fills p, with as many calls in turn as it takes. It returns less only at the end of the file.
func (s *Session) Read(ctx context.Context, h Handle, p []byte, offset int64) (int, error) {
	n, _, err := s.read(ctx, s.bulk, h, p, offset)
	return n, err
}

// ReadWithAttr is Read that also returns the attributes after the last call. Their Type is zero if the
// server left them out, or after a failure.
func (s *Session) ReadWithAttr(ctx context.Context, h Handle, p []byte, offset int64) (int, Attr, error) {
	return s.read(ctx, s.bulk, h, p, offset)
}

// ReadSmall is Read for a few bytes that must not wait behind other reads and writes.
func (s *Session) ReadSmall(ctx context.Context, h Handle, p []byte, offset int64) (int, error) {
	n, _, err := s.read(ctx, s.small, h, p, offset)
	return n, err
}

func (s *Session) read(ctx context.Context, l *link, h Handle, p []byte, offset int64) (done int, attr Attr, err error) {
	for eof := false; done < len(p) && !eof && err == nil; {
		count := min(len(p)-done, s.ReadSize)
		attr = Attr{}
		err = s.call(ctx, l, procRead, h, func(w *xdr.Writer) {
			w.Uint64(uint64(offset) + uint64(done))
			w.Uint32(uint32(count))
		}, func(r *xdr.Reader) {
			attr, _ = readPostOp(r)
			claimed := int(r.Uint32())
			eof = r.Bool()
			data := r.Opaque(count)
			if len(data) != claimed || claimed == 0 && !eof {
				r.Fail(xdr.ErrValue)
				return
			}
			done += copy(p[done:], data)
		})
	}
	return done, attr, err
}

// Written is the outcome of a WRITE.
type Written struct {
	// Count is at least one, and may be less than was sent.
	Count    int
	Durable  bool
	Verifier uint64
}

// Write sends one WRITE, of up to WriteSize bytes from the start of p, which must not be empty.
func (s *Session) Write(ctx context.Context, h Handle, p []byte, offset int64, sync bool) (got Written, err error) {
	p = p[:min(len(p), s.WriteSize)]
	stable := uint32(unstable)
	if sync {
		stable = fileSync
	}
	err = s.callWithData(ctx, s.bulk, procWrite, h, func(w *xdr.Writer) {
		w.Uint64(uint64(offset))
		w.Uint32(uint32(len(p)))
		w.Uint32(stable)
		w.Uint32(uint32(len(p)))
	}, p, func(r *xdr.Reader) {
		readWcc(r)
		got = Written{Count: int(r.Enum(uint32(len(p)))), Durable: r.Enum(fileSync) == fileSync, Verifier: r.Uint64()}
		if got.Count == 0 {
			r.Fail(xdr.ErrValue)
		}
	})
	return got, err
}

// Commit makes all of a file durable, and returns its attributes and the server's write verifier.
func (s *Session) Commit(ctx context.Context, h Handle) (attr Attr, verifier uint64, err error) {
	var known bool
	err = s.call(ctx, s.bulk, procCommit, h, func(w *xdr.Writer) {
		w.Uint64(0)
		w.Uint32(0) // to the end
	}, func(r *xdr.Reader) {
		attr, known = readWcc(r)
		verifier = r.Uint64()
	})
	if err == nil && !known {
		attr, err = s.GetAttr(ctx, h)
	}
	return attr, verifier, err
}

// ReadDir returns all the names in a folder, which may include "." and "..".
func (s *Session) ReadDir(ctx context.Context, dir Handle) (names []string, err error) {
	var cookie, verifier uint64
	for eof := false; !eof; {
		err = s.call(ctx, s.bulk, procReadDir, dir, func(w *xdr.Writer) {
			w.Uint64(cookie)
			w.Uint64(verifier)
			w.Uint32(readDirSize)
		}, func(r *xdr.Reader) {
			readPostOp(r)
			verifier = r.Uint64()
			asked := cookie
			for r.Bool() {
				r.Uint64() // fileid
				names = append(names, r.String(maxName))
				cookie = r.Uint64()
			}
			if eof = r.Bool(); !eof && cookie == asked {
				r.Fail(xdr.ErrValue) // it would never end
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return names, nil
}

// Space returns the export's size, and the bytes that an ordinary user may still write.
func (s *Session) Space(ctx context.Context) (total, available int64, err error) {
	err = s.call(ctx, s.small, procFSStat, s.Root, nil, func(r *xdr.Reader) {
		readPostOp(r)
		total = int64(min(r.Uint64(), math.MaxInt64))
		r.Uint64() // free, counting what is kept for root
		available = int64(min(r.Uint64(), math.MaxInt64))
	})
	return total, available, err
}
