package server

import (
	"context"
	"fmt"
	"strings"

	"github.com/terracefs/terrace/internal/bypass/lender"
	"github.com/terracefs/terrace/internal/mover"
	"github.com/terracefs/terrace/internal/tiers"
)

// builtIn is the name of the mover inside the mds.
const builtIn = "mds"

// borrowed is one of the mds's own volumes, which the mover must not close.
type borrowed struct{ tiers.Volume }

func (borrowed) Close() error { return nil }

func (s *Server) lend(spec tiers.Spec, marker tiers.Marker) (tiers.Volume, error) {
	m := s.Volumes.Get(marker.Volume)
	if m == nil {
		return nil, fmt.Errorf("volume %s has been removed", spec.Name)
	}
	return borrowed{m.Volume}, nil
}

func (s *Server) startMover() {
	if s.config.Mover.Enabled {
		s.mover = s.newMover()
		s.run("mover", s.mover.Run)
		s.run("bypass", s.lendDescriptors)
	}
}

func (s *Server) newMover() *mover.Mover {
	return mover.New(mover.Options{
		Coordinator: s.Engine, Name: builtIn, Jobs: s.config.Mover.Jobs, Parting: 2 * s.opts.Timing.Tick, Log: s.log,
		Open: s.lend,
		OpenLocal: func(spec tiers.Spec, marker tiers.Marker) (tiers.Volume, bool) {
			switch {
			case strings.HasPrefix(spec.URL, "/"):
				v, err := s.lend(spec, marker)
				return v, err == nil
			case s.opts.Open != nil:
				return nil, false
			}
			return tiers.OpenLocal(spec, marker)
		},
	})
}

// lendDescriptors serves the direct clients on the mds's own host.
func (s *Server) lendDescriptors(ctx context.Context) error {
	if s.opts.Open != nil { // the volumes are not where their URLs say
		return nil
	}
	return lender.Run(ctx, lender.Options{Volumes: s.Engine.Volumes, Vouch: s.peers.Vouch, Log: s.log})
}
