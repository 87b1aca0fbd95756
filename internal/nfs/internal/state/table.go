package state

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/nfs4"
)

// Limits on what clients can make the server hold.
const (
	MaxClients     = 1 << 16
	MaxSessions    = 16      // per client
	MaxOpens       = 1 << 18 // per client, lock owners included
	MaxLocks       = 1 << 16 // ranges per client
	maxDelegations = 1 << 16 // per client; beyond it none is offered
	// Beyond keptLayouts, a client's layouts are return-on-close, which bounds them by its opens.
	keptLayouts = 1 << 18
)

// Hooks tell the owner of the files what clients have done. They are called with no lock held.
type Hooks interface {
	// Idle says that a client has stopped writing a file, or has let go of one with no name.
	Idle(id namespace.ID)
	// Fence makes sure that a layout which never came back can do no harm.
	Fence(ctx context.Context, id namespace.ID, l Layout) error
	// FenceMissing does so for the write layouts that some clients held before the restart.
	FenceMissing(owners []string) error
}

// Options configure a Table.
type Options struct {
	Namespace *namespace.Namespace
	Lease     time.Duration
	Handle    func(namespace.ID) []byte
	Hooks     Hooks
	Log       *slog.Logger
}

// Table is the state of all clients.
type Table struct {
	opts Options
	boot uint32
	// ctx ends when the server stops, and with it the recalls in tasks.
	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup
	// recording orders the changes to the stored list of clients.
	recording sync.Mutex

	mu          sync.Mutex
	serial      uint64
	clients     map[uint64]*Client
	confirmed   map[string]*Client // by owner
	unconfirmed map[string]*Client
	sessions    map[nfs4.SessionID]*Session
	files       map[namespace.ID]*file
	grace       grace
	// When the server was last seen to be running, and when it last came back from an absence.
	present, forgiven time.Time
}

// New returns an empty table, in its grace period if any client is remembered.
func New(opts Options) (*Table, error) {
	t := &Table{
		opts: opts, boot: opts.Namespace.Boot(), present: time.Now(),
		clients: make(map[uint64]*Client), confirmed: make(map[string]*Client), unconfirmed: make(map[string]*Client),
		sessions: make(map[nfs4.SessionID]*Session), files: make(map[namespace.ID]*file),
	}
	if err := t.startGrace(); err != nil {
		return nil, err
	}
	t.ctx, t.stop = context.WithCancel(context.Background())
	return t, nil
}

// Run ends the grace period and lapsed leases, until ctx ends.
func (t *Table) Run(ctx context.Context) {
	tick := time.NewTicker(min(t.opts.Lease/10, 250*time.Millisecond))
	defer tick.Stop()
	for ctx.Err() == nil {
		select {
		case <-tick.C:
		case <-t.grace.poke:
		case <-ctx.Done():
		}
		now := time.Now() // before the look, so that an absence just after it expires nobody
		t.forgiveAbsence()
		t.endGrace(now)
		t.expireLapsed(now)
	}
	t.mu.Lock()
	t.stop()
	t.mu.Unlock()
	t.tasks.Wait()
}

// spawn starts a background task. The caller holds t.mu.
func (t *Table) spawn(task func()) {
	if t.ctx.Err() == nil {
		t.tasks.Go(task)
	}
}

// persist repeats a durable step until it works. It returns false if the server stopped first.
func (t *Table) persist(what string, step func() error) bool {
	for {
		err := step()
		if err == nil {
			return true
		}
		if t.ctx.Err() == nil {
			t.opts.Log.Warn("cannot "+what+" yet", "error", err)
		}
		if !nap.Sleep(t.ctx, time.Second) {
			return false
		}
	}
}

// file is the state that clients hold on one file. It exists only while there is some.
type file struct {
	id          namespace.ID
	opens       []*open
	delegations []*delegation
	layouts     []*layout
	locks       []heldLock
	waiters     []lockWaiter
	changing    int // operations under way that a new delegation would hide
	unlinking   int // those of them that may take its last name, and must not miss a new open
	// noGrantsUntil keeps layouts off while a change of backing waits for its next try.
	noGrantsUntil time.Time
	unlinked      bool // it has no name, and goes when the last client lets go
}

func (t *Table) file(id namespace.ID) *file {
	f := t.files[id]
	if f == nil {
		f = &file{id: id}
		t.files[id] = f
	}
	return f
}

func (f *file) inUse() bool { return len(f.opens)+len(f.delegations) > 0 }

// tidy follows any loss of state on a file.
func (t *Table) tidy(f *file, wrote bool) {
	if wrote || f.unlinked && !f.inUse() {
		t.spawn(func() { t.opts.Hooks.Idle(f.id) })
	}
	if !f.inUse() && len(f.layouts)+f.changing == 0 && t.files[f.id] == f {
		delete(t.files, f.id)
	}
}

// InUse reports whether a file that is losing its last name must be kept. If so, Idle follows.
func (t *Table) InUse(id namespace.ID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.files[id]
	if f != nil && f.inUse() {
		f.unlinked = true
		return true
	}
	return t.grace.active()
}

// Writing reports whether any client has a file open for writing.
func (t *Table) Writing(id namespace.ID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.files[id]
	return f != nil && slices.ContainsFunc(f.opens, (*open).writes)
}

func remove[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == item })
}
