package server

import (
	"fmt"

	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/version"
	"github.com/terracefs/terrace/internal/yamlfile"
)

// Reload applies the objectives file if its text has changed. After an error, the objectives in
// force stay in force. Only main reads the file.
func (s *Server) Reload() error {
	if s.config.Objectives == "" || s.follower != nil {
		return nil
	}
	text, err := yamlfile.ReadFile(s.config.Objectives)
	if err != nil {
		err = report.BadInput("read the objectives: %w", err)
	} else {
		err = s.applyFile(text)
	}
	s.badFile.Store(&err)
	return err
}

// Status returns the state of the cluster.
func (s *Server) Status() (report.Status, error) {
	status, err := s.Engine.Status()
	stats := s.NFS.Stats()
	status.Version, status.Clients, status.Grace = version.String(), stats.Clients, stats.Grace
	status.BytesRead, status.BytesWritten = stats.BytesRead, stats.BytesWritten
	if bad := s.badFile.Load(); bad != nil && *bad != nil {
		status.Warnings = append(status.Warnings, fmt.Sprint("the objectives file is not in force: ", *bad))
	}
	s.describeChores(&status)
	s.describeGroup(&status)
	status.Warnings = append(status.Warnings, s.adopter.Warnings()...)
	status.Warnings = append(status.Warnings, s.storeWarnings()...)
	status.Warnings = append(status.Warnings, s.certificateWarnings()...)
	return status, err
}

// Shares returns the names of the shares, of all groups.
func (s *Server) Shares() ([]string, error) {
	shares, err := s.Namespace.Shares()
	names := []string{}
	for _, share := range shares {
		names = append(names, share.Name)
	}
	for _, share := range s.config.Foreign {
		names = append(names, share.Name)
	}
	return names, err
}
