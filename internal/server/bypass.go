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

// askOwner is Vouch for any group's share: a volume's descriptors have one lender on its host.
func (s *Server) askOwner(ctx context.Context, q bypass.Question) (bypass.Verdict, error) {
	for _, share := range s.config.Foreign {
		if share.Name == q.Request.Share {
			owner, err := s.peerClient(share.Group)
			if err != nil {
				return bypass.Verdict{}, err
			}
			return owner.Vouch(ctx, q)
		}
	}
	return s.Vouch(ctx, q)
}

// lendDescriptors serves the direct clients on the mds's own host.
func (s *Server) lendDescriptors(ctx context.Context) error {
	if s.opts.Open != nil { // the volumes are not where their URLs say
		return nil
	}
	return lender.Run(ctx, lender.Options{Volumes: s.Engine.Volumes, Vouch: s.askOwner, Log: s.log})
}
