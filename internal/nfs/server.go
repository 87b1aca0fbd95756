package nfs

import (
	"cmp"
	"context"
	"crypto/cipher"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/data"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/traffic"
)

const defaultLease = 30 * time.Second

// Share is a tree that clients may mount as /Name.
type Share struct {
	ID   namespace.ShareID
	Name string
	// Clients lists the networks that may mount it. With none, only loopback may.
	Clients []netip.Prefix
	// RootSquash turns root into nobody. If nil, it does so except from loopback.
	RootSquash *bool
	ReadOnly   bool
	// Secure believes only privileged ports about who the user is.
	Secure bool
	// MaxFiles limits the files, folders and links in it, as namespace.Usage counts them. Zero is no limit.
	MaxFiles int64
	// Elsewhere, if set, is the NFS address of another server that has the share. Clients are referred to it.
	Elsewhere netip.AddrPort
}

// Placer chooses where files are written.
type Placer interface {
	// Place returns a writable volume with need bytes free, for a file that a host is writing. Paths
	// are below the share's root. Errors wrap tiers.ErrFull or tiers.ErrUnreachable.
	Place(share namespace.ShareID, paths []string, host string, need int64, avoid ...namespace.VolumeID) (namespace.VolumeID, error)
}

// Options configure a Server. Lease, Owners and Log have defaults.
type Options struct {
	Namespace *namespace.Namespace
	Volumes   *tiers.Set
	Shares    []Share
	Placer    Placer
	Observer  Observer // may be nil
	Steward   Steward  // if nil, there are no quotas on bytes and no status files
	Lease     time.Duration
	// DelegateTimes lets the holder of a write delegation keep the file's times. That saves a round
	// trip for each utimes(2), but a time so set can be lost: see docs/nfs.md.
	DelegateTimes bool
	// Addresses are the server's own, which clients are told that they may trunk.
	Addresses []netip.Addr
	// Group tells this server from those that it refers clients to. At most one of them may leave it empty.
	Group string
	// Timed, unless it is nil, hears of each operation: its number and status in RFC 8881, and how long it took.
	Timed func(op, status uint32, took time.Duration)
	// Tick and Settle are for tests, and mean what they do in policies.Timing.
	Tick, Settle time.Duration
	Owners       tiers.OwnerRange
	Log          *slog.Logger
}

// Server serves one namespace.
type Server struct {
	opts      Options
	ns        *namespace.Namespace
	shares    map[namespace.ShareID]*Share
	referrals map[namespace.ShareID]*Share // the shares that are elsewhere
	cluster   uint32                       // in fsids and device ids
	handles   cipher.Block
	state     *state.Table
	data      *data.Manager
	users     localUsers
	asides    asides
	shunned   shunned
	words     *statusWords
	gateway   *gateway
	traffic   *traffic.Meter
	callers   callers

	nextPages     chan nextPage
	volumeChanges atomic.Uint64
	crowd         atomic.Int32 // compounds under way that create a small file whole
}

// New prepares a server. The grace period, if there is one, starts now.
func New(opts Options) (*Server, error) {
	opts.Lease = cmp.Or(opts.Lease, defaultLease)
	opts.Owners = cmp.Or(opts.Owners, tiers.DefaultOwners)
	opts.Log = cmp.Or(opts.Log, slog.Default())
	s := &Server{
		opts: opts, ns: opts.Namespace, shares: make(map[namespace.ShareID]*Share), referrals: make(map[namespace.ShareID]*Share),
		cluster: uint32(xxh3.HashString(opts.Namespace.Cluster())), words: newStatusWords(opts.Steward),
		nextPages: make(chan nextPage, aheadQueue), traffic: traffic.New(),
	}
	contents := data.Options{
		Namespace: s.ns, Volumes: opts.Volumes, Place: opts.Placer.Place, Owners: opts.Owners, Log: opts.Log,
		Tick: opts.Tick, Settle: opts.Settle, MaxFiles: make(map[namespace.ShareID]int64), Carried: s.carried,
	}
	for _, share := range opts.Shares {
		if share.absent() {
			s.referrals[share.ID] = &share
			continue
		}
		s.shares[share.ID], contents.MaxFiles[share.ID] = &share, share.MaxFiles
		contents.Shares = append(contents.Shares, share.ID)
	}
	if opts.Steward != nil {
		contents.Allowance = opts.Steward.Allowance
	}
	s.data = data.New(contents)
	var err error
	if s.handles, err = handleCipher(s.ns); err != nil {
		return nil, err
	}
	s.state, err = state.New(state.Options{Namespace: s.ns, Lease: opts.Lease, Handle: s.handle, Hooks: s.data, Log: opts.Log})
	if err != nil {
		return nil, err
	}
	s.data.Attach(s.state)
	s.gateway = newGateway(s)
	opts.Volumes.Watch(func(*tiers.Member) { s.volumeChanges.Add(1) })
	return s, nil
}

// Serve answers clients on l, and seals and purges files in the background, until ctx ends.
// It is called once.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	var background sync.WaitGroup
	defer background.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	background.Go(func() { s.state.Run(ctx) })
	background.Go(func() { s.data.Run(ctx) })
	background.Go(func() { s.listAhead(ctx) })
	background.Go(func() { s.reportHeld(ctx) })
	return rpc.Serve(ctx, guardedListener{l, s}, s.handler(ctx))
}

// Recall returns once no client can use an object that a file no longer names, and steers readers
// to a copy on their own host. It may take as long as a lease, or the grace period.
func (s *Server) Recall(ctx context.Context, id namespace.ID) error { return s.data.Recall(ctx, id) }

// Alter runs a change to a file that comes from outside NFS, and sees to it that no
// client goes on with what it had cached.
func (s *Server) Alter(ctx context.Context, id namespace.ID, change func() error) error {
	var done func()
	err := later.Retry(ctx, func() (err error) {
		done, err = s.state.BeginChange(nil, id)
		return err
	})
	if err != nil {
		return err
	}
	defer done()
	if err := change(); err != nil {
		return err
	}
	return s.Recall(ctx, id)
}

// InUse reports whether a client has a file open, or may yet reclaim it. It does not block.
func (s *Server) InUse(id namespace.ID) bool { return s.state.InUse(id) }

// SealLost seals the files that were open on a volume which has been declared lost.
func (s *Server) SealLost(ctx context.Context, volume namespace.VolumeID) error {
	return s.data.SealLost(ctx, volume)
}

// Evacuate moves every file that is open for writing on a volume to another, which the Placer
// chooses. It returns once none is open there, or with what is in the way. It may be called again
// at any time.
func (s *Server) Evacuate(ctx context.Context, volume namespace.VolumeID) error {
	return s.data.Evacuate(ctx, volume)
}

// Stats describes a running server.
type Stats struct {
	// BytesRead and BytesWritten count the file data that has passed through the server.
	BytesRead, BytesWritten int64
	Clients                 int
	Grace                   bool
}

// Stats returns the server's counters.
func (s *Server) Stats() Stats {
	return Stats{s.data.BytesRead.Load(), s.data.BytesWritten.Load(), s.state.Clients(), s.state.InGrace()}
}
