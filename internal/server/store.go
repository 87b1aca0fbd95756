package server

import (
	"cmp"
	"context"
	"time"

	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/metastore"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/regroup"
)

// ownerSetting names the mds that serves from PostgreSQL, until it has stopped in good order.
const ownerSetting = "server/owner"

// awaitOwnership returns once this mds owns the shares and their service address.
func (s *Server) awaitOwnership() (err error) {
	if s.config.Store == "" {
		return nil
	}
	ctx := cmp.Or(s.opts.Context, context.Background())
	if err := s.runHook(hookDown); err != nil { // a crash may have left the address here
		return err
	}
	if s.shared, err = metastore.OpenShared(ctx, s.config, s.opts.Remote, s.log); err != nil {
		return err
	}
	s.closers = append(s.closers, s.shared.Close)
	s.run("metadata", func(ctx context.Context) error {
		select {
		case <-s.shared.Seat.Done():
		case <-ctx.Done():
		}
		return s.shared.Seat.Err()
	})
	return s.takeAddress()
}

func (s *Server) openNamespace() error {
	store, err := s.openStore()
	if err != nil {
		return err
	}
	s.Namespace, err = namespace.Open(store, time.Now)
	return err
}

func (s *Server) openStore() (kv.Store, error) {
	if s.shared != nil {
		return s.shared, nil
	}
	store, err := metastore.OpenBolt(s.config.Data, s.opts.Bolt)
	if err == nil {
		s.closers = append(s.closers, store.Close)
	}
	return store, err
}

// succeedLastOwner takes over from the mds that last served from PostgreSQL.
func (s *Server) succeedLastOwner() error {
	if err := regroup.Check(s.Namespace); err != nil || s.shared == nil {
		return err
	}
	last, err := s.Namespace.Setting(ownerSetting)
	if err == nil && last != nil && string(last) != s.shared.Holder {
		err = s.taintProxied()
	}
	if err != nil {
		return err
	}
	if err := s.Namespace.SetSetting(ownerSetting, []byte(s.shared.Holder)); err != nil {
		return err
	}
	// If this fails, the next owner only takes more care.
	s.onClose(func() { _ = s.Namespace.SetSetting(ownerSetting, nil) })
	return nil
}

// taintProxied has the open files whose objects the last owner has changed go on in fresh objects. It may only
// be frozen, between a look at its lease and a write to a volume.
func (s *Server) taintProxied() error {
	shares, err := s.Namespace.Shares()
	if err != nil {
		return err
	}
	for _, share := range shares {
		if err := s.Namespace.Taint(share.ID, func(i *namespace.Intent) bool { return i.Proxied }); err != nil {
			return err
		}
	}
	return nil
}

// shareSecret returns the secret of main's first owner, which all servers have.
func (s *Server) shareSecret(offered string) (string, error) {
	if secret := s.shared.Main.Token; secret != "" {
		return secret, nil
	}
	if err := s.shared.Seat.Join(s.Namespace.Cluster()); err != nil {
		return "", err
	}
	return s.shared.Seat.Token(offered)
}

// DatabaseCalls counts the calls to PostgreSQL.
func (s *Server) DatabaseCalls() int64 {
	if s.shared == nil {
		return 0
	}
	return s.shared.Seat.Calls()
}
