package nfs

import (
	"context"
	"errors"
	"net"
	"net/netip"

	"github.com/terracefs/terrace/internal/door"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

// Door is the way in for the mds's own gateways.
func (s *Server) Door() door.Door { return s.gateway }

// gateway is the one client that all gateways are to the rest of the server.
type gateway struct {
	server *Server
	client *state.Client
	opens  gatewayOpens
}

func newGateway(s *Server) *gateway {
	// Its bytes pass through the mds, so it is the mds's host that is near to a volume or not.
	client := s.state.Gateway(s.locator(netip.AddrFrom4([4]byte{127, 0, 0, 1}), ""))
	return &gateway{server: s, client: client, opens: gatewayOpens{writers: make(map[namespace.ID]*standIn)}}
}

func (g *gateway) Proved(from netip.Addr, cred namespace.Cred) door.User {
	claim := rpc.Cred{Flavor: rpc.AuthSys, UID: cred.UID, GID: cred.GID, Groups: cred.Groups}
	return &visitor{g, rpc.Request{Cred: claim}, from.Unmap().WithZone("")}
}

func (g *gateway) Claimed(call *rpc.Request) door.User {
	return &visitor{gateway: g, call: rpc.Request{Conn: call.Conn, Cred: call.Cred}}
}

func (g *gateway) Guard(l net.Listener) net.Listener { return guardedListener{l, g.server} }

func (g *gateway) Handle(id namespace.ID) []byte { return g.server.handle(id) }

func (g *gateway) Resolve(handle []byte) (namespace.ID, error) {
	cur, err := g.server.parseHandle(handle)
	if err == nil && (cur.word != 0 || cur.id == pseudoRoot) {
		return 0, nfs4.ErrStale
	}
	return cur.id, err
}

// peer returns where the caller is. One who has proved who they are has no connection here, and counts
// as coming from a privileged port.
func (c *compound) peer() netip.AddrPort {
	if c.call.Conn == nil {
		return netip.AddrPortFrom(c.provedFrom, 0)
	}
	return c.call.Conn.Remote()
}

// visitor is a caller at a gateway. Each of its methods runs as one operation of a COMPOUND would.
type visitor struct {
	*gateway
	call       rpc.Request
	provedFrom netip.Addr
}

func (v *visitor) compound(ctx context.Context) *compound {
	return &compound{Server: v.server, ctx: ctx, call: &v.call, provedFrom: v.provedFrom, r: new(xdr.Reader), client: v.client}
}

// ownError is the error of a gateway's own function, which goes back as it is.
type ownError struct{ error }

func own(err error) error {
	if err != nil {
		return ownError{err}
	}
	return nil
}

// do runs a step with a file as the current one, and again while what it waits for may pass.
func (v *visitor) do(ctx context.Context, op nfs4.Op, id namespace.ID, step func(*compound) error) error {
	c := v.compound(ctx)
	err := later.Retry(ctx, func() error {
		if id == pseudoRoot {
			return nfs4.ErrStale
		}
		if err := c.moveTo(id); err != nil {
			return err
		}
		return c.scanFirst(step(c))
	})
	if err == nil {
		return nil
	}
	if theirs, ok := errors.AsType[ownError](err); ok {
		return theirs.error
	}
	return &door.Error{Status: c.status(op, err), Cause: err}
}

func (s *Share) atDoor() door.Share { return door.Share{ID: s.ID, Name: s.Name, ReadOnly: s.ReadOnly} }

func (v *visitor) Shares() (shares []door.Share) {
	from := v.compound(context.Background()).peer().Addr()
	for _, share := range v.server.opts.Shares {
		if share.admits(from) && !share.absent() {
			shares = append(shares, share.atDoor())
		}
	}
	return shares
}

func (v *visitor) Enter(name string) (door.Share, namespace.Cred, error) {
	c := v.compound(context.Background())
	if err := c.lookupShare(name); err != nil {
		return door.Share{}, namespace.Cred{UID: nobody, GID: nobody}, err
	}
	return c.access.share.atDoor(), c.cred(), nil
}

func (v *visitor) Stat(ctx context.Context, id namespace.ID) (ino *namespace.Inode, err error) {
	err = v.do(ctx, nfs4.OpGetAttr, id, func(c *compound) (err error) {
		ino, err = c.stat()
		return err
	})
	return ino, err
}

// stat describes the current file for a gateway. It waits for the true size, since any caller may mean to append.
func (c *compound) stat() (*namespace.Inode, error) {
	ino, err := c.inode()
	if err == nil && c.data.Lags(ino) {
		ino, err = c.data.Refresh(ino.ID)
	}
	if err != nil || ino.Type != namespace.Regular {
		return ino, err
	}
	return c.withHoldersCache(ino)
}

func (v *visitor) Lags(ino *namespace.Inode) bool {
	return ino.Type == namespace.Regular && v.compound(context.Background()).mayBeOutdated(ino)
}

func (v *visitor) Rights(ino *namespace.Inode) (rights namespace.Access, err error) {
	err = v.do(context.Background(), nfs4.OpAccess, ino.ID, func(c *compound) error {
		for _, right := range []namespace.Access{namespace.Read, namespace.Write, namespace.Execute} {
			if c.cred().May(ino, right) && (right != namespace.Write || !c.access.share.ReadOnly) {
				rights |= right
			}
		}
		return nil
	})
	return rights, err
}

func (v *visitor) Lookup(ctx context.Context, at namespace.Place) (ino *namespace.Inode, err error) {
	err = v.do(ctx, nfs4.OpLookup, at.Dir, func(c *compound) (err error) {
		if at.Name != "." && at.Name != ".." {
			ino, err = c.find(at.Dir, at.Name)
		} else if ino, err = c.searchable(); err == nil && at.Name == ".." && ino.Parent != 0 {
			ino, err = c.ns.Inode(ino.Parent)
		}
		return err
	})
	return ino, err
}

func (v *visitor) List(ctx context.Context, id namespace.ID, after uint64, visit func(namespace.Entry, *namespace.Inode) bool) error {
	return v.do(ctx, nfs4.OpReadDir, id, func(c *compound) error {
		dir, err := c.inode()
		switch {
		case err != nil:
			return err
		case dir.Type != namespace.Dir:
			return namespace.ErrNotDir
		case !c.cred().May(dir, namespace.Read):
			return namespace.ErrAccess
		}
		add := visit
		if !c.cred().May(dir, namespace.Execute) {
			add = func(e namespace.Entry, _ *namespace.Inode) bool { return visit(e, nil) }
		}
		return c.ns.View(id.Share(), func(view *namespace.View) error { return view.List(id, after, add) })
	})
}

func (v *visitor) Usage(ctx context.Context, id namespace.ID) (usage door.Usage, err error) {
	err = v.do(ctx, nfs4.OpGetAttr, id, func(c *compound) error {
		u, err := c.usageOf(id.Share())
		if err == nil {
			usage = door.Usage{Bytes: u.Total, FreeBytes: u.Free, Files: u.maxFiles, FreeFiles: max(u.maxFiles-u.files, 0)}
		}
		return err
	})
	return usage, err
}

// mayName says whether a name may be added to the current folder.
func (c *compound) mayName(name string) error {
	_, err := c.mutable()
	if err == nil && c.namesStatus(name) {
		return nfs4.ErrPerm
	}
	return err
}

func (v *visitor) Create(ctx context.Context, at namespace.Place, spec namespace.NewFile) (ino *namespace.Inode, err error) {
	err = v.do(ctx, nfs4.OpCreate, at.Dir, func(c *compound) (err error) {
		if err = c.mayName(at.Name); err == nil {
			ino, _, err = c.data.Create(c.actor(), at, spec, false)
		}
		return err
	})
	return ino, err
}

func (v *visitor) Remove(ctx context.Context, at namespace.Place, folder bool) error {
	return v.do(ctx, nfs4.OpRemove, at.Dir, func(c *compound) error {
		_, err := c.removeName(at.Name, func(ino *namespace.Inode) error {
			switch {
			case folder && ino.Type != namespace.Dir:
				return namespace.ErrNotDir
			case !folder && ino.Type == namespace.Dir:
				return namespace.ErrIsDir
			}
			return nil
		})
		return err
	})
}

func (v *visitor) Rename(ctx context.Context, from, to namespace.Place) error {
	return v.do(ctx, nfs4.OpRename, to.Dir, func(c *compound) error {
		c.saved.id = from.Dir
		_, err := c.moveName(from.Name, to.Name)
		return err
	})
}

func (v *visitor) Link(ctx context.Context, id namespace.ID, to namespace.Place) error {
	return v.do(ctx, nfs4.OpLink, to.Dir, func(c *compound) error {
		c.saved.id = id
		_, err := c.addName(to.Name)
		return err
	})
}

func (v *visitor) Alter(ctx context.Context, id namespace.ID, change func(*namespace.Tx, *namespace.Inode) error) error {
	return v.do(ctx, nfs4.OpSetXattr, id, func(c *compound) error {
		_, err := c.alter(func(tx *namespace.Tx, ino *namespace.Inode) error { return own(change(tx, ino)) })
		return err
	})
}
