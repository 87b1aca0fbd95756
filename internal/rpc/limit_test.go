package rpc

import (
	"errors"
	"net"
	"sync"
	"testing"
)

func TestConnectionsFromOnePeerAreBounded(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	serving.Go(func() { _ = Serve(t.Context(), l, nil) })
	for n := range MaxConnsPerPeer + 1 {
		nc, err := net.Dial("tcp", l.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		c := NewConn(nc, nil)
		t.Cleanup(c.Close)
		// A server with no handler refuses each call, which shows that it keeps the connection.
		if err := c.Call(t.Context(), Call{}); errors.Is(err, ErrClosed) != (n == MaxConnsPerPeer) {
			t.Fatalf("connection %d: %v", n+1, err)
		}
	}
}
