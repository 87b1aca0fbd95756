package server

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/relay"
	"github.com/terracefs/terrace/internal/report"
)

// Groups lists the groups, main first. Without any in the configuration, main has every share.
func (s *Server) Groups() ([]report.Group, error) {
	if s.leader == nil && s.follower == nil {
		return s.configuredGroups(), nil
	}
	placed, err := s.Namespace.Placements()
	return withUnlisted(s.configuredGroups(), placed), err
}

func (s *Server) configuredGroups() []report.Group {
	groups := []report.Group{{Name: config.MainGroup, Shares: []report.Share{}}}
	for _, g := range s.config.Groups {
		if g.Name != config.MainGroup {
			groups = append(groups, report.Group{Name: g.Name, Shares: []report.Share{}})
		}
	}
	for i := range groups {
		g, address := &groups[i], s.APIAddr.String()
		if configured, found := s.config.Group(g.Name); found {
			address = configured.API.String()
		}
		g.API, g.Here = (&url.URL{Scheme: s.config.API.Scheme(), Host: address}).String(), g.Name == s.config.GroupName()
		for _, share := range s.config.AllShares() {
			if cmp.Or(share.Group, config.MainGroup) == g.Name {
				g.Shares = append(g.Shares, report.Share{Name: share.Name, ID: uint16(s.shares[share.Name])})
			}
		}
	}
	return groups
}

// withUnlisted adds the groups that have a share on record and are not in this server's configuration. They
// have no address, so nothing passes for the whole truth without them.
func withUnlisted(groups []report.Group, placed []namespace.Placement) []report.Group {
	for _, p := range placed {
		i := slices.IndexFunc(groups, func(g report.Group) bool { return g.Name == p.Group })
		if i < 0 {
			i, groups = len(groups), append(groups, report.Group{Name: p.Group})
		}
		if groups[i].API == "" {
			groups[i].Shares = append(groups[i].Shares, report.Share{Name: p.Name, ID: uint16(p.ID)})
		}
	}
	return groups
}

// relay lets the API answer for every group.
func (s *Server) relay(local http.Handler) http.Handler {
	transport := api.Transport(s.trust())
	s.onClose((&http.Client{Transport: transport}).CloseIdleConnections)
	return relay.Relay{Local: local, Own: s.config.GroupName(), Groups: s.Groups, Transport: transport}
}
