package tiers

import (
	"context"
	"errors"
	"io"
	"iter"
	"net/netip"
	"time"
)

// Errors that callers act on. Volumes wrap them with the volume's name and the cause.
var (
	// ErrNotFound means that the volume answered, and the object is not on it.
	ErrNotFound = errors.New("no such object")
	// ErrFull means that the volume is out of space or quota.
	ErrFull = errors.New("volume is full")
	// ErrUnreachable means that no answer came, which may pass.
	ErrUnreachable = errors.New("volume is unreachable")
	// ErrInDoubt comes with ErrUnreachable when a change was sent and may yet take effect.
	ErrInDoubt = errors.New("the change may still land")
	// ErrWrongVolume means that the marker is missing or is another volume's.
	ErrWrongVolume = errors.New("not the expected volume")
	// ErrCorrupt means that an object does not have the size or checksum of its version.
	ErrCorrupt = errors.New("object is damaged")
)

// Object names one object on a volume.
type Object struct {
	ID uint64
	// Handle is its NFS file handle, which saves a lookup. It may be empty.
	Handle string
	// In is set for a member of a pack, whose ID no volume has. This package's functions find it
	// there. A Volume's methods do not, so none of them can change or remove a pack by mistake.
	In Extent
	// Origin is set for a file in an adopted source, which is found by that and not by its ID.
	Origin Origin
}

// Origin is where a file lies in an adopted source, and how it looked there.
type Origin struct {
	Path string
	// Links has the file's other names, each followed by a NUL.
	Links string
	Stamp string
}

// Info describes an object.
type Info struct {
	Object
	Size  int64
	Mtime time.Time
}

// Sentinel is the mtime, in Unix seconds, of an object that nobody has written since Create or
// Stamp. Clients write to volumes behind the mds's back; any other mtime shows that one did.
const Sentinel = 86400

// Space is a volume's size and what is left of it, in bytes. Both are zero if it has no limit.
type Space struct {
	Total, Free int64
}

// Verifier changes whenever a volume may have lost writes that were not yet synced.
type Verifier uint64

// Volume is what every kind of volume can do. Its methods are safe for concurrent use, return
// when their context ends, and touch nothing until they have seen the right marker.
type Volume interface {
	// Claim writes the marker if there is none, then probes.
	Claim(ctx context.Context) (Space, error)
	// Probe checks the marker afresh and measures the space.
	Probe(ctx context.Context) (Space, error)

	// Put stores exactly size bytes from src as a new object, durably, and keeps holes where it can.
	Put(ctx context.Context, id uint64, src io.Reader, size int64) error
	// Get streams up to length bytes from an offset, reading ahead.
	Get(ctx context.Context, obj Object, offset, length int64) (io.ReadCloser, error)
	// ReadAt fills p. It returns fewer bytes, and no error, only at the end of the object.
	ReadAt(ctx context.Context, obj Object, p []byte, offset int64) (int, error)
	// Stat describes an object, with its handle if the volume has handles.
	Stat(ctx context.Context, obj Object) (Info, error)
	// Remove deletes an object, or what a failed Put left of it, durably. A missing one is no error.
	Remove(ctx context.Context, id uint64) error
	// List yields the id of every object. A listing that is not whole ends with an error.
	List(ctx context.Context) iter.Seq2[uint64, error]

	Close() error
}

// Writable is a volume whose objects can change in place: a folder or an export. Every change but
// an unsynced WriteAt is durable when it returns, and none is ever sent twice.
type Writable interface {
	Volume

	// Create makes an empty object with the Sentinel mtime. See SetOwner for owner.
	Create(ctx context.Context, id uint64, owner uint32) (Object, error)
	// WriteAt writes all of p.
	WriteAt(ctx context.Context, obj Object, p []byte, offset int64, sync bool) (Verifier, error)
	// Sync makes every write so far durable, whoever sent it, and describes the result.
	Sync(ctx context.Context, obj Object) (Info, Verifier, error)
	// Truncate sets the size.
	Truncate(ctx context.Context, obj Object, size int64) error
	// Stamp sets the mtime to Sentinel.
	Stamp(ctx context.Context, obj Object) error
	// SetOwner gives an object mode 0640 and owner as its uid and gid, which fences every client
	// that knew the old ones. A folder has no such clients, and only describes the object.
	SetOwner(ctx context.Context, obj Object, owner uint32) (Info, error)
}

// Direct is a volume that clients reach by themselves, with a layout: an NFSv3 export.
type Direct interface {
	Writable

	// Endpoint says where clients connect. It is valid once a probe has succeeded.
	Endpoint() Endpoint
}

// Endpoint is a data server as a layout describes it.
type Endpoint struct {
	// Addresses are all of the server's, in the order in which to try them.
	Addresses []netip.AddrPort
	// Routes are those that answer, if the admin has listed several to spread clients over.
	Routes []netip.AddrPort
	// RouteFailures counts the times that one of them has stopped answering.
	RouteFailures int
	// RDMAPort is where each address also serves by RDMA, or zero.
	RDMAPort            uint16
	ReadSize, WriteSize uint32
}

// Sparse is a volume that knows where an object's holes are: a folder.
type Sparse interface {
	// Seek returns the start of the next hole, or of the next data, at or after an offset.
	// It returns io.EOF if there is none.
	Seek(ctx context.Context, obj Object, offset int64, hole bool) (int64, error)
	// Allocate reserves space for a range, growing the object to hold it.
	Allocate(ctx context.Context, obj Object, offset, length int64) error
	// Punch turns a range into a hole, keeping the size.
	Punch(ctx context.Context, obj Object, offset, length int64) error
}
