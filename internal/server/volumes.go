package server

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/fleet"
	"github.com/terracefs/terrace/namespace"
	"github.com/terracefs/terrace/tiers"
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
		Claimed: func(id uint32) error {
			return s.Namespace.ChangeVolume(namespace.VolumeID(id), func(v *namespace.Volume) { v.Claimed = true })
		},
	})
	s.onClose(s.Volumes.Close)
	if err := s.notingVolumes(func() error { return fleet.Attach(s.Namespace, s.Volumes, s.config.Volumes, s.opener()) }); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), settle)
	defer cancel()
	s.Volumes.Settle(ctx)
	return nil
}

func (s *Server) startFleet() {
	s.Fleet = fleet.New(fleet.Options{
		Namespace: s.Namespace, Volumes: s.Volumes, Open: s.opener(), Clients: s.NFS, Explain: s.Explain,
		BackupTo: s.config.Backup.To, Backup: s.Backup, Tick: cmp.Or(s.opts.Timing.Tick, time.Second), Log: s.log,
		Data: s.config.Data,
	})
	s.run("volumes", s.Fleet.Run)
}

// VolumeAdmin returns what carries out the commands on volumes.
func (s *Server) VolumeAdmin() api.VolumeAdmin { return s.Fleet }

func (s *Server) volumeWarnings() []string {
	warnings := s.Fleet.Warnings()
	if to, m := s.config.Backup.To, s.Target(); to != "" && (m == nil || m.Health().Lost || m.Health().Draining) {
		warnings = append(warnings, fmt.Sprintf("the backups go to volume %s, which is lost, draining or removed; name another in `backup: {to: VOLUME}`", to))
	}
	return warnings
}
