package server

import (
	"context"
	"net"

	"github.com/terracefs/terrace/internal/postgres"
)

// underLease keeps what a listener's connections send from leaving while another mds may own the shares.
func (s *Server) underLease(l net.Listener) net.Listener {
	if s.shared == nil {
		return l
	}
	return leasedListener{l, s.shared.Seat}
}

type leasedListener struct {
	net.Listener
	seat *postgres.Seat
}

func (l leasedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	open, closed := context.WithCancel(context.Background())
	return &leasedConn{conn, l.seat, open, closed}, nil
}

type leasedConn struct {
	net.Conn
	seat   *postgres.Seat
	open   context.Context
	closed context.CancelFunc
}

func (c *leasedConn) Write(p []byte) (int, error) {
	if err := c.seat.HoldContext(c.open); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// WriteBuffers lets a reply and its data leave in one system call.
func (c *leasedConn) WriteBuffers(parts net.Buffers) error {
	err := c.seat.HoldContext(c.open)
	if err == nil {
		_, err = parts.WriteTo(c.Conn)
	}
	return err
}

func (c *leasedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}
