package client_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/xdr"
)

// relay stands between clients and a cluster's mds, across its restarts.
type relay struct {
	net.Listener
	to    atomic.Pointer[string]
	calls atomic.Int64
	trap  atomic.Pointer[trap]
	// garble replaces the first text by the second in replies.
	garble atomic.Pointer[[2]string]
}

// trap loses one call, or its reply, and with it the connection.
type trap struct {
	marker    []byte // of the call
	delivered bool
	then      func() // runs before the client notices
}

// opNamed is how an operation whose first argument is a name looks in a call.
func opNamed(op nfs4.Op, name string) []byte {
	var w xdr.Writer
	w.Uint32(uint32(op))
	w.String(name)
	return w.Bytes()
}

func (c *cluster) relay() *relay {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(c.t, err)
	r := &relay{Listener: l}
	r.to.Store(new(c.NFSAddr.String()))
	var running sync.WaitGroup
	running.Go(func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			running.Go(func() { r.carry(near) })
		}
	})
	c.t.Cleanup(func() {
		_ = l.Close()
		running.Wait()
	})
	return r
}

func (c *cluster) restart(r *relay) {
	must(c.t, c.Close())
	c.start()
	r.to.Store(new(c.NFSAddr.String()))
}

func (c *cluster) relayWithShortLease() *relay {
	c.config.NFS.Lease = 2 * time.Second
	r := c.relay()
	c.restart(r)
	return r
}

// cutOff drops the connection at its next call, and lets no new one through until heal.
func (r *relay) cutOff() (heal func()) {
	reachable := r.to.Swap(new("127.0.0.1:1"))
	r.trap.Store(&trap{then: func() {}})
	return func() { r.to.Store(reachable) }
}

func nextRecord(from net.Conn) ([]byte, error) {
	mark := make([]byte, 4)
	if _, err := io.ReadFull(from, mark); err != nil {
		return nil, err
	}
	record := make([]byte, 4+binary.BigEndian.Uint32(mark)&^(1<<31))
	copy(record, mark)
	_, err := io.ReadFull(from, record[4:])
	return record, err
}

func (r *relay) carry(near net.Conn) {
	defer near.Close()
	far, err := net.Dial("tcp", *r.to.Load())
	if err != nil {
		return
	}
	var sprung atomic.Pointer[trap]
	go func() {
		defer far.Close()
		for call, err := nextRecord(near); err == nil; call, err = nextRecord(near) {
			r.calls.Add(1)
			if t := r.trap.Load(); t != nil && bytes.Contains(call, t.marker) && r.trap.CompareAndSwap(t, nil) {
				if sprung.Store(t); !t.delivered {
					return
				}
			}
			_, _ = far.Write(call)
		}
	}()
	for reply, err := nextRecord(far); err == nil && sprung.Load() == nil; reply, err = nextRecord(far) {
		if g := r.garble.Load(); g != nil {
			reply = bytes.ReplaceAll(reply, []byte(g[0]), []byte(g[1]))
		}
		_, _ = near.Write(reply)
	}
	if t := sprung.Load(); t != nil {
		t.then()
	}
}
