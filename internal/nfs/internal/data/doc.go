// Package data runs the protocols that change a file's bytes and backing. It chooses the copies that
// layouts name, and carries the I/O that cannot have a layout.
//
// A file is sealed, with any number of copies of one version, or open, with an Intent on record and
// one copy that may be written. Clients write to that copy's object without the mds, so the record of
// an open file lags behind its object. docs/architecture.md says what a crash leaves of each step.
//
//	open      records the intent, on the nearest copy that can be written (open.go)
//	refresh   brings the record up to date with the object (refresh.go)
//	seal      syncs the object and clears the intent, once nobody can write (seal.go)
//	fence     taints the file, because a write that nobody controls may yet land (fence.go)
//	relocate  clears the taint by copying the object, while writers wait (relocate.go)
//	move      takes an open file to another volume, while writers go on (move.go)
//
// Records are read outside transactions, and volumes are asked in between. A transaction therefore
// checks that the file is still as it was (changeOpen, changeSealed), and fails with errRaced if not,
// which makes unraced start the step again. What cannot be done yet is a later.Error.
//
// # Locks
//
// Each active file has two. Its gate is held shared to use the file's backing (a grant, a write) and
// exclusively to change it (open, seal, truncate). Its attrs lock orders the steps that look at the
// object and then update the record, and comes second. Both may be held across transactions, calls to
// the state.Table, and calls to a volume, which end when that goes down. Neither is held while waiting
// for a client: see package later.
//
// Manager.mu comes last, as do the locks of pools and moves. A Draft has its own gate and mu, in that
// order, in place of a file's.
package data
