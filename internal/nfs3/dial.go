package nfs3

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/rpc"
)

const (
	dialTimeout = 4 * time.Second

	// The source ports that Linux's own client uses.
	firstReserved, lastReserved = 665, 1023
	reservedTries               = 64
)

// dial connects from a reserved port, as `secure` exports demand, or else from any.
func dial(ctx context.Context, to netip.AddrPort) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	for range reservedTries {
		l, err := dialFrom(ctx, firstReserved+rand.N(lastReserved-firstReserved+1), to)
		if errors.Is(err, unix.EACCES) || errors.Is(err, unix.EPERM) {
			break
		}
		if !errors.Is(err, unix.EADDRINUSE) && !errors.Is(err, unix.EADDRNOTAVAIL) {
			return l, err
		}
	}
	return dialFrom(ctx, 0, to)
}

func dialFrom(ctx context.Context, port int, to netip.AddrPort) (*link, error) {
	var dialer net.Dialer
	if port != 0 {
		dialer = net.Dialer{LocalAddr: &net.TCPAddr{Port: port}, Control: sharePort}
	}
	nc, err := dialer.DialContext(ctx, "tcp", to.String())
	if op, ok := errors.AsType[*net.OpError](err); ok {
		op.Source = nil // so that the same failure reads the same each time
	}
	if err != nil {
		return nil, err
	}
	// Closing then discards calls that are still queued, and frees the port at once.
	_ = nc.(*net.TCPConn).SetLinger(0)
	return &link{Conn: rpc.NewConn(nc, nil)}, nil
}

// sharePort lets one port serve connections to many servers: there are only a few hundred.
func sharePort(_, _ string, raw syscall.RawConn) error {
	return raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) })
}
