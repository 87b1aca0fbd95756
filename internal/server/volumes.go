package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/audit"
	"github.com/terracefs/terrace/internal/fleet"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
)

// settle is how long the start waits for the volumes' first answers.
const settle = 500 * time.Millisecond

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
	}
	return err
}

// mourn lists the files and the sets of this group that the loss of volumes has damaged.
func (s *Server) mourn(ctx context.Context, volumes []namespace.Volume) (report.Loss, error) {
	loss, err := s.Casualties(ctx, volumes)
	if err == nil {
		loss.Sets, err = s.DamagedSets(ctx, loss.Files)
	}
	return loss, err
}

// Lose declares volumes lost, and lists what that has cost all groups. It may be repeated.
func (s *Server) Lose(ctx context.Context, selector string, force bool) (report.Loss, error) {
	volumes, err := s.Fleet.Lose(ctx, selector, force)
	if err != nil {
		return report.Loss{}, err
	}
	answers := s.Fleet.Ask(ctx, fleet.Order{Verb: fleet.Mourn}, volumes)
	loss, err := s.mourn(ctx, volumes)
	for _, a := range answers {
		if loss.Files, loss.Sets = append(loss.Files, a.Loss.Files...), append(loss.Sets, a.Loss.Sets...); a.Err != nil {
			err = errors.Join(err, fmt.Errorf("the loss is on record, but %w; repeat the command for the list of files", a.Err))
		}
	}
	audit.Sort(loss.Files)
	return loss, err
}
