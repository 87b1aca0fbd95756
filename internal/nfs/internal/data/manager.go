package data

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/tiers"
)

// sweepTicks is how often open and nameless files are looked at, in case no event came for them.
const sweepTicks = 3

// ErrLost means that no good copy of a file is left.
var ErrLost = errors.New("no good copy of the file is left")

// PlaceFunc chooses a volume for a file with these paths, written from a host.
type PlaceFunc func(share namespace.ShareID, paths []string, host string, need int64, avoid ...namespace.VolumeID) (namespace.VolumeID, error)

// Options configure a Manager.
type Options struct {
	Namespace *namespace.Namespace
	Volumes   *tiers.Set
	Shares    []namespace.ShareID
	Place     PlaceFunc
	// Allowance, unless nil, returns the bytes that a share's quota still lets it add on a volume.
	Allowance func(namespace.ShareID, namespace.VolumeID) int64
	// MaxFiles limits the inodes of shares. Zero is no limit.
	MaxFiles map[namespace.ShareID]int64
	Owners   tiers.OwnerRange
	// Carried hears of the file data that passes through. It must not block.
	Carried func(who Actor, read, written int64)
	// Tick is the unit of the Manager's own pauses: a second by default.
	Tick time.Duration
	// Settle is how long after a failed attempt an object may still appear: two minutes by default.
	Settle time.Duration
	Log    *slog.Logger
}

// Manager looks after the contents of all files.
type Manager struct {
	opts    Options
	ns      *namespace.Namespace
	clients *state.Table
	ahead   *readAhead
	ctx     context.Context // ends when the server stops
	stop    context.CancelFunc
	tasks   sync.WaitGroup
	sweep   chan struct{}

	batchers sync.Map // of *batcher, by batcherKey

	// BytesRead and BytesWritten count the file data that has passed through.
	BytesRead, BytesWritten atomic.Int64

	mu      sync.Mutex // guards the fields below, and the notes of every file
	files   map[namespace.ID]*file
	volumes map[namespace.VolumeID]*volume
	meters  map[namespace.ID]*meter
	drafted map[namespace.ShareID]int64 // bytes in drafts
	homes   map[string]*tiers.Member
	homesOf []*tiers.Member // what homes was built from; nil once one of them has changed
}

// New returns a Manager, which needs Attach before use.
func New(opts Options) *Manager {
	opts.Tick, opts.Settle = cmp.Or(opts.Tick, time.Second), cmp.Or(opts.Settle, 2*time.Minute)
	m := &Manager{
		opts: opts, ns: opts.Namespace, ahead: newReadAhead(), sweep: make(chan struct{}, 1),
		files: make(map[namespace.ID]*file), volumes: make(map[namespace.VolumeID]*volume),
		meters: make(map[namespace.ID]*meter), drafted: make(map[namespace.ShareID]int64),
	}
	m.ctx, m.stop = context.WithCancel(context.Background())
	return m
}

// Attach gives the Manager the table whose hooks it is.
func (m *Manager) Attach(clients *state.Table) {
	m.clients = clients
	m.opts.Volumes.Watch(m.volumeChanged)
}

// Run stocks the pools, and seals and purges files in the background, until ctx ends.
func (m *Manager) Run(ctx context.Context) {
	m.tasks.Go(func() { m.enforceQuotas(ctx) })
	tick := time.NewTicker(sweepTicks * m.opts.Tick)
	defer tick.Stop()
	for ctx.Err() == nil {
		m.tendPools()
		var graceOver <-chan struct{}
		if m.clients.InGrace() {
			graceOver = m.clients.GraceOver()
		} else {
			m.sweepFiles()
		}
		select {
		case <-tick.C:
		case <-m.sweep:
		case <-graceOver:
		case <-ctx.Done():
		}
	}
	m.mu.Lock()
	m.stop()
	m.mu.Unlock()
	m.tasks.Wait()
	m.closePools()
}

// spawn starts a background task, unless the server is stopping. The caller holds m.mu.
func (m *Manager) spawn(task func()) bool {
	if m.ctx.Err() != nil {
		return false
	}
	m.tasks.Go(task)
	return true
}

// Actor is who wants a file's bytes.
type Actor struct {
	Client *state.Client
	// Host is the client's machine, if that has volumes.
	Host string
	From netip.Addr
	Cred namespace.Cred
}

// holderOf returns what Intent.Holder records of a client. It is stored, so it must never change.
func holderOf(owner string) uint64 { return max(xxh3.HashString(owner), namespace.SeveralHolders+1) }

// file is a file that something is being done to, or that the Manager has notes on.
type file struct {
	id    namespace.ID
	gate  sync.RWMutex
	attrs sync.Mutex

	users int
	// tracked is set while the record of the open file can lag only behind its holder's own writes.
	// After a restart, or once a holder has lost touch, it can lag behind anyone's.
	tracked bool
	// synced is the object that the file was created on, for as long as every write to it is known to be durable.
	synced  uint64
	writer  namespace.VolumeID // for Inode.Writer, should the open file be written
	sealing bool               // a goroutine is trying to seal it
	again   bool               // and must look once more
	job     *job
	move    *move
	trouble *trouble
}

func (m *Manager) acquire(id namespace.ID) *file {
	m.mu.Lock()
	defer m.mu.Unlock()
	f := m.files[id]
	if f == nil {
		f = &file{id: id}
		m.files[id] = f
	}
	f.users++
	return f
}

func (m *Manager) release(f *file) {
	m.note(func() {
		f.users--
		m.forgetIfIdle(f)
	})
}

func (m *Manager) forgetIfIdle(f *file) {
	if f.job != nil && f.job.stale() {
		f.job = nil
	}
	if f.move != nil && f.move.stale() {
		f.move = nil
	}
	if f.trouble != nil && f.trouble.stale() {
		f.trouble = nil
	}
	if f.users == 0 && !f.tracked && f.job == nil && f.move == nil && f.trouble == nil {
		delete(m.files, f.id)
	}
}

// note reads or changes the notes on files.
func (m *Manager) note(fn func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	fn()
}

// errRaced aborts a transaction whose file has changed since it was read.
var errRaced = errors.New("the file changed meanwhile")

// changeOpen changes a file that must still be open on the same object.
func (m *Manager) changeOpen(was *namespace.Inode, fn func(*namespace.Tx, *namespace.Inode) error) (*namespace.Inode, error) {
	return m.ns.Change(was.ID, func(tx *namespace.Tx, ino *namespace.Inode) error {
		if ino.Intent == nil || ino.Copies[0].Object != was.Copies[0].Object {
			return errRaced
		}
		return fn(tx, ino)
	})
}

// changeSealed changes a file that must still be sealed at the same version.
func (m *Manager) changeSealed(was *namespace.Inode, fn func(*namespace.Tx, *namespace.Inode) error) (*namespace.Inode, error) {
	return m.ns.Change(was.ID, func(tx *namespace.Tx, ino *namespace.Inode) error {
		if !ino.SealedAt(was.Version) {
			return errRaced
		}
		return fn(tx, ino)
	})
}

// unraced runs fn again for as long as it loses races, each of which someone else has won.
func unraced(fn func() error) error {
	for {
		if err := fn(); !errors.Is(err, errRaced) {
			return err
		}
	}
}
