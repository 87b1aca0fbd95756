package server

import (
	"time"

	"github.com/terracefs/terrace/internal/report"
)

// Traffic returns what hosts have read and written lately.
func (s *Server) Traffic(window time.Duration, host string) (report.Traffic, error) {
	return s.NFS.Traffic(window, host)
}
