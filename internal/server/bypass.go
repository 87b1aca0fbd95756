package server

import (
	"context"

	"github.com/terracefs/terrace/internal/bypass"
	"github.com/terracefs/terrace/internal/bypass/lender"
)

// Vouch implements api.Voucher.
func (s *Server) Vouch(_ context.Context, q bypass.Question) (bypass.Verdict, error) {
	return s.NFS.Vouch(q), nil
}

// lendDescriptors serves the direct clients on the mds's own host.
func (s *Server) lendDescriptors(ctx context.Context) error {
	if s.opts.Open != nil { // the volumes are not where their URLs say
		return nil
	}
	return lender.Run(ctx, lender.Options{Volumes: s.Engine.Volumes, Vouch: s.Vouch, Log: s.log})
}
