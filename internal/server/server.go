// Package server wires the parts of the mds together. `mds serve` and tests start it the same way.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/adopt"
	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/audit"
	"github.com/terracefs/terrace/internal/backup"
	"github.com/terracefs/terrace/internal/certs"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/datadir"
	"github.com/terracefs/terrace/internal/doctor"
	"github.com/terracefs/terrace/internal/groups"
	"github.com/terracefs/terrace/internal/history"
	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/metastore"
	"github.com/terracefs/terrace/internal/metrics"
	"github.com/terracefs/terrace/internal/mover"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs"
	"github.com/terracefs/terrace/internal/policies"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/s3gateway"
	"github.com/terracefs/terrace/internal/tiers"
)

// settle is how long the start waits for the volumes' first answers.
const settle = 500 * time.Millisecond

// Options configures a Server. All but Config may be left out.
type Options struct {
	// Config may have port 0 in its addresses. If it has groups, it is for main unless it comes from ForGroup.
	Config *config.Config
	Log    *slog.Logger

	// Context ends the wait of a standby, and the wait for a PostgreSQL that does not answer.
	Context context.Context

	Bolt   kv.BoltOptions
	Remote kv.RemoteOptions
	// Open is called once for each volume, in place of tiers.Open. The mover inside the mds uses the
	// same volumes.
	Open func(tiers.Spec, tiers.Marker) (tiers.Volume, error)
	// ProbeInterval and ProbeTimeout are those of tiers.SetOptions.
	ProbeInterval, ProbeTimeout time.Duration
	Timing                      policies.Timing
	// ScanPatience and ScanMemory are Patience and MaxSeen of adopt.Options.
	ScanPatience time.Duration
	ScanMemory   int
	// PeerPatience is how long the server of another group has to show that it is there.
	PeerPatience time.Duration
}

// Server is a running mds. Where, Wait, Apply and Idle are its Engine's; Check and Scrub
// its Auditor's; Backup its Keeper's.
type Server struct {
	*policies.Engine
	*audit.Auditor
	*backup.Keeper

	Namespace *namespace.Namespace
	Volumes   *tiers.Set
	NFS       *nfs.Server
	// NFSAddr and APIAddr are where it listens.
	NFSAddr, APIAddr net.Addr
	NFS3Addr         net.Addr // nil if that gateway is off
	// Token is the admin's, as it was at the start.
	Token string
	// S3 and S3Addr are nil unless the gateway is configured.
	S3     *s3gateway.Gateway
	S3Addr net.Addr

	opts   Options
	config *config.Config
	log    *slog.Logger
	shares map[string]namespace.ShareID // of all groups
	shared *metastore.Shared            // nil unless the metadata is in PostgreSQL
	// badFile is why the objectives file is not in force.
	badFile atomic.Pointer[error]

	history         *history.Book
	counters        metrics.Protocols
	mover           *mover.Mover // nil unless it is enabled
	tokens          *access.Keyring
	apiCert, s3Cert *certs.Pair

	// At most one of these is set, and only where there are groups.
	leader   *groups.Leader
	follower *groups.Follower
	peers    sync.Map // of *api.Client, by group

	adopter *adopt.Adopter
	doctor  *doctor.Server
	chores  []*chore
	failed  chan error
	calls   rpc.Gate
	orderly atomic.Bool    // set by Shutdown
	closers []func() error // to run last first
	close   func() error
}

