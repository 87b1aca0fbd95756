package nfs3gateway

import (
	"errors"
	"path"
	"strings"

	"github.com/terracefs/terrace/internal/door"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
)

// The procedures of MOUNT (section 5.2).
const (
	procMount = iota + 1
	procDump
	procUnmount
	procUnmountAll
	procExport
)

const maxMountPath = 1024

// serveMount keeps no list of who has mounted: every later call is checked by itself.
func (c *call) serveMount(number uint32) rpc.Status {
	switch number {
	case procMount:
		return c.serve(procedure{run: (*call).mount})
	case procExport:
		for _, share := range c.user.Shares() {
			c.w.Bool(true)
			c.w.String("/" + share.Name)
			c.w.Bool(false) // who else may mount it is not told
		}
		c.w.Bool(false)
	case procDump:
		c.w.Bool(false)
	case procUnmount, procUnmountAll:
	default:
		return rpc.ProcedureUnavailable
	}
	return rpc.Success
}

func (c *call) mount() error {
	folder := path.Clean("/" + c.r.String(maxMountPath))
	if err := c.decoded(); err != nil {
		return err
	}
	id, err := c.walk(folder)
	if err != nil {
		return mountStatusOf(err)
	}
	c.w.Opaque(c.door.Handle(id))
	c.w.Uint32(1) // flavor of authentication
	c.w.Uint32(uint32(rpc.AuthSys))
	return nil
}

// mountStatusOf returns a mountstat3 (section 5.1.5), which has fewer values than an nfsstat3.
func mountStatusOf(err error) nfs4.Status {
	switch status := statusOf(err); status {
	case nfs4.ErrPerm, nfs4.ErrNoEnt, nfs4.ErrAccess, nfs4.ErrNotDir, nfs4.ErrInval, nfs4.ErrNameTooLong, nfs4.ErrNotSupp, nfs4.ErrServerFault:
		return status
	case nfs4.ErrStale: // a folder on the way has just been removed
		return nfs4.ErrNoEnt
	}
	return nfs4.ErrIO
}

// walk finds a share or a folder in one.
func (c *call) walk(folder string) (namespace.ID, error) {
	names := strings.Split(folder[1:], "/")
	if names[0] == "" {
		return 0, nfs4.ErrNoEnt
	}
	share, _, err := c.user.Enter(names[0])
	if elsewhere, ok := errors.AsType[*door.Elsewhere](err); ok {
		// MOUNT has no referrals, and no room for a reason.
		c.log.Warn("refused an NFSv3 mount of another group's share; mount it from that group's address",
			"share", elsewhere.Share, "address", elsewhere.Addr)
		return 0, nfs4.ErrNoEnt
	}
	if err != nil {
		return 0, err
	}
	id := share.ID.Root()
	for _, name := range names[1:] {
		ino, err := c.find(namespace.Place{Dir: id, Name: name})
		if err != nil {
			return 0, err
		}
		if id = ino.ID; ino.Type != namespace.Dir {
			return 0, nfs4.ErrNotDir
		}
	}
	return id, nil
}
