package state

import (
	"maps"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/nfs4"
)

// leaseSetting stores the longest lease that a remembered client may be counting on.
const leaseSetting = "nfs/lease"

const promptRefusals = 2

// grace is the time after a restart in which clients reclaim what they held (RFC 8881, 8.4.2).
type grace struct {
	over chan struct{} // closed at its end
	poke chan struct{} // asks Run to see whether it can end

	awaited  map[string]bool // owners that have yet to finish reclaiming
	deadline time.Time
	limit    time.Time // clients that are busy reclaiming push the deadline, up to here
	closing  bool      // reclaims are refused, and new state is not yet granted
}

func (g *grace) active() bool {
	select {
	case <-g.over:
		return false
	default:
		return true
	}
}

func (g *grace) extend(to time.Time) {
	if to.After(g.deadline) {
		g.deadline = to
	}
}

func (t *Table) startGrace() error {
	ns := t.opts.Namespace
	owners, err := ns.Clients()
	if err != nil {
		return err
	}
	stored, err := ns.Setting(leaseSetting)
	if err != nil {
		return err
	}
	previous, _ := time.ParseDuration(string(stored))
	length := t.patience() + max(previous-t.opts.Lease, 0)
	t.grace = grace{
		over: make(chan struct{}), poke: make(chan struct{}, 1), awaited: make(map[string]bool),
		deadline: time.Now().Add(length), limit: time.Now().Add(2 * length),
	}
	for _, owner := range owners {
		t.grace.awaited[owner] = true
	}
	if len(owners) == 0 {
		close(t.grace.over)
		previous = 0
	} else {
		t.opts.Log.Info("waiting for clients to reclaim their state", "clients", len(owners), "at_most", length)
	}
	return ns.SetSetting(leaseSetting, []byte(max(previous, t.opts.Lease).String()))
}

func (t *Table) endGrace(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	g := &t.grace
	if !g.active() || g.closing || len(g.awaited) > 0 && now.Before(g.deadline) {
		return
	}
	g.closing = true
	missing := slices.Collect(maps.Keys(g.awaited))
	t.spawn(func() {
		if t.persist("end the grace period", func() error { return t.giveUpOn(missing) }) {
			t.opts.Log.Info("the grace period is over", "clients_missing", len(missing))
			close(g.over)
		}
	})
}

// giveUpOn forgets the clients that did not come back, once they are fenced.
func (t *Table) giveUpOn(missing []string) error {
	if len(missing) > 0 {
		if err := t.opts.Hooks.FenceMissing(missing); err != nil {
			return err
		}
	}
	t.recording.Lock()
	defer t.recording.Unlock()
	for _, owner := range missing {
		t.mu.Lock()
		stillMissing := t.grace.awaited[owner]
		t.mu.Unlock()
		if !stillMissing {
			continue
		}
		if err := t.opts.Namespace.RememberClient(owner, false); err != nil {
			return err
		}
	}
	t.mu.Lock()
	clear(t.grace.awaited)
	t.mu.Unlock()
	return t.opts.Namespace.SetSetting(leaseSetting, []byte(t.opts.Lease.String()))
}

// ReclaimComplete records that a client reclaims no more, and may hold state (section 18.51).
func (t *Table) ReclaimComplete(c *Client) error {
	t.recording.Lock()
	defer t.recording.Unlock()
	t.mu.Lock()
	reclaimed, expired := c.reclaimed, c.expired
	t.mu.Unlock()
	switch {
	case expired:
		return nfs4.ErrBadSession
	case reclaimed:
		return nfs4.ErrCompleteAlready
	}
	if err := t.opts.Namespace.RememberClient(c.Owner, true); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	c.reclaimed = true
	delete(t.grace.awaited, c.Owner)
	nap.Wake(t.grace.poke)
	return nil
}

// InGrace reports whether clients may still be reclaiming.
func (t *Table) InGrace() bool { return t.grace.active() }

// GraceOver is closed when the grace period ends.
func (t *Table) GraceOver() <-chan struct{} { return t.grace.over }

// AfterGrace returns a later.Error until the grace period is over.
func (t *Table) AfterGrace() error {
	if t.grace.active() {
		return &later.Error{Why: "clients are reclaiming their state", Ready: t.grace.over}
	}
	return nil
}

// Admit says whether a client may now take new state, or reclaim old.
func (t *Table) Admit(c *Client, reclaim bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.admit(c, reclaim)
}

func (t *Table) admit(c *Client, reclaim bool) error {
	g := &t.grace
	switch {
	case c.expired:
		return nfs4.ErrExpired
	case reclaim && (c.reclaimed || !g.awaited[c.Owner] || g.closing):
		return nfs4.ErrNoGrace
	case reclaim:
		if busy := time.Now().Add(t.opts.Lease / 4); busy.Before(g.limit) {
			g.extend(busy)
		}
	case !c.reclaimed:
		return nfs4.ErrGrace
	case g.active():
		// A client that asks once or twice hears at once. One that keeps asking is made to wait here:
		// each refusal doubles Linux's pause, and it would sleep long past the end.
		if !g.closing && len(g.awaited) > 0 && c.refusals < promptRefusals {
			c.refusals++
			return nfs4.ErrGrace
		}
		return t.AfterGrace()
	}
	return nil
}

// Reclaimed reports whether a client has sent RECLAIM_COMPLETE.
func (t *Table) Reclaimed(c *Client) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return c.reclaimed
}
