package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/fleet"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/tiers"
)

func (s *Server) opener() fleet.Opener {
	if s.opts.Open == nil {
		return tiers.Open
	}
	return s.opts.Open
}

func (s *Server) openVolumes() error {
	s.Volumes = tiers.NewSet(tiers.SetOptions{
		Interval: s.opts.ProbeInterval, Timeout: s.opts.ProbeTimeout, Log: s.log,
		Claimed: s.claimed, Guest: s.follower != nil,
	})
	s.onClose(s.Volumes.Close)
	var err error
	if s.follower != nil {
		err = fleet.AttachCopy(s.Namespace, s.Volumes, s.opener())
	} else {
		err = s.notingVolumes(func() error { return fleet.Attach(s.Namespace, s.Volumes, s.config.Volumes, s.opener()) })
	}
	if err == nil && s.leader != nil {
		err = s.leader.Weigh(s.Volumes)
	} else if err == nil && s.follower != nil {
		err = s.follower.Weigh(s.Volumes)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), settle)
	defer cancel()
	s.Volumes.Settle(ctx)
	return nil
}

// claimed records that a volume carries its marker. Another group only waits until main has: were it to use the
// volume sooner, main might yet mark an empty disk in its place.
func (s *Server) claimed(id uint32) error {
	if s.follower == nil {
		return s.Namespace.ChangeVolume(namespace.VolumeID(id), func(v *namespace.Volume) { v.Claimed = true })
	}
	all, err := s.Namespace.Volumes()
	if err == nil && !slices.ContainsFunc(all, func(v namespace.Volume) bool { return uint32(v.ID) == id && v.Claimed }) {
		err = errors.New("the group main has not reached it yet")
	}
	return err
}

func (s *Server) startFleet() (err error) {
	opts := fleet.Options{
		Namespace: s.Namespace, Volumes: s.Volumes, Open: s.opener(), Clients: s.NFS, Explain: s.Explain,
		BackupTo: s.config.Backup.To, Backup: s.Backup, Tick: cmp.Or(s.opts.Timing.Tick, time.Second), Log: s.log,
		Data: s.config.Data,
	}
	if s.leader != nil {
		opts.Ask = s.leader.Ask
	} else if s.follower != nil {
		opts.Enroll = s.follower.Enroll
	}
	if s.Fleet, err = fleet.New(opts); err == nil {
		s.run("volumes", s.Fleet.Run)
		s.startGroups()
	}
	return err
}

// VolumeAdmin returns what carries out the commands on volumes.
func (s *Server) VolumeAdmin() api.VolumeAdmin { return s.Fleet }

func (s *Server) volumeWarnings() []string {
	warnings := s.Fleet.Warnings()
	if s.follower != nil {
		warnings = append(warnings, s.follower.Warnings()...)
	}
	if to, m := s.config.Backup.To, s.Target(); to != "" && (m == nil || m.Health().Lost || m.Health().Draining) {
		warnings = append(warnings, fmt.Sprintf("the backups go to volume %s, which is lost, draining or removed; name another in `backup: {to: VOLUME}`", to))
	}
	return warnings
}
