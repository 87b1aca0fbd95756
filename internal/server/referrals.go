package server

import (
	"net/netip"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/nfs"
)

// referrals returns the other groups' shares, but for any to which main has yet to give an id.
func (s *Server) referrals() (shares []nfs.Share) {
	for _, c := range s.config.Foreign {
		g, _ := s.config.Group(c.Group)
		if id := s.shares[c.Name]; id != 0 {
			shares = append(shares, nfs.Share{ID: id, Name: c.Name, Clients: c.Clients, Secure: c.Secure, Elsewhere: g.NFS})
		} else {
			s.log.Warn("a share of another group is not listed here; restart main with this configuration, and then this mds", "share", c.Name)
		}
	}
	return shares
}

// nfsGroup is empty for main, which clients must know again when it is first given other groups.
func (s *Server) nfsGroup() string {
	if name := s.config.GroupName(); name != config.MainGroup {
		return name
	}
	return ""
}

// foreignBuckets returns the S3 endpoints of the other groups' shares.
func (s *Server) foreignBuckets() map[string]netip.AddrPort {
	endpoints := make(map[string]netip.AddrPort)
	for _, c := range s.config.Foreign {
		g, _ := s.config.Group(c.Group)
		endpoints[c.Name] = g.S3
	}
	return endpoints
}
