// Package nfs is the NFSv4.1 and NFSv4.2 metadata server, with Flex Files layouts.
//
// This package decodes operations, checks who may do what, and encodes the replies. Below it,
// internal/state keeps what clients hold, and internal/data runs the protocols that open, seal and
// fence files. The rules that comments cite by number are in docs/architecture.md.
//
// # A request
//
// Start in compound.go. A compound is one request: a list of operations that pass a current file from
// one to the next. Each operation is a method of compound, which reads all its arguments, asks for the
// current file, acts, and writes its results. Making a file the current one (moveTo) is where a
// share's rules are applied, and the caller's identity in it is worked out.
//
// Two kinds of file have no record: the folder above the shares, and each folder's status file.
//
// The gateways come in through door.go. They are one client with no lease, and each of their calls
// runs as an operation would.
//
// # Errors and waiting
//
// Operations return ordinary errors, which errors.go turns into statuses. One that must wait for a
// client, a volume or a copy holds no lock meanwhile. It returns a later.Error, is run again from its
// start for a few seconds, and is then answered with NFS4ERR_DELAY.
//
// # Locks
//
// A file's locks in internal/data come first, then a transaction of the namespace, then the lock of
// internal/state. The locks here each guard one small table. Only that of gatewayOpens is held
// across a call to either package, and it comes before the state's.
package nfs
