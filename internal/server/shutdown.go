package server

import (
	"context"

	"github.com/terracefs/terrace/internal/api"
)

// Shutdown is Close, but first answers the NFS calls in flight.
func (s *Server) Shutdown() error {
	s.orderly.Store(true)
	return s.Close()
}

// finishCalls runs after the API and the S3 gateway have stopped, whose requests may wait for NFS clients.
func (s *Server) finishCalls() {
	if s.orderly.Load() {
		ctx, cancel := context.WithTimeout(context.Background(), api.Parting)
		defer cancel()
		s.calls.Shut(ctx)
	}
}
