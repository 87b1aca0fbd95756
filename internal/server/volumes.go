package server

import (
	"context"

	"github.com/terracefs/terrace/namespace"
	"github.com/terracefs/terrace/tiers"
)

func (s *Server) openVolumes() error {
	names := make([]string, len(s.config.Volumes))
	for i, spec := range s.config.Volumes {
		names[i] = spec.Name
	}
	records, err := s.Namespace.AddVolumes(names...)
	if err != nil {
		return err
	}
	s.Volumes = tiers.NewSet(tiers.SetOptions{
		Interval: s.opts.ProbeInterval, Timeout: s.opts.ProbeTimeout, Log: s.log,
		Claimed: func(id uint32) error {
			return s.Namespace.ChangeVolume(namespace.VolumeID(id), func(v *namespace.Volume) { v.Claimed = true })
		},
	})
	s.onClose(s.Volumes.Close)
	open := s.opts.Open
	if open == nil {
		open = tiers.Open
	}
	for i, spec := range s.config.Volumes {
		record := records[i]
		v, err := open(spec, tiers.Marker{Cluster: s.Namespace.Cluster(), Volume: uint32(record.ID)})
		if err != nil {
			return err
		}
		if m := s.Volumes.Add(uint32(record.ID), spec, v, record.Claimed); record.Lost {
			m.SetLost(true)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), settle)
	defer cancel()
	s.Volumes.Settle(ctx)
	return nil
}
