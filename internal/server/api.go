package server

import (
	"context"
	"net/http"
	"time"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/audit"
	"github.com/terracefs/terrace/internal/bypass"
	"github.com/terracefs/terrace/internal/doctor"
	"github.com/terracefs/terrace/internal/export"
	"github.com/terracefs/terrace/internal/metrics"
	"github.com/terracefs/terrace/internal/report"
)

func (s *Server) startAPI() {
	opts := api.Options{Relay: s.relay, Tokens: tokenAdmin{s.tokens, s}, History: s.history, Metrics: s.metrics()}
	handler := api.Handler(s, s.Engine, opts)
	s.run("api", func(ctx context.Context) error {
		return api.Serve(ctx, s.apiCert.Listener(s.ports.api), handler, s.log)
	})
}

func (s *Server) metrics() http.Handler {
	var mover func() report.MoverStatus
	if s.mover != nil {
		mover = s.mover.Status
	}
	return metrics.ForMDS(s.Status, s.counters, mover)
}

// openCheckers makes the parts that look for faults when an admin asks.
func (s *Server) openCheckers() error {
	s.doctor = &doctor.Server{
		Volumes: s.Volumes.All, Clients: s.NFS.Clients, Status: s.Status, Owners: s.owners(), Group: s.config.GroupName(),
	}
	s.Auditor = &audit.Auditor{Namespace: s.Namespace, Volumes: s.Volumes, Clients: s.NFS, Log: s.log}
	return nil
}

// Diagnose implements api.Doctor.
func (s *Server) Diagnose(ctx context.Context) (report.Diagnosis, error) {
	return s.doctor.Diagnose(ctx)
}

// Traffic returns what hosts have read and written lately.
func (s *Server) Traffic(window time.Duration, host string) (report.Traffic, error) {
	return s.NFS.Traffic(window, host)
}

// Vouch implements api.Voucher.
func (s *Server) Vouch(_ context.Context, q bypass.Question) (bypass.Verdict, error) {
	return s.NFS.Vouch(q), nil
}

// Files returns the files as an admin sees them, whatever their modes and their share's squashing.
func (s *Server) Files() export.Source {
	return &export.Store{Namespace: s.Namespace, Volumes: s.Volumes}
}

// VolumeAdmin returns what carries out the commands on volumes.
func (s *Server) VolumeAdmin() api.VolumeAdmin { return s.Fleet }
