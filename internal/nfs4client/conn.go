package nfs4client

import (
	"cmp"
	"context"
	"net"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

// Config says how to reach a server, and who is calling.
type Config struct {
	// Addr is the server's host and port, unless Dial is set.
	Addr string
	Dial func(context.Context) (net.Conn, error)
	// Minor is the minor version, 2 by default.
	Minor uint32
	// Cred is used by calls that have none of their own. The zero value is AUTH_NONE.
	Cred      rpc.Cred
	Callbacks Callbacks

	// Owner names the client across its restarts, and Verifier changes with each. Terrace takes
	// what follows the owner's last space as the client's host name.
	Owner    string
	Verifier uint64
	// Fore replaces the default limits of a session, where it is not zero.
	Fore nfs4.ChannelAttrs
	// NoBackChannel leaves the server with no way to call.
	NoBackChannel bool
	// Connections is how many a session spreads its slots over; by default, one.
	Connections int
}

// Conn is a connection to a server.
type Conn struct {
	*rpc.Conn
	config Config
}

// Dial connects, and sends nothing.
func Dial(ctx context.Context, config Config) (*Conn, error) {
	dial := config.Dial
	if dial == nil {
		dial = func(ctx context.Context) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", config.Addr)
		}
	}
	nc, err := dial(ctx)
	if err != nil {
		return nil, err
	}
	return &Conn{rpc.NewConn(nc, config.Callbacks.serve), config}, nil
}

// Do sends a compound once, exactly as it is.
func (c *Conn) Do(ctx context.Context, compound *Compound) error {
	return c.send(ctx, compound.Cred, compound.ops)
}

func (c *Conn) send(ctx context.Context, cred *rpc.Cred, ops []operation) (failure error) {
	var bulk []byte
	if len(ops) > 0 {
		bulk = ops[len(ops)-1].bulk
	}
	err := c.Call(ctx, rpc.Call{
		Bulk:    bulk,
		Program: nfs4.Program, Version: nfs4.Version, Procedure: nfs4.ProcCompound, Cred: *cmp.Or(cred, &c.config.Cred),
		Args:   func(w *xdr.Writer) { writeOps(w, cmp.Or(c.config.Minor, 2), ops) },
		Result: func(r *xdr.Reader) { failure = readResults(r, ops) },
	})
	if err != nil {
		return err
	}
	return failure
}
