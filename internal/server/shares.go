package server

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/backup"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/groups"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs"
)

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

// Shares returns the names of the shares, of all groups.
func (s *Server) Shares() ([]string, error) {
	shares, err := s.Namespace.Shares()
	names := []string{}
	for _, share := range shares {
		names = append(names, share.Name)
	}
	for _, share := range s.config.Foreign {
		names = append(names, share.Name)
	}
	return names, err
}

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

// foreignBuckets returns the S3 endpoints of the other groups' shares.
func (s *Server) foreignBuckets() map[string]netip.AddrPort {
	endpoints := make(map[string]netip.AddrPort)
	for _, c := range s.config.Foreign {
		g, _ := s.config.Group(c.Group)
		endpoints[c.Name] = g.S3
	}
	return endpoints
}
