package nfs

import (
	"errors"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
)

// scanFirst turns an operation's meeting with an unscanned folder into a wait for its scan.
func (s *Server) scanFirst(err error) error {
	unscanned, ok := errors.AsType[*namespace.UnscannedError](err)
	if !ok {
		return err
	}
	done, err := s.ns.Hasten(unscanned.Dir)
	if err != nil {
		return err
	}
	return &later.Error{Why: "the folder is being scanned", Ready: done}
}
