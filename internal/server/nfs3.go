package server

import (
	"context"
	"net"

	"github.com/terracefs/terrace/internal/nfs3gateway"
)

// listenNFS3 takes the NFSv3 gateway's port, if it has one, and returns what starts it.
func (s *Server) listenNFS3() (start func(), err error) {
	if s.config.NFS3.Listen == "" {
		return func() {}, nil
	}
	var l net.Listener
	if l, err = s.listen("nfs3", s.config.NFS3.Listen); err != nil {
		return nil, err
	}
	s.NFS3Addr = l.Addr()
	s.log.Info("serving NFSv3", "address", s.NFS3Addr)
	return func() {
		s.run("nfs3", func(ctx context.Context) error { return nfs3gateway.Serve(ctx, l, s.NFS.Door(), s.counters.NFS3.Count, s.log) })
	}, nil
}
