package nfs4client

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/bypass"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
)

// ErrUnmounted ends the calls on a Client that has been unmounted or abandoned.
var ErrUnmounted = errors.New("the client is no longer mounted")

// Options configure a Client. Callbacks that are set replace the Client's own. A zero Verifier
// is replaced by a random one.
type Options struct {
	Config
	// Root is the path on the server that is mounted.
	Root string
	// DataServer connects to a device that a layout names. If nil, all I/O goes through the mds.
	DataServer func(Device) (DataServer, error)
	// Bypass tries a copy on this host by a descriptor, before its data server.
	Bypass bool
	// Renew is how often the lease is renewed; by default, three times in each.
	Renew time.Duration
	// ReportEvery is how often the mds is told of the I/O under layouts. If zero, only when they are returned.
	ReportEvery time.Duration
	// NoDelegations declines delegations.
	NoDelegations bool
	// Patience bounds the wait for a server that is away or says to try later. Zero is no bound.
	Patience time.Duration
	// MustBeUp makes Mount fail at once if it cannot connect.
	MustBeUp bool
}

// Client is a mount. Its methods are safe for concurrent use, and take paths below its root.
//
// A node's writing lock comes before its mu. Client.mu is a leaf.
type Client struct {
	opts    Options
	root    Handle
	ioSize  int // the most that one READ or WRITE carries
	lease   time.Duration
	renewed atomic.Pointer[time.Time] // when a call that the server answered was sent
	ctx     context.Context           // ends with the mount
	stop    context.CancelCauseFunc
	tasks   sync.WaitGroup
	session atomic.Pointer[Session]
	// recovering holds a token while the session is being replaced.
	recovering  chan struct{}
	owners      atomic.Uint64 // each open has its own
	spareOwners sync.Pool     // of *string: servers keep a record for each owner, so whole-file calls reuse theirs
	returns     atomic.Uint64 // counts layouts given back
	movers      bypass.Borrower

	mu      sync.Mutex
	files   map[*File]bool
	nodes   map[Handle]*node
	servers map[DeviceID]DataServer
	// unreported has the files whose I/O is worth a LAYOUTSTATS.
	unreported map[*node]bool
}

// Mount connects to a server, waiting for it until ctx ends. It does not follow a *Referral.
func Mount(ctx context.Context, opts Options) (*Client, error) {
	c := &Client{
		opts: opts, recovering: make(chan struct{}, 1),
		files: make(map[*File]bool), nodes: make(map[Handle]*node), servers: make(map[DeviceID]DataServer),
		unreported: make(map[*node]bool),
	}
	c.ctx, c.stop = context.WithCancelCause(context.Background())
	c.opts.Verifier = cmp.Or(opts.Verifier, rand.Uint64())
	c.answerCallbacks(&c.opts.Callbacks)
	lookup := new(Compound).PutRootFH().Lookup(split(opts.Root)...)
	root := lookup.GetAttr(nfs4.AttrFileHandle, nfs4.AttrLeaseTime, nfs4.AttrMaxRead, nfs4.AttrMaxWrite)
	err := c.recover(ctx, nil)
	if opts.Minor == 0 && errors.Is(err, nfs4.ErrMinorVersMismatch) {
		c.opts.Minor = 1
		err = c.recover(ctx, nil)
	}
	if err == nil {
		err = c.Do(ctx, lookup)
	}
	if errors.Is(err, nfs4.ErrMoved) {
		err = c.Refer(ctx, "")
	}
	if err != nil {
		c.leave(ctx, err)
		return nil, err
	}
	if c.root = root.Handle; c.Session().Client.Flags&nfs4.ExchangeUsePNFSMDS == 0 {
		c.opts.DataServer = nil
	}
	c.ioSize = int(min(maxIO, cmp.Or(root.Numbers[nfs4.AttrMaxRead], maxIO), cmp.Or(root.Numbers[nfs4.AttrMaxWrite], maxIO)))
	c.lease = max(root.Lease, time.Second)
	c.spawn(func() { c.renew(cmp.Or(opts.Renew, c.lease/3)) })
	if opts.ReportEvery > 0 {
		c.spawn(c.keepReporting)
	}
	return c, nil
}

// leave ends a mount that has failed. A server that gave the refusal is told, or it would wait for this
// client after a restart.
func (c *Client) leave(ctx context.Context, why error) {
	if _, answered := errors.AsType[nfs4.Status](why); answered && c.Session() != nil {
		_ = c.Unmount(ctx) // at worst its lease runs out
	} else {
		c.Abandon()
	}
}

// Root returns the handle of the mounted folder.
func (c *Client) Root() Handle { return c.root }

// Session returns the session now in use.
func (c *Client) Session() *Session { return c.session.Load() }

// Abandon stops the client and tells the server nothing, as if its host had died.
func (c *Client) Abandon() {
	c.locked(func() { c.stop(ErrUnmounted) })
	c.recovering <- struct{}{}
	if s := c.Session(); s != nil {
		s.Close()
	}
	<-c.recovering
	c.tasks.Wait()
	c.movers.Close()
}

