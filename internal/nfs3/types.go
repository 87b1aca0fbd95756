// Package nfs3 is a pipelined NFSv3 client (RFC 1813).
//
// A Session is one mount of an export, as root. It sends each call once and does not reconnect:
// its errors say whether a call may have run, and the caller decides what is safe to repeat.
package nfs3

import (
	"errors"
	"fmt"
	"time"

	"github.com/terracefs/terrace/internal/xdr"
)

// The ways in which a call can fail without a Status.
var (
	// ErrNotRun means that the call had no effect: it was not sent, or the server put it off.
	ErrNotRun = errors.New("not carried out")
	// ErrNoReply means that the call may have run, or may yet.
	ErrNoReply = errors.New("no reply")
)

const (
	maxHandle = 64
	maxName   = 1024
	// MaxIO bounds a READ or a WRITE, whatever the server offers.
	MaxIO = 1 << 20
)

// Handle is a file handle.
type Handle string

// Status is an nfsstat3, or a mountstat3, other than success.
type Status uint32

// The statuses that callers act on.
const (
	ErrPerm     Status = 1
	ErrNoEnt    Status = 2
	ErrIO       Status = 5
	ErrAccess   Status = 13
	ErrExist    Status = 17
	ErrNotDir   Status = 20
	ErrTooBig   Status = 27
	ErrNoSpace  Status = 28
	ErrReadOnly Status = 30
	ErrQuota    Status = 69
	ErrStale    Status = 70
	// ErrBadHandle is how some servers say ErrStale.
	ErrBadHandle Status = 10001
	errJukebox   Status = 10008
)

var statusNames = map[Status]string{
	ErrPerm: "not permitted", ErrNoEnt: "no such file or folder", ErrIO: "I/O error",
	ErrAccess: "access denied", ErrExist: "file exists", ErrNotDir: "not a folder", 21: "is a folder",
	22: "invalid argument", ErrTooBig: "file too large", ErrNoSpace: "no space left",
	ErrReadOnly: "read-only export", ErrQuota: "quota exceeded", ErrStale: "stale file handle",
	ErrBadHandle: "bad file handle", 10003: "stale folder cookie", 10004: "not supported",
	10006: "server fault", errJukebox: "server is busy",
}

func (s Status) Error() string {
	if name, ok := statusNames[s]; ok {
		return name
	}
	return fmt.Sprintf("NFS status %d", uint32(s))
}

// Attr is the part of fattr3 that Terrace uses.
type Attr struct {
	Type                uint32
	Mode                uint32 // the permission bits
	Links               uint32
	UID, GID            uint32
	Size                int64
	Device              uint64 // major<<32 | minor
	FSID, FileID        uint64
	Atime, Mtime, Ctime time.Time
}

func readAttr(r *xdr.Reader) Attr {
	a := Attr{Type: r.Uint32(), Mode: r.Uint32() & 0o7777, Links: r.Uint32(), UID: r.Uint32(), GID: r.Uint32()}
	if a.Size = int64(r.Uint64()); a.Size < 0 {
		r.Fail(xdr.ErrValue)
	}
	r.Uint64() // used
	a.Device, a.FSID, a.FileID = r.Uint64(), r.Uint64(), r.Uint64()
	a.Atime, a.Mtime, a.Ctime = readTime(r), readTime(r), readTime(r)
	return a
}

func readTime(r *xdr.Reader) time.Time { return time.Unix(int64(r.Uint32()), int64(r.Uint32())) }

// readPostOp decodes post_op_attr, which a server may leave out.
func readPostOp(r *xdr.Reader) (Attr, bool) {
	if !r.Bool() {
		return Attr{}, false
	}
	return readAttr(r), true
}

// readWcc decodes wcc_data and returns the attributes after the change.
func readWcc(r *xdr.Reader) (Attr, bool) {
	if r.Bool() {
		r.Fixed(3 * 8) // size, mtime and ctime before
	}
	return readPostOp(r)
}

// Change is a sattr3. What is nil or zero stays as it is.
type Change struct {
	Mode *uint32
	// Owner is both the uid and the gid.
	Owner *uint32
	Size  *int64
	// Times is both the atime and the mtime: some servers cannot set one alone.
	Times time.Time
}

func (c Change) write(w *xdr.Writer) {
	const dontChange, setToClientTime = 0, 2
	for _, field := range [...]*uint32{c.Mode, c.Owner, c.Owner} {
		if w.Bool(field != nil); field != nil {
			w.Uint32(*field)
		}
	}
	if w.Bool(c.Size != nil); c.Size != nil {
		w.Uint64(uint64(*c.Size))
	}
	for range 2 {
		if c.Times.IsZero() {
			w.Uint32(dontChange)
			continue
		}
		w.Uint32(setToClientTime)
		w.Uint32(uint32(c.Times.Unix()))
		w.Uint32(uint32(c.Times.Nanosecond()))
	}
}

// HeldBy reports whether a shows the change.
func (c Change) HeldBy(a Attr) bool {
	return (c.Mode == nil || a.Mode == *c.Mode) &&
		(c.Owner == nil || a.UID == *c.Owner && a.GID == *c.Owner) &&
		(c.Size == nil || a.Size == *c.Size) &&
		(c.Times.IsZero() || a.Mtime.Equal(c.Times))
}
