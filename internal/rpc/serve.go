package rpc

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"runtime/debug"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/xdr"
)

// MaxConnsPerPeer bounds the connections that Serve keeps for one address.
const MaxConnsPerPeer = 1024

// Request is a call from the peer. Args and its slices are valid until the handler returns.
type Request struct {
	Conn                        *Conn
	XID                         uint32 // the same in a call that is sent again
	Program, Version, Procedure uint32
	Cred                        Cred
	Args                        *xdr.Reader
	Size                        int // of the whole record
}

// Handler serves one call by appending its results to the reply, which already holds the record
// mark and the RPC header.
type Handler func(req *Request, reply *xdr.Writer) Status

func (c *Conn) serve(record []byte) {
	var w xdr.Writer
	defer func() {
		// A bug that one request meets must not take every other client's server away.
		if p := recover(); p != nil {
			slog.Error("panic while serving a call", "peer", c.Remote(), "panic", p, "stack", string(debug.Stack()))
			c.Close()
		}
		w.Release()
		xdr.PutBuffer(record)
		<-c.serving
	}()
	c.answer(record, &w)
	_ = c.send(c.ctx, &w, nil, len(c.serving) > 1) // a failure has closed the connection
}

func (c *Conn) answer(record []byte, w *xdr.Writer) {
	r := xdr.NewReader(record)
	xid, _, version := r.Uint32(), r.Uint32(), r.Uint32()
	req := Request{Conn: c, XID: xid, Program: r.Uint32(), Version: r.Uint32(), Procedure: r.Uint32(), Args: r, Size: len(record)}
	header := func(words ...uint32) {
		w.Placeholder()
		w.Uint32(xid)
		w.Uint32(msgReply)
		for _, word := range words {
			w.Uint32(word)
		}
	}
	if version != rpcVersion {
		header(replyDenied, deniedVersion, rpcVersion, rpcVersion)
		return
	}
	var ok bool
	if req.Cred, ok = readAuth(r); !ok {
		header(replyDenied, deniedAuth, authBadCred)
		return
	}
	header(replyAccepted, uint32(AuthNone), 0)
	at := w.Placeholder()
	status := ProgramUnavailable
	if c.handler != nil {
		status = c.handler(&req, w)
	}
	if status != Success && status != ProgramMismatch {
		w.Truncate(at + 4)
	}
	w.Patch(at, uint32(status))
}

// Serve answers the calls on every connection to l until ctx ends. It closes l, and returns once
// the last handler has.
func Serve(ctx context.Context, l net.Listener, handler Handler) error {
	var conns sync.WaitGroup
	defer conns.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = l.Close() })

	gate := gateOf(ctx)
	peers := peerCounts{open: make(map[netip.Addr]int)}
	for {
		nc, err := l.Accept()
		switch {
		case err == nil:
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default: // out of descriptors, most likely, which passes
			slog.Warn("cannot accept a connection", "error", err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		conns.Go(func() {
			peer := addrPort(nc.RemoteAddr()).Addr()
			defer peers.add(peer, -1)
			if peers.add(peer, 1) > MaxConnsPerPeer {
				_ = nc.Close()
				return
			}
			c := gate.enter(func() *Conn { return NewConn(nc, handler) })
			if c == nil {
				_ = nc.Close()
				return
			}
			defer gate.leave(c)
			defer context.AfterFunc(ctx, c.Close)()
			c.workers.Wait()
		})
	}
}

type peerCounts struct {
	mu   sync.Mutex
	open map[netip.Addr]int
}

func (p *peerCounts) add(peer netip.Addr, delta int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open[peer] += delta
	n := p.open[peer]
	if n == 0 {
		delete(p.open, peer)
	}
	return n
}
