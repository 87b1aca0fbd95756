package state

import (
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
)

// patience is how long a client may be silent, or sit on a recall: a lease and some slack.
func (t *Table) patience() time.Duration { return t.opts.Lease + t.slack() }

func (t *Table) slack() time.Duration { return min(t.opts.Lease/2, 4*time.Second) }

// awaitStore returns once the namespace answers. While it does not, no reply or callback leaves either.
func (t *Table) awaitStore() {
	_ = t.opts.Namespace.View(0, func(*namespace.View) error { return nil }) // a store that has failed stops the server
}

// forgiveAbsence starts the clients' time anew if the server was frozen or waited for its store, since they
// had no way to renew or to return anything. It returns the end of the last such absence.
func (t *Table) forgiveAbsence() time.Time {
	t.awaitStore()
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if now.Sub(t.present) > t.slack() {
		t.forgive(now)
	}
	t.present = now
	return t.forgiven
}

func (t *Table) forgive(now time.Time) {
	t.forgiven = now
	for _, c := range t.clients {
		c.renew()
	}
	t.grace.extend(now.Add(t.patience()))
}

func (t *Table) expireLapsed(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range t.clients {
		if c.requests.Load() == 0 && now.Sub(*c.renewed.Load()) > t.patience() {
			t.expire(c, "its lease lapsed")
		}
	}
}

// expire cuts a client off at once, and releases its state in the background.
func (t *Table) expire(c *Client, why string) {
	if c.expired {
		return
	}
	c.expired = true
	delete(t.clients, c.ID)
	for _, s := range c.sessions {
		delete(t.sessions, s.ID)
	}
	c.sessions = nil
	if !c.confirmed {
		delete(t.unconfirmed, c.Owner)
		close(c.gone)
		return
	}
	if why != "" && len(c.states) > 0 {
		t.opts.Log.Warn("ending a client's state: "+why, "client", c.Owner, "address", c.Addr)
	}
	var writes []*layout
	for _, s := range c.states {
		if l, ok := s.(*layout); ok && l.Write {
			writes = append(writes, l)
		}
	}
	t.spawn(func() { t.release(c, writes) })
}

// release ends an expired client's state, in an order that a crash cannot upset. Its write layouts
// are fenced first, since the restart fences only for clients that are still remembered. It is
// forgotten next, since it must not reclaim a lock that another client has held meanwhile.
func (t *Table) release(c *Client, writes []*layout) {
	for _, l := range writes {
		if !t.fence(l) {
			return
		}
	}
	forgotten := t.persist("forget a client", func() error {
		t.recording.Lock()
		defer t.recording.Unlock()
		t.mu.Lock()
		awaited := t.grace.awaited[c.Owner]
		t.mu.Unlock()
		return t.opts.Namespace.RememberClient(c.Owner, awaited)
	})
	if !forgotten {
		return
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range c.states {
		switch s := s.(type) {
		case *open:
			t.dropOpen(s)
		case *delegation:
			t.dropDelegation(s)
		case *layout:
			t.dropLayout(s)
		}
	}
	delete(t.confirmed, c.Owner)
	close(c.gone)
}

// fence has a layout fenced, unless it has come back. It returns false if the server stopped first.
func (t *Table) fence(l *layout) bool {
	t.mu.Lock()
	held, granted := slices.Contains(l.file.layouts, l), l.Layout
	t.mu.Unlock()
	return !held || t.persist("fence a client", func() error { return t.opts.Hooks.Fence(t.ctx, l.file.id, granted) })
}
