package server

import (
	"context"
	"errors"
	"fmt"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/fleet"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/policies"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/yamlfile"
)

func (s *Server) openEngine() (err error) {
	limits := make(map[namespace.ShareID]policies.Limits)
	for _, c := range s.config.Shares {
		if len(c.Quota)+len(c.Volumes) > 0 {
			limits[s.shares[c.Name]] = policies.Limits{Quota: c.Quota, Volumes: c.Volumes}
		}
	}
	s.Engine, err = policies.New(policies.Options{
		Namespace: s.Namespace, Volumes: s.Volumes, Owners: s.owners(), Limits: limits,
		RepairAfter: s.config.RepairAfter, DeleteAfter: s.config.DeleteAfter, KeepSince: s.keepSince,
		Timing: s.opts.Timing, Log: s.log,
	})
	if err != nil {
		return err
	}
	s.onClose(s.Engine.Close)
	return nil
}

func (s *Server) startEngine() {
	s.Start(s.NFS)
	s.onClose(s.Engine.Close) // now before the NFS server, through which it recalls layouts
}

// loadObjectives puts the first objectives in force: main's from its file, another group's from its copy of main's.
func (s *Server) loadObjectives() error {
	if s.follower != nil {
		return s.followed()
	}
	err := s.Reload()
	if err == nil {
		return nil
	}
	// With earlier objectives to fall back on, serving files matters more. With none, nothing would be kept safe.
	if inForce, _ := s.Objectives(); inForce.Text == "" {
		return err
	}
	s.log.Error("the objectives in force stay in force", "error", err)
	return nil
}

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

// Apply replaces the objectives of all groups.
func (s *Server) Apply(filename string, text []byte) (report.Objectives, error) {
	if s.follower != nil {
		return report.Objectives{}, fleet.ErrNotMain
	}
	result, err := s.Engine.Apply(filename, text)
	if err == nil {
		result.Warnings = append(result.Warnings, s.spread(context.Background())...)
	}
	return result, err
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
