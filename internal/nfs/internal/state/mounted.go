package state

import (
	"net/netip"
	"time"
)

// displacement records that a client has ended the state of one with its name at another address.
type displacement struct {
	from netip.Addr
	at   time.Time
}

// Mounted describes a client that has a session.
type Mounted struct {
	Identity
	Connections int
	// Displaced is where the live client was whose name this one has lately taken.
	Displaced netip.Addr
}

// Mounted lists the clients that have a session.
func (t *Table) Mounted() []Mounted {
	// Two hosts with one name take turns at least once a lease. A host that has changed its address does so once.
	const leases = 4
	t.mu.Lock()
	defer t.mu.Unlock()
	var all []Mounted
	for _, c := range t.confirmed {
		if len(c.sessions) == 0 {
			continue
		}
		m := Mounted{Identity: c.Identity}
		for _, conn := range c.sessions[len(c.sessions)-1].conns {
			if conn.Err() == nil {
				m.Connections++
			}
		}
		if time.Since(c.displaced.at) < leases*t.opts.Lease {
			m.Displaced = c.displaced.from
		}
		all = append(all, m)
	}
	return all
}
