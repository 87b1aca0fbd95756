package tiers

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/nap"
)

// probeGap keeps a flood of suspicions from becoming a flood of probes.
const probeGap = 20 * time.Millisecond

// Health is what is known of a volume.
type Health struct {
	Up   bool
	Lost bool
	// Removed is set, with Lost, once the volume has left its Set.
	Removed bool
	// PausedUntil is the end of a planned outage, and zero once that has passed.
	PausedUntil time.Time
	// Draining is set while everything is to leave the volume.
	Draining bool
	// Adopted is set for a source, and TakeOver if its files may be deleted.
	Adopted, TakeOver bool
	// Since is when Up last changed; at first, when the set started.
	Since time.Time
	// Probed says that a first probe has ended.
	Probed bool
	// Err is why probes fail.
	Err error
	// Space is from the last probe that succeeded.
	Space Space
	// RouteFailures is that of the Endpoint, at the same probe.
	RouteFailures int
}

// Paused reports whether the volume may go away at any moment, for a time.
func (h Health) Paused() bool { return !h.PausedUntil.IsZero() }

// Closed reports whether the volume is to be given no new data.
func (h Health) Closed() bool { return h.Paused() || h.Draining || h.Adopted }

// Member is a volume in a Set.
type Member struct {
	ID     uint32
	Spec   Spec
	Volume Volume

	set       *Set
	host      hostIdentity
	stop      context.CancelFunc // ends the probes
	suspected chan struct{}
	running   chan probeResult // of a probe that has outlived its timeout; the prober's own

	mu    sync.Mutex // orders changes of state
	state atomic.Pointer[memberState]

	others atomic.Pointer[Load]
}

// memberState is replaced, never changed.
type memberState struct {
	Health
	resolved []netip.AddrPort // where an export's server was found
	changed  chan struct{}    // closed when Up, Lost or Probed next changes
}

type probeResult struct {
	space Space
	err   error
}

func newMember(s *Set, id uint32, spec Spec, v Volume) *Member {
	m := &Member{ID: id, Spec: spec, Volume: v, set: s, host: identify(spec), stop: func() {}, suspected: make(chan struct{}, 1)}
	m.state.Store(&memberState{Health: Health{Since: s.started, Adopted: spec.Source != ""}, changed: make(chan struct{})})
	return m
}

// Health returns the member's state now.
func (m *Member) Health() Health { return m.state.Load().Health }

// Suspect asks for a probe now. It never blocks.
func (m *Member) Suspect() { nap.Wake(m.suspected) }

// SetLost records an admin's verdict. A lost volume is never Up, whatever its probes say.
func (m *Member) SetLost(lost bool) {
	m.update(func(s *memberState) { s.Lost = lost })
}

// SetPaused records the end of a planned outage. The caller passes zero when that has come.
func (m *Member) SetPaused(until time.Time) {
	m.update(func(s *memberState) { s.PausedUntil = until })
}

// SetDraining records that everything is to leave the volume, or no longer.
func (m *Member) SetDraining(draining bool) {
	m.update(func(s *memberState) { s.Draining = draining })
}

// SetTakeOver allows or forbids deleting files from an adopted source.
func (m *Member) SetTakeOver(on bool) {
	if v, ok := m.Volume.(interface{ setTakeOver(bool) }); ok && on != m.Health().TakeOver {
		v.setTakeOver(on)
		m.update(func(s *memberState) { s.TakeOver = on })
		m.Suspect() // whether it may be empty has changed
	}
}

func (m *Member) update(change func(*memberState)) {
	old, next, notable := m.change(change)
	if next.Up != old.Up || next.Lost != old.Lost || next.Probed != old.Probed {
		m.log(next)
	}
	if notable {
		m.set.notify(m)
	}
}

// change reports whether the watchers should hear of it.
func (m *Member) change(change func(*memberState)) (before, after Health, notable bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	old := m.state.Load()
	next := *old
	change(&next)
	next.Up = next.Probed && next.Err == nil && !next.Lost
	if next.Up != old.Up {
		next.Since = time.Now()
	}
	notable = next.Up != old.Up || next.Lost != old.Lost || next.Probed != old.Probed ||
		next.Paused() != old.Paused() || next.Draining != old.Draining || next.RouteFailures != old.RouteFailures
	if notable {
		next.changed = make(chan struct{})
	}
	m.state.Store(&next)
	if notable {
		close(old.changed)
	}
	return old.Health, next.Health, notable
}

func (m *Member) log(h Health) {
	switch log := m.set.opts.Log.With("volume", m.Spec.Name); {
	case h.Lost:
		log.Warn("volume is lost")
	case h.Up:
		log.Info("volume is up")
	case h.Err != nil:
		log.Warn("volume is down", "error", h.Err)
	}
}

// monitor probes until ctx ends.
func (m *Member) monitor(ctx context.Context, claimed bool) {
	var wasSlow bool
	for {
		space, err := m.probe(ctx, claimed)
		if ctx.Err() != nil {
			return
		}
		if err == nil && !claimed {
			err = m.recordClaim()
			claimed = err == nil
		}
		// A busy volume misses a probe now and then, so one timeout only brings on the next.
		slow := errors.Is(err, context.DeadlineExceeded)
		if slow && !wasSlow && m.Health().Up {
			m.Suspect()
		} else {
			m.record(space, err)
		}
		wasSlow = slow

		gap := min(probeGap, m.set.opts.Interval)
		if !nap.Sleep(ctx, gap) || !nap.Until(ctx, m.set.opts.Interval-gap, m.suspected) {
			return
		}
	}
}

// probe keeps to the timeout even when a dying disk blocks a system call, and never has two
// probes running.
func (m *Member) probe(ctx context.Context, claimed bool) (Space, error) {
	ctx, cancel := context.WithTimeout(ctx, m.set.opts.Timeout)
	defer cancel()
	check := m.Volume.Claim
	if claimed || m.set.opts.Guest {
		check = m.Volume.Probe
	}
	for fresh := false; ; {
		if m.running == nil {
			done := make(chan probeResult, 1)
			m.running, fresh = done, true
			go func() {
				space, err := check(ctx)
				done <- probeResult{space, err}
			}()
		}
		select {
		case r := <-m.running:
			m.running = nil
			// A late success counts; a late failure is likely the old timeout's.
			if r.err == nil || fresh && ctx.Err() == nil {
				return r.space, r.err
			}
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return Space{}, fmt.Errorf("volume %s: %w: no answer in %v: %w",
				m.Spec.Name, ErrUnreachable, m.set.opts.Timeout, ctx.Err())
		}
	}
}

func (m *Member) recordClaim() error {
	if m.set.opts.Claimed == nil {
		return nil
	}
	if err := m.set.opts.Claimed(m.ID); err != nil {
		return fmt.Errorf("volume %s: recording its claim: %w", m.Spec.Name, err)
	}
	return nil
}

func (m *Member) record(space Space, err error) {
	var at Endpoint
	if direct, ok := m.Volume.(interface{ Endpoint() Endpoint }); ok && err == nil {
		at = direct.Endpoint()
	}
	if at.RouteFailures > m.Health().RouteFailures {
		m.set.opts.Log.Warn("an address of a volume has failed", "volume", m.Spec.Name, "answering", at.Routes)
	}
	m.update(func(s *memberState) {
		s.Probed, s.Err = true, err
		if err == nil {
			s.Space, s.resolved, s.RouteFailures = space, at.Addresses, at.RouteFailures
		}
	})
}
