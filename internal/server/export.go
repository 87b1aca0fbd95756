package server

import "github.com/terracefs/terrace/internal/export"

// Files returns the files as an admin sees them, whatever their modes and their share's squashing.
func (s *Server) Files() export.Source {
	return &export.Store{Namespace: s.Namespace, Volumes: s.Volumes}
}
