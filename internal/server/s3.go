package server

import (
	"context"
	"net"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/s3gateway"
)

// prepareS3 reads the gateway's secrets and takes its port, if it is configured. The function that it
// returns starts the gateway, once there is an NFS server.
func (s *Server) prepareS3() (start func(), err error) {
	if s.config.S3.Listen == "" {
		return func() {}, nil
	}
	var keys []s3gateway.Key
	for _, k := range s.config.S3.Keys {
		secret, err := k.Secret()
		if err != nil {
			return nil, err
		}
		keys = append(keys, s3gateway.Key{ID: k.ID, Secret: secret, Cred: namespace.Cred{UID: k.UID, GID: k.GID}, Umask: k.Umask})
	}
	l, err := s.listen("s3", s.config.S3.Listen)
	if err != nil {
		return nil, err
	}
	return func() { s.startS3(l, keys) }, nil
}

func (s *Server) startS3(l net.Listener, keys []s3gateway.Key) {
	door := s.NFS.Door()
	s.S3, s.S3Addr = s3gateway.New(s.Namespace, door, keys, s.counters.S3.Count, s.log), l.Addr()
	s.S3.Endpoints = s.foreignBuckets()
	s.run("s3 uploads", s.S3.Run)
	s.run("s3", func(ctx context.Context) error { return api.Serve(ctx, s.s3Cert.Listener(door.Guard(l)), s.S3, s.log) })
	s.log.Info("serving S3", "address", s.S3Addr)
}
