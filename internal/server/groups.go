package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/fleet"
	"github.com/terracefs/terrace/internal/groups"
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

func (s *Server) follow(opts groups.Options) error {
	var names []string
	for _, c := range s.config.Shares {
		names = append(names, c.Name)
	}
	// It has no tokens before it has joined, but main's database has the secret.
	if err := s.listPeers(access.ServerToken(s.shared.Main.Token)); err != nil {
		return err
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

// listPeers prepares the calls to the other groups' servers, which take the token that all servers have.
func (s *Server) listPeers(token string) error {
	if s.peers.Own = s; len(s.config.Groups) == 0 {
		return nil
	}
	all := s.configuredGroups()
	credential, err := access.Fixed(token)
	if err != nil {
		return err
	}
	if s.peers.Entry, err = api.Connect(all[0].API, credential, s.trust()); err != nil {
		return err
	}
	return s.peers.Learn(all)
}

func (s *Server) callPeer(ctx context.Context, group string, message []byte) ([]byte, error) {
	client := s.peers.Client(group)
	if client == nil {
		return nil, errors.New("it has a share on record, and is not in the configuration; put it back")
	}
	if s.shared != nil {
		if err := s.shared.Seat.HoldContext(ctx); err != nil { // a former owner must not speak for the group
			return nil, err
		}
	}
	return client.Peer(ctx, group, message)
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