// Start returns once the mds answers. The caller closes it.
func Start(opts Options) (*Server, error) {
	s := &Server{opts: opts, config: opts.Config, log: cmp.Or(opts.Log, slog.Default()), failed: make(chan error, 1)}
	s.close = sync.OnceValue(func() (err error) {
		for _, closer := range slices.Backward(s.closers) {
			err = errors.Join(err, closer())
		}
		return err
	})
	if err := s.start(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close stops the mds, and returns when it has stopped.
func (s *Server) Close() error { return s.close() }

// Failed delivers the error of a part that has stopped by itself.
func (s *Server) Failed() <-chan error { return s.failed }

func (s *Server) onClose(fn func()) {
	s.closers = append(s.closers, func() error {
		fn()
		return nil
	})
}

// run keeps a part running until Close reaches it.
func (s *Server) run(name string, part func(context.Context) error) {
	ctx, cancel := context.WithCancel(s.calls.Context(context.Background()))
	var running sync.WaitGroup
	running.Go(func() {
		if err := part(ctx); err != nil && ctx.Err() == nil {
			select {
			case s.failed <- fmt.Errorf("%s: %w", name, err):
			default:
			}
		}
	})
	s.onClose(func() {
		cancel()
		running.Wait()
	})
}

func (s *Server) start() (err error) {
	if s.config, err = s.config.ForGroup(s.config.GroupName()); err != nil {
		return err
	}
	lock, err := datadir.Lock(s.config.Data)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, lock.Close)
	if err := s.loadCertificates(); err != nil { // a standby should not learn of a bad one at its takeover
		return err
	}
	if err := s.awaitOwnership(); err != nil {
		return err
	}
	// A port that is taken should stop the start before anything has changed.
	nfsListener, err := s.listen("nfs", s.config.NFS.Listen)
	if err != nil {
		return err
	}
	apiListener, err := s.listen("api", s.config.API.Listen)
	if err != nil {
		return err
	}
	startNFS3, err := s.listenNFS3()
	if err != nil {
		return err
	}
	startS3, err := s.prepareS3()
	if err != nil {
		return err
	}
	s.NFSAddr, s.APIAddr = nfsListener.Addr(), apiListener.Addr()
	for _, step := range []func() error{s.openNamespace, s.succeed, s.openShares, s.openTokens, s.openHistory, s.openVolumes, s.openKeeper, s.openEngine, s.openNFS, s.openAdopter} {
		if err := step(); err != nil {
			return err
		}
	}
	s.doctor = s.newDoctor()
	s.Auditor = &audit.Auditor{Namespace: s.Namespace, Volumes: s.Volumes, Clients: s.NFS, Log: s.log}

	// The order is the reverse of the one in which they stop.
	s.run("nfs", func(ctx context.Context) error { return s.NFS.Serve(ctx, nfsListener) })
	s.Start(s.NFS)
	s.onClose(s.Engine.Close)
	startNFS3()
	s.onClose(s.finishCalls)
	if s.config.Mover.Enabled {
		s.mover = s.newMover()
		s.run("mover", s.mover.Run)
		s.run("bypass", s.lendDescriptors)
	}
	if err := s.startChores(); err != nil {
		return err
	}
	s.startAdopter()
	startS3()
	s.noteStart()
	handler := api.Handler(s, s.Engine, s.apiOptions())
	s.run("api", func(ctx context.Context) error {
		return api.Serve(ctx, s.apiCert.Listener(apiListener), handler, s.log)
	})
	return nil
}

func (s *Server) listen(key, address string) (net.Listener, error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; free the port, or change %s.listen in the configuration", err, key)
	}
	s.onClose(func() { _ = l.Close() }) // its server may have closed it
	return s.underLease(l), nil
}

func (s *Server) openNamespace() error {
	store, err := s.openStore()
	if err != nil {
		return err
	}
	if s.Namespace, err = namespace.Open(store, time.Now); err != nil {
		return err
	}
	return nil
}

func (s *Server) owners() tiers.OwnerRange {
	ids := s.config.NFS.OwnerIDs
	if ids == (config.IDRange{}) {
		return tiers.DefaultOwners
	}
	return tiers.OwnerRange{First: ids.First, Count: ids.Last - ids.First + 1}
}

func (s *Server) openEngine() (err error) {
	limits := make(map[namespace.ShareID]policies.Limits)
	for _, c := range s.config.Shares {
		if len(c.Quota)+len(c.Volumes) > 0 {
			limits[s.shares[c.Name]] = policies.Limits{Quota: c.Quota, Volumes: c.Volumes}
		}
	}
	s.Engine, err = policies.New(policies.Options{
		Namespace: s.Namespace, Volumes: s.Volumes, Owners: s.owners(), Limits: limits,
		RepairAfter: s.config.RepairAfter, DeleteAfter: s.config.DeleteAfter, KeepSince: s.keepSince,
		Timing: s.opts.Timing, Log: s.log,
	})
	if err != nil {
		return err
	}
	s.onClose(s.Engine.Close)
	if s.follower != nil {
		return s.followed()
	}
	if err = s.Reload(); err == nil {
		return nil
	}
	// With earlier objectives to fall back on, serving files matters more. With none, nothing would be kept safe.
	if inForce, _ := s.Objectives(); inForce.Text == "" {
		return err
	}
	s.log.Error("the objectives in force stay in force", "error", err)
	return nil
}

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
