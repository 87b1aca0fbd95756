package server

import (
	"fmt"
	"strings"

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
