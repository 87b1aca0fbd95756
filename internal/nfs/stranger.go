package nfs

import (
	"io"
	"net"
	"time"
)

// An address that no share lists is heard out for long enough to be told so, and no longer.
const (
	strangerBytes = 4 << 10
	strangerTime  = 5 * time.Second
)

type guardedListener struct {
	net.Listener
	server *Server
}

func (l guardedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	if peer, ok := conn.RemoteAddr().(*net.TCPAddr); ok && l.server.admits(peer.AddrPort().Addr().Unmap().WithZone("")) {
		return conn, nil
	}
	time.AfterFunc(strangerTime, func() { _ = conn.Close() })
	return stranger{conn, io.LimitReader(conn, strangerBytes)}, nil
}

type stranger struct {
	net.Conn
	in io.Reader
}

func (s stranger) Read(p []byte) (int, error) { return s.in.Read(p) }
