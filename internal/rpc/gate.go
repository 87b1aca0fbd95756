package rpc

import (
	"context"
	"maps"
	"slices"
	"sync"
)

// Gate lets servers finish the calls that they have begun before they stop. A call that was cut
// short may have run, and its client, which sends it again, would find a name taken or gone.
// The zero value is open.
type Gate struct {
	mu    sync.Mutex
	shut  bool
	conns map[*Conn]struct{}
}

type gateKey struct{}

// Context puts each Serve that runs under the result behind g.
func (g *Gate) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, gateKey{}, g)
}

// Shut has no further call served, and returns once those in flight are answered. When ctx ends, it
// drops the connections that still wait for an answer.
func (g *Gate) Shut(ctx context.Context) {
	g.mu.Lock()
	g.shut = true
	conns := slices.Collect(maps.Keys(g.conns))
	g.mu.Unlock()
	var finishing sync.WaitGroup
	for _, c := range conns {
		finishing.Go(func() { c.finish(ctx) })
	}
	finishing.Wait()
}

func gateOf(ctx context.Context) *Gate {
	if g, ok := ctx.Value(gateKey{}).(*Gate); ok {
		return g
	}
	return new(Gate)
}

// enter starts a connection, unless the gate is shut. The caller then has it leave.
func (g *Gate) enter(start func() *Conn) *Conn {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.shut {
		return nil
	}
	if g.conns == nil {
		g.conns = make(map[*Conn]struct{})
	}
	c := start()
	g.conns[c] = struct{}{}
	return c
}

func (g *Gate) leave(c *Conn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.conns, c)
}

// finish takes every token, so that nothing is served any more, and sends what replies are queued.
func (c *Conn) finish(ctx context.Context) {
	defer context.AfterFunc(ctx, c.Close)()
	c.finishing.Store(true)
	for range cap(c.serving) {
		select {
		case c.serving <- struct{}{}:
		case <-c.Done():
			return
		}
	}
	c.flush()
}
