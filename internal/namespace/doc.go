// Package namespace keeps files, folders, their attributes and the record of where their bytes are. It is
// written once, over the transactions of package kv, and never touches a volume.
//
// # Concepts
//
// An [Inode] is a file's record. Its [Contents] are one version of its bytes, held in any number of copies.
// A [Copy] is an object of its own, a member of a [Pack], or a file in an adopted source (see [Origin]).
// A file with an [Intent] is open, and has one copy; any other is sealed. Until a new version is safe,
// the last safe one is Kept. A file is due while the objectives have yet to be evaluated for it, or met.
//
// Callers read an Inode in a [Tx], change it with its methods, and pass it to [Tx.Save]. That derives every
// index from the difference, and queues for deletion each object that the file no longer names. An object
// is therefore always in exactly one place: reserved, named by a file, or [Garbage]. [View.Check] verifies that.
//
// Three features keep records of their own: sets (sets.go, held.go), adoption (adoption.go, sighting.go,
// graft.go) and groups (groups.go, regroup.go). keys.go lists the tables, and record.go has the inode's bytes.
//
// # Locking
//
// There are no locks. A [View] sees one durable state of one share, and updates run one at a time, so the
// function of an update must not block. An Inode is the caller's own copy, and may be out of date once its
// transaction has ended: act on a verdict from outside with [Namespace.ChangeVersion], or read the file again.
//
// # Errors
//
// A failed update changes nothing, but the Inodes that it was given may be half changed. [ErrNotFound] is for
// a name and [ErrStale] for an id. [ErrCorrupt] means that the records are damaged or disagree. After an
// [UnscannedError] the call can be made again, as [Namespace.Scanned] does. The store's errors pass through.
package namespace
