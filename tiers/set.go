package tiers

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// SetOptions configures a Set.
type SetOptions struct {
	// Interval is the time between probes and Timeout the limit of one: 2 s and 5 s by default.
	Interval, Timeout time.Duration
	Log               *slog.Logger
	// Claimed durably records that a volume carries its marker.
	Claimed func(id uint32) error
}

// Set is a cluster's volumes, each probed on its own.
type Set struct {
	opts    SetOptions
	started time.Time
	ctx     context.Context
	cancel  context.CancelFunc
	probers sync.WaitGroup
	members atomic.Pointer[[]*Member] // by id; replaced, never changed

	mu       sync.Mutex // guards watchers, and orders changes of members
	watchers []func(*Member)
}

// NewSet returns an empty Set.
func NewSet(opts SetOptions) *Set {
	opts.Interval = cmp.Or(opts.Interval, 2*time.Second)
	opts.Timeout = cmp.Or(opts.Timeout, 5*time.Second)
	opts.Log = cmp.Or(opts.Log, slog.Default())
	s := &Set{opts: opts, started: time.Now()}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.members.Store(new([]*Member))
	return s
}

// Add takes over a volume and starts probing it. Unless it is claimed already, it is given its
// marker first; from then on a volume without that marker is refused. If the id is in the set,
// Add returns that member and leaves v alone.
func (s *Set) Add(id uint32, spec Spec, v Volume, claimed bool) *Member {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := s.All()
	at, found := slices.BinarySearchFunc(all, id, compareID)
	if found {
		return all[at]
	}
	m := newMember(s, id, spec, v)
	all = slices.Concat(all[:at], []*Member{m}, all[at:])
	s.members.Store(&all)
	if s.ctx.Err() == nil {
		s.probers.Go(func() { m.monitor(s.ctx, claimed) })
	}
	return m
}

func compareID(m *Member, id uint32) int { return cmp.Compare(m.ID, id) }

// Get returns a member, or nil.
func (s *Set) Get(id uint32) *Member {
	all := s.All()
	if at, found := slices.BinarySearchFunc(all, id, compareID); found {
		return all[at]
	}
	return nil
}

// All returns the members by id. The slice is shared: do not change it.
func (s *Set) All() []*Member { return *s.members.Load() }

// Watch has fn called after a member's first probe and whenever its Up, Lost, Paused or Draining changes. It runs
// under no lock, on the member's prober or in SetLost, and holds that up until it returns.
func (s *Set) Watch(fn func(m *Member)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchers = append(s.watchers, fn)
}

func (s *Set) notify(m *Member) {
	s.mu.Lock()
	watchers := s.watchers
	s.mu.Unlock()
	for _, fn := range watchers {
		fn(m)
	}
}

// Settle returns when every member has been probed once, or ctx ends.
func (s *Set) Settle(ctx context.Context) {
	for _, m := range s.All() {
		for state := m.state.Load(); !state.Probed; state = m.state.Load() {
			select {
			case <-state.changed:
			case <-ctx.Done():
				return
			case <-s.ctx.Done():
				return
			}
		}
	}
}

// Close stops the probes and closes the volumes.
func (s *Set) Close() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.probers.Wait()
	for _, m := range s.All() {
		_ = m.Volume.Close() // whatever was acknowledged is durable already
	}
}