// Unmount closes the files that are still open, and has the server forget the client.
func (c *Client) Unmount(ctx context.Context) (err error) {
	defer c.Abandon()
	for _, f := range c.openFiles() {
		err = errors.Join(err, f.Close(ctx))
	}
	// This finds a session that the server still knows, and nothing may start another after it.
	if lost := c.Do(ctx, new(Compound)); lost != nil {
		return errors.Join(err, lost)
	}
	c.reportUsage(ctx)
	c.locked(func() { c.stop(ErrUnmounted) })
	c.tasks.Wait()
	s := c.Session()
	return errors.Join(err,
		s.Conn().Do(ctx, new(Compound).DestroySession(s.ID)),
		s.Conn().Do(ctx, new(Compound).DestroyClientID(s.Client.ClientID)))
}

func (c *Client) locked(fn func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fn()
}

func (c *Client) spawn(task func()) {
	c.locked(func() {
		if c.ctx.Err() == nil {
			c.tasks.Go(task)
		}
	})
}

func (c *Client) openFiles() (files []*File) {
	c.locked(func() {
		for f := range c.files {
			files = append(files, f)
		}
	})
	return files
}

func (c *Client) renew(interval time.Duration) {
	tick := time.NewTicker(interval)
	defer tick.Stop()
	for c.ctx.Err() == nil {
		select {
		case <-tick.C:
		case <-c.Session().Conn().Done(): // without a connection no recall arrives
		case <-c.ctx.Done():
		}
		if err := c.try(c.ctx, new(Compound)); err != nil {
			_ = (&backoff{lastPause}).pause(c.ctx, err)
		}
	}
}

// confirmLease calls the server if the lease may have run out.
func (c *Client) confirmLease(ctx context.Context) error {
	if time.Since(*c.renewed.Load()) < c.lease {
		return nil
	}
	return c.try(ctx, new(Compound))
}

// Do runs a compound, across reconnections and restarts and for as long as the server says to wait.
// After a restart it may run twice.
func (c *Client) Do(ctx context.Context, compound *Compound) error {
	return c.retry(ctx, func() error { return c.try(ctx, compound) })
}

// try runs a compound once. If the session was lost, it starts another and returns errAgain.
func (c *Client) try(ctx context.Context, compound *Compound) error {
	if c.ctx.Err() != nil {
		return ErrUnmounted
	}
	s := c.Session()
	if len(compound.ops) >= int(s.Fore.MaxOps) {
		if err := c.shorten(ctx, compound, int(s.Fore.MaxOps)-1); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.ctx, func() { cancel(ErrUnmounted) })()
	if c.opts.Patience > 0 {
		defer time.AfterFunc(c.opts.Patience, func() { cancel(context.DeadlineExceeded) }).Stop()
	}
	sent := time.Now()
	err := s.insist(ctx, compound)
	if err == nil {
		c.renewed.Store(&sent)
	}
	if compound.Sequenced.Flags&nfs4.SeqCallbackPathDown != 0 {
		_ = s.Conn().Do(ctx, new(Compound).BindConnToSession(s.ID)) // if it fails, the flag comes again
	}
	if !errors.Is(err, nfs4.ErrBadSession) {
		return err
	}
	return cmp.Or(c.recover(ctx, s), errAgain)
}

// change runs a compound that must not run twice within one life of the server.
func (c *Client) change(ctx context.Context, compound *Compound) error {
	compound.CacheThis = true
	return c.Do(ctx, compound)
}

// recover replaces a session that the server no longer knows, unless another caller has.
func (c *Client) recover(ctx context.Context, lost *Session) error {
	select {
	case c.recovering <- struct{}{}:
		defer func() { <-c.recovering }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if c.Session() != lost {
		return nil
	}
	if lost != nil {
		lost.Close()
	}
	return c.retry(ctx, func() error {
		if c.ctx.Err() != nil {
			return ErrUnmounted
		}
		err := c.establish(ctx, lost)
		_, unreachable := errors.AsType[*net.OpError](err)
		if lost == nil && c.opts.MustBeUp && !isAny(err, nfs4.ErrBadSession, nfs4.ErrStaleClientID) {
			return err
		}
		if unreachable || errors.Is(err, rpc.ErrClosed) || isAny(err, nfs4.ErrBadSession, nfs4.ErrStaleClientID) {
			return errors.Join(errAgain, err)
		}
		return err
	})
}

// establish starts a session. If the server has forgotten the client, it reclaims the open files;
// one that it is refused is opened anew when it is next used. Layouts and delegations lapse.
func (c *Client) establish(ctx context.Context, lost *Session) error {
	s, err := Connect(ctx, c.opts.Config)
	if err != nil {
		return err
	}
	if lost == nil || lost.Client.ClientID != s.Client.ClientID {
		err = c.reclaim(ctx, s)
	}
	if err != nil {
		s.Close()
		return err
	}
	c.session.Store(s)
	return nil
}

func (c *Client) reclaim(ctx context.Context, s *Session) error {
	for _, f := range c.openFiles() {
		err := f.claim(nfs4.ClaimPrevious, func(open *Compound) error { return s.insist(ctx, open) })
		if err != nil && (!failedAt(err, nfs4.OpOpen) || passing(err)) {
			return err
		}
	}
	if err := s.insist(ctx, (&Compound{CacheThis: true}).ReclaimComplete()); !errors.Is(err, nfs4.ErrCompleteAlready) {
		return err
	}
	return nil
}
