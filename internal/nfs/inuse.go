package nfs

import "github.com/terracefs/terrace/internal/namespace"

// InUse reports whether a client has a file open, or may yet reclaim it. It does not block.
func (s *Server) InUse(id namespace.ID) bool { return s.state.InUse(id) }
