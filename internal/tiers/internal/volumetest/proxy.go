package volumetest

import (
	"context"
	"net"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

// Call is an NFS call on its way through a Proxy.
type Call struct {
	Procedure uint32
	Args      []byte
	// Conn is the connection that it came by.
	Conn *rpc.Conn
	// Forward sends Args to the real server and returns its results.
	Forward func() []byte
}

// Proxy stands before an NFS server, to make it misbehave.
type Proxy struct {
	Address string
	tamper  atomic.Pointer[func(*Call) []byte]
}

// Tamper has fn produce the results of every NFS call from now on. With nil, calls pass.
func (p *Proxy) Tamper(fn func(*Call) []byte) { p.tamper.Store(&fn) }

// NewProxy starts a proxy for the server at an address.
func NewProxy(t testing.TB, server string) *Proxy {
	const nfsProgram, aclProgram = 100003, 100227
	nc, err := net.Dial("tcp", server)
	Must(t, err)
	upstream := rpc.NewConn(nc, nil)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	p := &Proxy{Address: l.Addr().String()}
	p.Tamper(nil)

	handler := func(req *rpc.Request, reply *xdr.Writer) rpc.Status {
		if req.Program == aclProgram {
			return rpc.ProgramUnavailable
		}
		call := &Call{Procedure: req.Procedure, Args: req.Args.Fixed(req.Args.Len()), Conn: req.Conn}
		call.Forward = func() (results []byte) {
			err := upstream.Call(context.Background(), rpc.Call{
				Program: req.Program, Version: req.Version, Procedure: req.Procedure, Cred: req.Cred,
				Bulk: call.Args, Result: func(r *xdr.Reader) { results = slices.Clone(r.Fixed(r.Len())) },
			})
			if err != nil {
				req.Conn.Close()
			}
			return results
		}
		if tamper := *p.tamper.Load(); tamper != nil && req.Program == nfsProgram {
			reply.Fixed(tamper(call))
		} else {
			reply.Fixed(call.Forward())
		}
		return rpc.Success
	}
	done := make(chan error, 1)
	go func() { done <- rpc.Serve(t.Context(), l, handler) }()
	t.Cleanup(func() {
		defer upstream.Close()
		Must(t, <-done)
	})
	return p
}
