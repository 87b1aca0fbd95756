package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/audit"
	"github.com/terracefs/terrace/internal/backup"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/fleet"
	"github.com/terracefs/terrace/internal/groups"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
)

// commonSettings are the namespace's settings that the other groups copy from main.
var commonSettings = []string{"nfs/handle-key", access.Setting}

// followed puts in force the settings that have been copied from main.
func (s *Server) followed() error {
	text, err := s.Namespace.Setting(groups.ObjectivesSetting)
	if err != nil {
		return err
	}
	return errors.Join(s.tokens.Reload(), s.Follow(text))
}

// openShares numbers the shares of all groups, and makes those of this one.
func (s *Server) openShares() error {
	opts := groups.Options{
		Namespace: s.Namespace, Call: s.callPeer, Log: s.log,
		Tick: cmp.Or(s.opts.Timing.Tick, time.Second), Patience: cmp.Or(s.opts.PeerPatience, 10*time.Second),
	}
	err := s.refuseHeldElsewhere()
	if err == nil && s.config.GroupName() == config.MainGroup {
		err = s.assignShares()
	} else if err == nil {
		err = s.follow(opts)
	}
	if err != nil {
		return err
	}
	for _, c := range s.config.Shares {
		if _, err := s.Namespace.AddShare(c.Name); err != nil {
			return err
		}
	}
	all, err := s.Namespace.Placements()
	s.shares = make(map[string]namespace.ShareID)
	for _, p := range all {
		s.shares[p.Name] = p.ID
		// Only a restore that has left the share out gets here, and new backups would push out those that have it.
		i := slices.IndexFunc(s.config.Foreign, func(c config.Share) bool { return c.Name == p.Name })
		if i >= 0 && p.Made && p.Group == s.config.GroupName() {
			return p.Misplaced(s.config.Foreign[i].Group)
		}
	}
	if err == nil && s.follower == nil && (len(s.config.Groups) > 0 || slices.ContainsFunc(all, isForeignToMain)) {
		s.leader = groups.NewLeader(opts, commonSettings, func() ([]byte, error) {
			inForce, err := s.Objectives()
			return []byte(inForce.Text), err
		})
	}
	return err
}

func isForeignToMain(p namespace.Placement) bool { return p.Group != config.MainGroup }

// refuseHeldElsewhere keeps a group from working on a share that the configuration gives to another.
func (s *Server) refuseHeldElsewhere() error {
	held, err := s.Namespace.Shares()
	for _, c := range s.config.Foreign {
		if slices.ContainsFunc(held, func(share namespace.Share) bool { return share.Name == c.Name }) {
			return namespace.Placement{Name: c.Name, Group: s.Namespace.Group()}.Misplaced(c.Group)
		}
	}
	return err
}

func (s *Server) assignShares() error {
	if group := s.Namespace.Group(); group != config.MainGroup {
		return fmt.Errorf("this is the metadata of group %s; serve it with --group %[1]s", group)
	}
	if len(s.config.Groups) == 0 {
		return nil
	}
	if err := backup.CheckGroups(s.config.Groups); err != nil {
		return err
	}
	return s.Namespace.AssignShares(backup.Placements(s.config))
}

func (s *Server) follow(opts groups.Options) error {
	var names []string
	for _, c := range s.config.Shares {
		names = append(names, c.Name)
	}
	s.follower = groups.NewFollower(opts, s.config.GroupName())
	return s.follower.Join(cmp.Or(s.opts.Context, context.Background()), names)
}

func (s *Server) startGroups() {
	parts := groups.Parts{Fleet: s.Fleet, Volumes: s.Volumes, Loads: s.Loads}
	if s.leader != nil {
		s.leader.Start(parts)
		s.run("groups", s.leader.Run)
	} else if s.follower != nil {
		s.follower.Start(parts, groups.Hooks{Followed: s.followed, Mourn: s.mourn})
		s.run("groups", s.follower.Run)
	}
}

func (s *Server) callPeer(ctx context.Context, group string, message []byte) ([]byte, error) {
	client, err := s.peerClient(group)
	if err == nil && s.shared != nil {
		err = s.shared.Seat.HoldContext(ctx) // a former owner must not speak for the group
	}
	if err != nil {
		return nil, err
	}
	return client.Peer(ctx, group, message)
}

// peerClient keeps one client, with its connections, for each group.
func (s *Server) peerClient(group string) (*api.Client, error) {
	if client, ok := s.peers.Load(group); ok {
		return client.(*api.Client), nil
	}
	g, found := s.config.Group(group)
	if !found {
		return nil, errors.New("it has a share on record, and is not in the configuration; put it back")
	}
	token, err := access.Fixed(s.serverToken())
	if err != nil {
		return nil, err
	}
	client, err := api.Connect(s.config.API.Scheme()+"://"+g.API.String(), token, s.trust())
	if err == nil {
		s.peers.Store(group, client)
	}
	return client, err
}

// serverToken is needed by a follower before it has the other tokens.
func (s *Server) serverToken() string {
	if s.follower != nil {
		return access.ServerToken(s.shared.Main.Token)
	}
	return s.tokens.Token(access.Server)
}

// Peer answers the server of another group.
func (s *Server) Peer(ctx context.Context, message []byte) ([]byte, error) {
	switch {
	case s.leader != nil:
		return s.leader.Handle(ctx, message)
	case s.follower != nil:
		return s.follower.Handle(ctx, message)
	}
	return nil, report.BadInput("this mds has no `groups`; restart it with the configuration that has them")
}

// spread has the other groups put main's records in force now, and names those that have not.
func (s *Server) spread(ctx context.Context) (warnings []string) {
	for _, a := range s.Fleet.Ask(ctx, fleet.Order{Verb: fleet.CatchUp}, nil) {
		if a.Err != nil {
			warnings = append(warnings, fmt.Sprintf("%v; the change is not in force there until it is back", a.Err))
		}
	}
	return warnings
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
