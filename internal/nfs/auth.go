package nfs

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/terracefs/terrace/internal/door"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/data"
	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
)

const nobody = 65534

// shareAccess is who the caller is within one share.
type shareAccess struct {
	share *Share
	cred  namespace.Cred
}

func (s *Share) admits(addr netip.Addr) bool {
	if len(s.Clients) == 0 {
		return addr.IsLoopback()
	}
	return slices.ContainsFunc(s.Clients, func(p netip.Prefix) bool { return p.Contains(addr) })
}

func (s *Share) squashes(addr netip.Addr) bool {
	if s.RootSquash == nil {
		return !addr.IsLoopback()
	}
	return *s.RootSquash
}

// enter checks that the caller may use a share, on this connection, and works out who they are.
func (c *compound) enter(id namespace.ShareID) error {
	if c.access.share != nil && c.access.share.ID == id {
		return nil
	}
	share, peer := c.shares[id], c.peer()
	if share == nil {
		share = c.referrals[id]
	}
	switch {
	case share == nil:
		return nfs4.ErrStale
	case !share.admits(peer.Addr()):
		return nfs4.ErrAccess
	}
	cred := namespace.Cred{UID: nobody, GID: nobody}
	if claim := c.call.Cred; claim.Flavor == rpc.AuthSys {
		cred = namespace.Cred{UID: claim.UID, GID: claim.GID, Groups: claim.Groups}
	}
	if share.Secure && peer.Port() > rpc.LastReserved {
		var ok bool
		if cred, ok = c.users.believe(c.call.Conn, cred); !ok {
			return nfs4.ErrPerm
		}
	}
	if share.absent() {
		return absence{&door.Elsewhere{Share: share.Name, Addr: share.Elsewhere.Addr()}, share}
	}
	if share.squashes(peer.Addr()) {
		cred = squash(cred)
	}
	c.access = shareAccess{share, cred}
	return nil
}

func squash(cred namespace.Cred) namespace.Cred {
	if cred.UID == 0 {
		cred.UID = nobody
	}
	if cred.GID == 0 {
		cred.GID = nobody
	}
	if slices.Contains(cred.Groups, 0) {
		cred.Groups = slices.DeleteFunc(slices.Clone(cred.Groups), func(gid uint32) bool { return gid == 0 })
	}
	return cred
}

// cred returns the caller's identity in the share of the current file.
func (c *compound) cred() namespace.Cred { return c.access.cred }

func (c *compound) actor() data.Actor {
	return data.Actor{Client: c.client, Host: c.client.Host(), From: c.peer().Addr(), Cred: c.cred()}
}

func (c *compound) principal() state.Principal {
	return state.Principal{Flavor: c.call.Cred.Flavor, UID: c.call.Cred.UID}
}

// mayUse says whether the caller may read or write a file without an open that vouches for them.
// As with knfsd, its owner always may, and whoever can run it may read it.
func (c *compound) mayUse(ino *namespace.Inode, want nfs4.Share) error {
	if c.cred().UID == ino.UID {
		return nil
	}
	return c.mayOpen(ino, want)
}

func (c *compound) mayOpen(ino *namespace.Inode, want nfs4.Share) error {
	cred := c.cred()
	if want&nfs4.ShareWrite != 0 && !cred.May(ino, namespace.Write) ||
		want&nfs4.ShareRead != 0 && !cred.May(ino, namespace.Read) && !cred.May(ino, namespace.Execute) {
		return nfs4.ErrAccess
	}
	return nil
}

// admitted reports whether the caller's address may use any share at all.
func (c *compound) admitted() bool { return c.admits(c.call.Conn.Remote().Addr()) }

func (s *Server) admits(addr netip.Addr) bool {
	return slices.ContainsFunc(s.opts.Shares, func(s Share) bool { return s.admits(addr) })
}

// origin says who can be behind the connection, if that is not a listed machine's own kernel.
// Otherwise any user could end their host's mount, or borrow its opens.
func (c *compound) origin() string {
	peer := c.call.Conn.Remote()
	switch {
	case !c.admitted():
		return "[stranger] "
	case peer.Port() <= rpc.LastReserved:
		return ""
	case !peer.Addr().IsLoopback():
		return "[unprivileged] "
	}
	switch user, ok := c.users.lookup(c.call.Conn)(); {
	case !ok:
		return "[unprivileged] "
	case user.UID != 0:
		return fmt.Sprintf("[uid %d] ", user.UID)
	}
	return ""
}
