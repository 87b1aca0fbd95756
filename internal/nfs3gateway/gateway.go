// Package nfs3gateway serves the namespace by NFSv3 and its MOUNT protocol (RFC 1813), on one port.
//
// Package rpc owns the socket and bounds each record. Each procedure decodes its arguments, acts through
// package door, and encodes its results.
//
// The go-nfs library would not do, whatever file system were put under it: it gives the mtime as the
// ctime, by which clients judge their caches, never syncs, grants all access, and truncates on create.
package nfs3gateway

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/terracefs/terrace/internal/door"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

const (
	nfsProgram, mountProgram = 100003, 100005
	version                  = 3 // of both

	// patience is how long a call waits, for a recall or a volume, before it is told to try later.
	patience = 10 * time.Second
)

// call is one request as it runs.
type call struct {
	ctx  context.Context
	door door.Door
	log  *slog.Logger
	user door.User
	r    *xdr.Reader
	w    *xdr.Writer

	badHandle error
}

// procedure says how one kind of call is served.
type procedure struct {
	name string
	// run decodes the arguments, and encodes the results that follow the status.
	run func(*call) error
	// blanks is how many optional attributes follow the status of a failure.
	blanks int
	// once marks a call whose outcome would differ if it ran again.
	once bool
}

// The numbers of the procedures, each of which section 3.3 describes under its own.
const (
	procNull = iota
	procGetAttr
	procSetAttr
	procLookup
	procAccess
	procReadLink
	procRead
	procWrite
	procCreate
	procMkdir
	procSymlink
	procMknod
	procRemove
	procRmdir
	procRename
	procLink
	procReadDir
	procReadDirPlus
	procFSStat
	procFSInfo
	procPathConf
	procCommit
)

var procedures = [...]procedure{
	procGetAttr:     {"GETATTR", (*call).getAttr, 0, false},
	procSetAttr:     {"SETATTR", (*call).setAttr, 2, true},
	procLookup:      {"LOOKUP", (*call).lookup, 1, false},
	procAccess:      {"ACCESS", (*call).access, 1, false},
	procReadLink:    {"READLINK", (*call).readLink, 1, false},
	procRead:        {"READ", (*call).read, 1, false},
	procWrite:       {"WRITE", (*call).write, 2, false},
	procCreate:      {"CREATE", (*call).create, 2, true},
	procMkdir:       {"MKDIR", (*call).mkdir, 2, true},
	procSymlink:     {"SYMLINK", (*call).symlink, 2, true},
	procMknod:       {"MKNOD", (*call).mknod, 2, true},
	procRemove:      {"REMOVE", func(c *call) error { return c.remove(false) }, 2, true},
	procRmdir:       {"RMDIR", func(c *call) error { return c.remove(true) }, 2, true},
	procRename:      {"RENAME", (*call).rename, 4, true},
	procLink:        {"LINK", (*call).link, 3, true},
	procReadDir:     {"READDIR", func(c *call) error { return c.readDir(false) }, 1, false},
	procReadDirPlus: {"READDIRPLUS", func(c *call) error { return c.readDir(true) }, 1, false},
	procFSStat:      {"FSSTAT", (*call).fsStat, 1, false},
	procFSInfo:      {"FSINFO", (*call).fsInfo, 1, false},
	procPathConf:    {"PATHCONF", (*call).pathConf, 1, false},
	procCommit:      {"COMMIT", (*call).commit, 2, false},
}

// Serve answers clients on l until ctx ends. It tells count of each call and its outcome.
func Serve(ctx context.Context, l net.Listener, d door.Door, count func(op, status string), log *slog.Logger) error {
	recent := newReplies()
	return rpc.Serve(ctx, d.Guard(l), func(req *rpc.Request, w *xdr.Writer) rpc.Status {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		c := &call{ctx: ctx, door: d, log: log, user: d.Claimed(req), r: req.Args, w: w}
		start := w.Len()
		accepted := c.dispatch(req, recent)
		count(describe(req, accepted, w.Bytes()[start:]))
		return accepted
	})
}

func (c *call) dispatch(req *rpc.Request, recent *replies) rpc.Status {
	switch {
	case req.Program != nfsProgram && req.Program != mountProgram: // locks and ACLs among them
		return rpc.ProgramUnavailable
	case req.Version != version:
		c.w.Uint32(version)
		c.w.Uint32(version)
		return rpc.ProgramMismatch
	case req.Procedure == procNull:
		return rpc.Success
	case req.Program == mountProgram:
		return c.serveMount(req.Procedure)
	case req.Procedure >= uint32(len(procedures)):
		return rpc.ProcedureUnavailable
	}
	p := procedures[req.Procedure]
	if p.once && len(c.user.Shares()) > 0 { // a stranger must not crowd out the others' replies
		return recent.once(req, c.w, func() rpc.Status { return c.serve(p) })
	}
	return c.serve(p)
}

func (c *call) serve(p procedure) rpc.Status {
	at := c.w.Placeholder()
	err := p.run(c)
	if c.r.Err() != nil {
		return rpc.GarbageArguments
	}
	if err != nil {
		c.w.Truncate(at)
		c.w.Uint32(uint32(statusOf(err)))
		for range p.blanks {
			c.w.Bool(false)
		}
	}
	return rpc.Success
}

// decoded is how a procedure says that it has read all its arguments, before it acts on any.
func (c *call) decoded() error { return errors.Join(c.r.Err(), c.badHandle) }

// errNotSync is the one status of NFSv3 that NFSv4 has dropped.
const errNotSync nfs4.Status = 10002

// statusOf returns an nfsstat3. Up to NFS3ERR_JUKEBOX, NFSv4 has kept the numbers.
func statusOf(err error) nfs4.Status {
	status, ok := errors.AsType[nfs4.Status](err)
	switch {
	case !ok:
		return nfs4.ErrServerFault
	case status <= nfs4.ErrDelay:
		return status
	case status == nfs4.ErrGrace:
		return nfs4.ErrDelay
	case status == nfs4.ErrMoved: // its share has gone to another group
		return nfs4.ErrStale
	case status == nfs4.ErrLocked, status == nfs4.ErrShareDenied:
		return nfs4.ErrAccess
	case status == nfs4.ErrSymlink, status == nfs4.ErrWrongType, status == nfs4.ErrBadName:
		return nfs4.ErrInval
	}
	return nfs4.ErrIO
}
