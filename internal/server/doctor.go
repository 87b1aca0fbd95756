package server

import (
	"context"

	"github.com/terracefs/terrace/internal/doctor"
	"github.com/terracefs/terrace/internal/report"
)

func (s *Server) newDoctor() *doctor.Server {
	return &doctor.Server{
		Volumes: s.Volumes.All, Clients: s.NFS.Clients, Status: s.Status, Owners: s.owners(),
		Group: s.config.GroupName(),
	}
}

// Diagnose implements api.Doctor.
func (s *Server) Diagnose(ctx context.Context) (report.Diagnosis, error) {
	return s.doctor.Diagnose(ctx)
}
