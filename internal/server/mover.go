package server

import (
	"strings"

	"github.com/terracefs/terrace/internal/mover"
	"github.com/terracefs/terrace/tiers"
)

// builtIn is the name of the mover inside the mds.
const builtIn = "mds"

// borrowed is one of the mds's own volumes, which the mover must not close.
type borrowed struct{ tiers.Volume }

func (borrowed) Close() error { return nil }

func (s *Server) newMover() *mover.Mover {
	borrow := func(marker tiers.Marker) tiers.Volume { return borrowed{s.Volumes.Get(marker.Volume).Volume} }
	return mover.New(mover.Options{
		Coordinator: s.Engine, Name: builtIn, Jobs: s.config.Mover.Jobs, Parting: 2 * s.opts.Timing.Tick, Log: s.log,
		Open: func(_ tiers.Spec, marker tiers.Marker) (tiers.Volume, error) { return borrow(marker), nil },
		OpenLocal: func(spec tiers.Spec, marker tiers.Marker) (tiers.Volume, bool) {
			switch {
			case strings.HasPrefix(spec.URL, "/"):
				return borrow(marker), true
			case s.opts.Open != nil:
				return nil, false
			}
			return tiers.OpenLocal(spec, marker)
		},
	})
}
