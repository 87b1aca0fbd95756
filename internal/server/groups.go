package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/bypass"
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

// askOwner is Vouch for any group's share: a volume's descriptors have one lender on its host.
func (s *Server) askOwner(ctx context.Context, q bypass.Question) (bypass.Verdict, error) {
	for _, share := range s.config.Foreign {
		if share.Name == q.Request.Share {
			owner, err := s.peerClient(share.Group)
			if err != nil {
				return bypass.Verdict{}, err
			}
			return owner.Vouch(ctx, q)
		}
	}
	return s.Vouch(ctx, q)
}
