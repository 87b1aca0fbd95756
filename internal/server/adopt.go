package server

import (
	"context"

	"github.com/terracefs/terrace/internal/adopt"
	"github.com/terracefs/terrace/internal/report"
)

func (s *Server) openAdopter() (err error) {
	s.adopter, err = adopt.New(adopt.Options{
		Namespace: s.Namespace, Volumes: s.Volumes, Clients: s.NFS, Planner: s.Engine, Log: s.log,
		Tick: s.opts.Timing.Tick, Patience: s.opts.ScanPatience, MaxSeen: s.opts.ScanMemory,
	})
	s.onClose(s.adopter.Close)
	return err
}

func (s *Server) startAdopter() {
	s.onClose(s.adopter.Close) // before the parts that it calls
	s.run("adopt", s.adopter.Run)
}

// Adopt begins the scan of a source, or joins the one under way.
func (s *Server) Adopt(ctx context.Context, req report.AdoptRequest) (report.Adoption, error) {
	return s.adopter.Adopt(ctx, s.Fleet, req)
}

// Adoptions lists the adopted sources.
func (s *Server) Adoptions() ([]report.Adoption, error) { return s.adopter.Adoptions() }

// Adoption describes one source and its latest scan.
func (s *Server) Adoption(ctx context.Context, volume string, withPlan bool) (report.Adoption, error) {
	return s.adopter.Adoption(ctx, volume, withPlan)
}
