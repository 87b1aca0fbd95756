// Package source is how adopted storage is listed. The tiers.Volume of an adopted export or folder is a
// Tree, and that of an adopted S3 prefix is a Bucket.
//
// An error that is tiers.ErrUnreachable or tiers.ErrWrongVolume is about the source as a whole, and says
// nothing of any file. fs.ErrNotExist means that the source is there and the entry is not.
package source

import (
	"context"
	"errors"
	"slices"
	"time"
)

// ErrLeft means that a file was not deleted, because it has changed since it was last seen.
var ErrLeft = errors.New("it has changed in the source, and is left there")

// IsContent tells a name in a root from those that an empty file system has.
func IsContent(name string) bool {
	return !slices.Contains([]string{".", "..", ".snapshot", ".zfs", "lost+found"}, name)
}

// Type is a kind of file, numbered as in NFS. So is namespace.Type, which package tiers must not depend on.
type Type uint8

// The kinds of file.
const (
	Regular     Type = 1
	Dir         Type = 2
	BlockDevice Type = 3
	CharDevice  Type = 4
	Symlink     Type = 5
	Socket      Type = 6
	FIFO        Type = 7
)

// ACL says whether more than its mode decides who may use an entry.
type ACL uint8

// The answers.
const (
	NoACL ACL = iota
	HasACL
	// UnknownACL is from a server that does not tell of ACLs, and has not been caught refusing what the mode allows.
	UnknownACL
)

// Entry is a file of any type in a source, or a key.
type Entry struct {
	// Path is from the source's root, which is "". In a Bucket it is the key, less the source's prefix.
	Path string
	// Name is the last part of Path in a Tree.
	Name string
	// Err is why nothing else is known of an entry in a Page.
	Err error
	// Handle is the NFS file handle, on an export.
	Handle string
	// Stamp changes whenever a regular file's bytes may have. In a Tree it changes with any attribute.
	Stamp string

	Type                Type
	Mode                uint32 // the low 12 bits
	UID, GID            uint32
	Size                int64
	Atime, Mtime, Ctime time.Time
	// Links counts the file's names, in the source or outside it. They share a FileID.
	Links  uint32
	FileID uint64
	Device uint64 // major<<32 | minor
	Target string // of a symlink
	ACL    ACL
	// Mounted is set if the entry is on another file system than the root is. It cannot be listed or read.
	Mounted bool
}

// Page is part of a listing.
type Page struct {
	Entries []Entry
	// Next is the cursor of the next page, and empty after the last. A page before the last may be empty.
	Next string
}

// Anything is the Spec.Source with which a place is first opened, to Identify it.
const Anything = "?"

// Nobody is the uid and the gid with which a layout has clients read a source.
const Nobody = 65534

// Source is what every adopted volume can do. All methods are safe for concurrent use, and return when their
// context ends.
type Source interface {
	// Identify returns the root's identity, for Spec.Source. It refuses a place that is empty, or is a volume of Terrace's.
	Identify(ctx context.Context) (string, error)
	// Lookup describes one entry afresh. It follows no symlink.
	Lookup(ctx context.Context, path string) (Entry, error)
	// OnChange has fn called, on a goroutine of its own, when a file is found changed or gone as it is read or
	// checked. Readers of the copy, which is that object, are asked to wait until fn returns. If the file still
	// names the copy then, it counts as damaged.
	OnChange(fn func(ctx context.Context, path string, object uint64))
}

// Tree is an export or a folder.
type Tree interface {
	Source
	// ListFolder returns a page of a folder, in no order and without "." and "..". It needs only the folder's Path;
	// its Handle saves lookups. The first cursor is empty, and none outlives the process.
	ListFolder(ctx context.Context, dir Entry, cursor string) (Page, error)
}

// Bucket is a prefix in S3. Its keys are Regular, and have a Path, a Stamp, a Size and the times.
type Bucket interface {
	Source
	// Keys returns a page of the keys that start with a prefix. If shallow, those that have a slash after the
	// prefix are rolled up into one Dir each, whose Path ends with that slash. A page is in byte order. The first
	// cursor is empty.
	Keys(ctx context.Context, prefix string, shallow bool, cursor string) (Page, error)
}
