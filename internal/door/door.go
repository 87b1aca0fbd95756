// Package door is what a gateway sees of the NFSv4 server: the namespace as one caller may use it,
// under the same rules of access, and with the same opens and recalls. Package nfs implements it.
package door

import (
	"context"
	"net"
	"net/netip"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
)

// Door lets callers in. Making a User is cheap, and checks nothing.
type Door interface {
	// Proved returns a user whose identity is beyond doubt, so that `secure` asks no more of them.
	Proved(from netip.Addr, cred namespace.Cred) User
	// Claimed returns the user that a call names, who is believed as far as NFSv4 would.
	Claimed(call *rpc.Request) User
	// Guard cuts short the connections from addresses that no share lists.
	Guard(net.Listener) net.Listener
	// Handle returns a file's NFS handle, which lasts as long as the file.
	Handle(namespace.ID) []byte
	// Resolve is the reverse of Handle.
	Resolve(handle []byte) (namespace.ID, error)
}

// User is one caller. Its methods may run at once. One that must wait, for a recall, a volume or the
// grace period, does so until its context ends, and then fails with nfs4.ErrDelay or nfs4.ErrGrace.
//
// Every error wraps an nfs4.Status as well as its cause, but those of a caller's own function.
type User interface {
	// Shares lists those of this group that the caller's address may use.
	Shares() []Share
	// Enter finds a share, and who the caller is there. Every other method makes the same checks.
	Enter(name string) (Share, namespace.Cred, error)

	// Stat describes a file, with the writes that clients have made behind the server's back.
	Stat(ctx context.Context, id namespace.ID) (*namespace.Inode, error)
	// Lags reports whether a record from anywhere but Stat may lack such writes. It does not block.
	Lags(*namespace.Inode) bool
	// Rights says what the caller may do with a file.
	Rights(*namespace.Inode) (namespace.Access, error)
	// Lookup finds a name. It also knows "." and "..", which stops at the share's root.
	Lookup(ctx context.Context, at namespace.Place) (*namespace.Inode, error)
	// List visits the entries after a cookie until visit, which must not block, returns false. A
	// caller who may not search the folder gets no inodes.
	List(ctx context.Context, dir namespace.ID, after uint64, visit func(namespace.Entry, *namespace.Inode) bool) error
	// Usage returns what df shows of a file's share.
	Usage(ctx context.Context, id namespace.ID) (Usage, error)

	// Create makes a file of any type under a name that is free.
	Create(ctx context.Context, at namespace.Place, spec namespace.NewFile) (*namespace.Inode, error)
	// Remove takes a name away, from an empty folder if folder is set and from anything else if not.
	Remove(ctx context.Context, at namespace.Place, folder bool) error
	Rename(ctx context.Context, from, to namespace.Place) error
	Link(ctx context.Context, id namespace.ID, to namespace.Place) error
	// SetAttr sets attributes, and the size unless that is nil.
	SetAttr(ctx context.Context, id namespace.ID, changes namespace.Changes, size *int64) error
	// Alter changes a file's record or extended attributes. The function checks the caller's right to.
	Alter(ctx context.Context, id namespace.ID, change func(*namespace.Tx, *namespace.Inode) error) error

	// Read, Write and Commit are for callers with no opens. As in any NFSv3 server, the owner of a file
	// may use them whatever its mode. The file is sealed soon after the last write.
	Read(ctx context.Context, id namespace.ID, p []byte, offset int64) (n int, eof bool, err error)
	// Write returns a verifier that changes whenever writes without sync may have been lost.
	Write(ctx context.Context, id namespace.ID, p []byte, offset int64, sync bool) (verifier uint64, err error)
	Commit(ctx context.Context, id namespace.ID) (verifier uint64, err error)

	// Open opens a regular file for reading, and describes it as Stat does.
	Open(ctx context.Context, id namespace.ID) (File, *namespace.Inode, error)
	// Draft starts a file that has no name. The path, below the share's root and with a leading slash,
	// and the size, which may be zero for unknown, only choose its volume.
	Draft(ctx context.Context, share namespace.ShareID, path string, size int64) (Draft, error)
}

// Share is a tree that a caller may use.
type Share struct {
	ID       namespace.ShareID
	Name     string
	ReadOnly bool
}

// Elsewhere is the error for a share that the caller may use, but that another group serves.
type Elsewhere struct {
	Share string
	// Addr is that group's service address.
	Addr netip.Addr
}

func (e *Elsewhere) Error() string {
	return "the share " + e.Share + " is served at " + e.Addr.String()
}

func (e *Elsewhere) Unwrap() error { return nfs4.ErrMoved }

// Usage is the size of a share and what is left of it, in bytes and in files.
type Usage struct {
	Bytes, FreeBytes, Files, FreeFiles int64
}

// File is an open. It keeps the file alive when that loses its name, but not from being written.
type File interface {
	// ReadAt fills p. It returns fewer bytes, and no error, only at the end of the file.
	ReadAt(ctx context.Context, p []byte, offset int64) (int, error)
	Close()
}

// Draft is bytes that nobody else sees, and that a restart deletes. They count against the quota.
// Reads and writes may run at once. After a failed write, it can only be discarded.
type Draft interface {
	WriteAt(ctx context.Context, p []byte, offset int64) error
	// ReadAt is as for a File.
	ReadAt(ctx context.Context, p []byte, offset int64) (int, error)
	// Publish makes the bytes durable, and then in one transaction a sealed file that takes a name as by
	// a rename. In that transaction finish, unless nil, may refuse, or change the new file. Its old is
	// what has the name, or nil. A draft that was not published can be tried again.
	Publish(ctx context.Context, at namespace.Place, attrs namespace.Changes, finish Finish) (*namespace.Inode, error)
	// Discard deletes the bytes, unless they were published.
	Discard()
}

// Finish is the caller's part in Draft.Publish. It must not block, and may be run more than once.
type Finish func(tx *namespace.Tx, fresh, old *namespace.Inode) error

// Error is a failure, with the status that NFSv4 gives for it.
type Error struct {
	Status nfs4.Status
	Cause  error
}

func (e *Error) Error() string { return e.Cause.Error() }

// Unwrap lets errors.Is find either.
func (e *Error) Unwrap() []error { return []error{e.Status, e.Cause} }
