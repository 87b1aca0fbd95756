package server

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/metastore"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/postgres"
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

// succeed takes over from the mds that last served from PostgreSQL.
func (s *Server) succeed() error {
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

func (s *Server) storeWarnings() (warnings []string) {
	for _, m := range s.Volumes.All() {
		if s.shared != nil && strings.HasPrefix(m.Spec.URL, "/") && !m.Health().Lost {
			warnings = append(warnings, fmt.Sprintf(
				"volume %s is a folder, which a standby on another machine cannot reach unless it has the same one mounted; export it by NFS", m.Spec.Name))
		}
	}
	return slices.Concat(warnings, s.standbyWarnings(), s.droppedGroupWarnings())
}

// droppedGroupWarnings names the shares whose group has been taken out of the configuration. Their data stays.
func (s *Server) droppedGroupWarnings() (warnings []string) {
	if s.leader == nil {
		return nil
	}
	all, _ := s.Namespace.Placements() // the rest of the status fails too
	for _, p := range all {
		if _, listed := s.config.Group(p.Group); !listed && p.Made && isForeignToMain(p) {
			warnings = append(warnings, fmt.Sprintf("share %s is in group %s, which is not in the configuration, so no volume can be removed; "+
				"put both back, and see `mds migrate share --help`", p.Name, p.Group))
		}
	}
	return warnings
}

// underLease keeps what a listener's connections send from leaving while another mds may own the shares.
func (s *Server) underLease(l net.Listener) net.Listener {
	if s.shared == nil {
		return l
	}
	return leasedListener{l, s.shared.Seat}
}

type leasedListener struct {
	net.Listener
	seat *postgres.Seat
}

func (l leasedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	open, closed := context.WithCancel(context.Background())
	return &leasedConn{conn, l.seat, open, closed}, nil
}

type leasedConn struct {
	net.Conn
	seat   *postgres.Seat
	open   context.Context
	closed context.CancelFunc
}

func (c *leasedConn) Write(p []byte) (int, error) {
	if err := c.seat.HoldContext(c.open); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// WriteBuffers lets a reply and its data leave in one system call.
func (c *leasedConn) WriteBuffers(parts net.Buffers) error {
	err := c.seat.HoldContext(c.open)
	if err == nil {
		_, err = parts.WriteTo(c.Conn)
	}
	return err
}

func (c *leasedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}
