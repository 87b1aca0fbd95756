package rpc

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	firstReserved = 665
	// LastReserved is the highest port that only root may use.
	LastReserved  = 1023
	reservedTries = 64
)

// Dial connects from a reserved port, as `secure` exports demand, or else from any.
func Dial(ctx context.Context, address string) (net.Conn, error) {
	for range reservedTries {
		nc, err := dialFrom(ctx, firstReserved+rand.N(LastReserved-firstReserved+1), address)
		if forbidden(err) {
			break
		}
		if !errors.Is(err, unix.EADDRINUSE) && !errors.Is(err, unix.EADDRNOTAVAIL) {
			return nc, err
		}
	}
	return DialUnreserved(ctx, address)
}

// DialUnreserved connects from a port that any user could have.
func DialUnreserved(ctx context.Context, address string) (net.Conn, error) {
	return dialFrom(ctx, 0, address)
}

// MayReserve reports whether this process may use a reserved port.
func MayReserve() bool {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	return !forbidden(unix.Bind(fd, &unix.SockaddrInet4{Port: LastReserved}))
}

func forbidden(err error) bool { return errors.Is(err, unix.EACCES) || errors.Is(err, unix.EPERM) }

func dialFrom(ctx context.Context, port int, address string) (net.Conn, error) {
	var dialer net.Dialer
	if port != 0 {
		dialer = net.Dialer{LocalAddr: &net.TCPAddr{Port: port}, Control: sharePort}
	}
	nc, err := dialer.DialContext(ctx, "tcp", address)
	if op, ok := errors.AsType[*net.OpError](err); ok {
		op.Source = nil // so that the same failure reads the same each time
	}
	if err != nil {
		return nil, err
	}
	// Closing then discards calls that are still queued, and frees the port at once.
	_ = nc.(*net.TCPConn).SetLinger(0)
	return nc, nil
}

// sharePort lets one port serve connections to many servers: there are only a few hundred.
func sharePort(_, _ string, raw syscall.RawConn) error {
	return raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) })
}
