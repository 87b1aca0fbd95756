package server

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/history"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/version"
)

func (s *Server) openHistory() (err error) {
	s.history, err = history.Open(s.Namespace, s.log)
	return err
}

// noteStart comes when nothing more can fail, so that an mds which fails to start again and again does not fill the history.
func (s *Server) noteStart() {
	host, _ := os.Hostname() // it is only for people
	s.history.Note("Start", fmt.Sprintf("%s on %s", version.String(), host), nil)
}

// notingVolumes notes in the history which volumes a start adds or changes, as the configuration says.
func (s *Server) notingVolumes(attach func() error) error {
	before, err := s.Namespace.Volumes()
	if err == nil {
		err = attach()
	}
	after, unread := s.Namespace.Volumes()
	specs := make(map[namespace.VolumeID]string)
	for _, v := range before {
		specs[v.ID] = v.Spec
	}
	var changed []string
	for _, v := range slices.DeleteFunc(after, func(v namespace.Volume) bool { return specs[v.ID] == v.Spec }) {
		changed = append(changed, v.Name)
	}
	if len(changed) > 0 {
		s.history.Note("Add or change the configuration's volumes", strings.Join(changed, ", "), nil)
	}
	return errors.Join(err, unread)
}
