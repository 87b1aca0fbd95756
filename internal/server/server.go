// Package server wires the parts of the mds together. `mds serve` and tests start it the same way.
//
// Read start.go first: it says what starts, in what order, and why. Each step notes how it is undone, and Close
// undoes them last first, so a start that fails half way needs no code of its own. The other files hold those
// steps, and the answers to the API that take more than one part.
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

// Server is a running mds. Where, Wait and Idle are its Engine's; Check, Scrub and the Fleet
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
	shares map[string]namespace.ShareID              // of all groups
	ports  struct{ nfs, api, nfs3, s3 net.Listener } // a gateway's is nil if it is off
	shared *metastore.Shared                         // nil unless the metadata is in PostgreSQL
	// badFile is why the objectives file is not in force.
	badFile atomic.Pointer[error]

	history         *history.Book
	counters        metrics.Protocols
	mover           *mover.Mover // nil unless it is enabled
	adopter         *adopt.Adopter
	doctor          *doctor.Server
	chores          []*chore
	tokens          *access.Keyring
	apiCert, s3Cert *certs.Pair
	s3Keys          []s3gateway.Key

	// At most one of these is set, and only where there are groups.
	leader   *groups.Leader
	follower *groups.Follower

	peers api.Directory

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

// Shutdown is Close, but first answers the NFS calls in flight.
func (s *Server) Shutdown() error {
	s.orderly.Store(true)
	return s.Close()
}

// finishCalls runs after the API and the S3 gateway have stopped, whose requests may wait for NFS clients.
func (s *Server) finishCalls() {
	if s.orderly.Load() {
		ctx, cancel := context.WithTimeout(context.Background(), api.Parting)
		defer cancel()
		s.calls.Shut(ctx)
	}
}

// Failed delivers the error of a part that has stopped by itself.
func (s *Server) Failed() <-chan error { return s.failed }

func (s *Server) fail(err error) {
	select {
	case s.failed <- err:
	default: // it is to stop anyway
	}
}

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
			s.fail(fmt.Errorf("%s: %w", name, err))
		}
	})
	s.onClose(func() {
		cancel()
		running.Wait()
	})
}
