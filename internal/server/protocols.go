package server

import (
	"context"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/metrics"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs"
	"github.com/terracefs/terrace/internal/nfs3gateway"
	"github.com/terracefs/terrace/internal/s3gateway"
	"github.com/terracefs/terrace/internal/tiers"
)

func (s *Server) openNFS() (err error) {
	var shares []nfs.Share
	for _, c := range s.config.Shares {
		shares = append(shares, nfs.Share{
			ID: s.shares[c.Name], Name: c.Name, Clients: c.Clients, RootSquash: c.RootSquash, ReadOnly: c.ReadOnly, Secure: c.Secure,
			MaxFiles: c.MaxFiles,
		})
	}
	s.counters = metrics.NewProtocols()
	s.NFS, err = nfs.New(nfs.Options{
		Namespace: s.Namespace, Volumes: s.Volumes, Placer: s.Engine, Observer: s.Engine, Steward: s.Engine,
		Shares: append(shares, s.referrals()...), Group: s.nfsGroup(),
		Lease: s.config.NFS.Lease, Tick: s.opts.Timing.Tick, Settle: s.opts.Timing.Settle, Owners: s.owners(), Log: s.log,
		Timed: s.counters.NFS.Observe, DelegateTimes: s.config.NFS.DelegateTimes, Addresses: s.config.NFS.Addresses,
	})
	return err
}

func (s *Server) owners() tiers.OwnerRange {
	ids := s.config.NFS.OwnerIDs
	if ids == (config.IDRange{}) {
		return tiers.DefaultOwners
	}
	return tiers.OwnerRange{First: ids.First, Count: ids.Last - ids.First + 1}
}

// nfsGroup is empty for main, which clients must know again when it is first given other groups.
func (s *Server) nfsGroup() string {
	if name := s.config.GroupName(); name != config.MainGroup {
		return name
	}
	return ""
}

func (s *Server) startNFS3() {
	if s.ports.nfs3 == nil {
		return
	}
	s.run("nfs3", func(ctx context.Context) error {
		return nfs3gateway.Serve(ctx, s.ports.nfs3, s.NFS.Door(), s.counters.NFS3.Count, s.log)
	})
	s.log.Info("serving NFSv3", "address", s.NFS3Addr)
}

func (s *Server) loadS3Keys() error {
	if s.config.S3.Listen == "" {
		return nil
	}
	for _, k := range s.config.S3.Keys {
		secret, err := k.Secret()
		if err != nil {
			return err
		}
		s.s3Keys = append(s.s3Keys, s3gateway.Key{ID: k.ID, Secret: secret, Cred: namespace.Cred{UID: k.UID, GID: k.GID}, Umask: k.Umask})
	}
	return nil
}

func (s *Server) startS3() {
	if s.ports.s3 == nil {
		return
	}
	door := s.NFS.Door()
	s.S3 = s3gateway.New(s.Namespace, door, s.s3Keys, s.counters.S3.Count, s.log)
	s.S3.Endpoints = s.foreignBuckets()
	s.run("s3 uploads", s.S3.Run)
	s.run("s3", func(ctx context.Context) error {
		return api.Serve(ctx, s.s3Cert.Listener(door.Guard(s.ports.s3)), s.S3, s.log)
	})
	s.log.Info("serving S3", "address", s.S3Addr)
}
