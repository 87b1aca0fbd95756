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
	// Guest is set if another server gives the volumes their markers. Claimed then fails until it has recorded that.
	Guest bool
}

// Set is a cluster's volumes, each probed on its own.
type Set struct {
	opts    SetOptions
	started time.Time
	ctx     context.Context
	cancel  context.CancelFunc
	probers sync.WaitGroup
	members atomic.Pointer[[]*Member] // by id; replaced, never changed
	removed sync.Map                  // of *Member, by id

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
	ctx, cancel := context.WithCancel(s.ctx)
	m.stop = cancel
	all = slices.Concat(all[:at], []*Member{m}, all[at:])
	s.members.Store(&all)
	if s.ctx.Err() == nil {
		s.probers.Go(func() { m.monitor(ctx, claimed) })
	}
	return m
}

func compareID(m *Member, id uint32) int { return cmp.Compare(m.ID, id) }

// Get returns a member, even one that was removed, or nil.
func (s *Set) Get(id uint32) *Member {
	all := s.All()
	if at, found := slices.BinarySearchFunc(all, id, compareID); found {
		return all[at]
	}
	removed, _ := s.removed.Load(id)
	m, _ := removed.(*Member)
	return m
}

// Remove takes a volume out of All for good, and stops its probes. Get still finds it, as Lost,
// because files may name it as their writer. The caller closes its Volume. If the id was never added,
// spec describes it.
func (s *Set) Remove(id uint32, spec Spec) {
	s.mu.Lock()
	m := s.Get(id)
	if m == nil {
		m = newMember(s, id, spec, noVolume{})
	} else {
		m.stop()
	}
	m.change(func(state *memberState) {
		state.Health = Health{Lost: true, Removed: true, Probed: true, Since: state.Since}
	})
	s.removed.Store(id, m)
	s.members.Store(new(slices.DeleteFunc(slices.Clone(s.All()), func(other *Member) bool { return other == m })))
	s.mu.Unlock()
	s.notify(m)
}

// All returns the members by id. The slice is shared: do not change it.
func (s *Set) All() []*Member { return *s.members.Load() }

// Watch has fn called after a member's first probe, whenever its Up, Lost, Paused, Draining or RouteFailures
// changes, and when it is removed.
// It runs under no lock, on the member's prober or in the call that made the change, and holds that up.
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
