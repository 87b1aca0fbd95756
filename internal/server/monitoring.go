package server

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/history"
	"github.com/terracefs/terrace/internal/metrics"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/version"
)

func (s *Server) metrics() http.Handler {
	var mover func() report.MoverStatus
	if s.mover != nil {
		mover = s.mover.Status
	}
	return metrics.ForMDS(s.Status, s.counters, mover)
}

func (s *Server) openHistory() (err error) {
	s.history, err = history.Open(s.Namespace, s.log)
	return err
}

// noteStart comes last, so that an mds which fails to start again and again does not fill the history.
func (s *Server) noteStart() {
	host, _ := os.Hostname() // it is only for people
	s.history.Note("Start", fmt.Sprintf("%s on %s", version.String(), host), nil)
}

// Hangup is the answer to SIGHUP: it applies the objectives file if that has changed, and writes the tokens' files.
func (s *Server) Hangup() error {
	end := s.history.Begin(report.Event{Action: "SIGHUP"})
	err := s.Reload()
	if err != nil {
		err = fmt.Errorf("the objectives in force stay in force: %w", err)
	}
	err = errors.Join(err, s.tokens.Reload())
	end("", err)
	return err
}

// applyFile notes in the history if the objectives file has changed what is in force.
func (s *Server) applyFile(text []byte) error {
	before, _ := s.Objectives() // if they cannot be read, neither can they be replaced
	if err := s.ApplyFile(s.config.Objectives, text); err != nil {
		return err
	}
	if after, _ := s.Objectives(); after.Text != before.Text && after.Text == string(text) {
		s.history.Note("Apply the objectives file", s.config.Objectives+": "+api.DescribeObjectives(after), nil)
	}
	return nil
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
