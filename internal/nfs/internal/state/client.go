package state

import (
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
)

// Principal is who set a client up.
type Principal struct {
	Flavor rpc.Flavor
	UID    uint32
}

// Identity is how a client introduces itself.
type Identity struct {
	Owner     string
	Verifier  uint64 // changes when the client restarts
	Principal Principal
	Addr      netip.Addr
	// Origin is empty for a machine, and otherwise tells apart the users who may be behind a
	// connection. One origin never reaches another's clients.
	Origin string
	Host   func() string // names the machine that it runs on, if that has volumes
}

// Client is one incarnation of an NFS client.
type Client struct {
	ID uint64
	Identity
	// StatusLookups counts the times that it has looked up a folder's status file.
	StatusLookups atomic.Uint32
	// WroteThrough is set by its first write through the server, and WroteDirect by its first layout for writing.
	WroteThrough, WroteDirect atomic.Bool

	renewed  atomic.Pointer[time.Time]
	answered atomic.Pointer[time.Time] // a callback
	requests atomic.Int32              // under way; the server's slowness must not cost a lease

	// Table.mu guards the rest.
	confirmed   bool
	reclaimed   bool          // it has sent RECLAIM_COMPLETE
	expired     bool          // it can gain no more state
	gone        chan struct{} // closed when an expired client's state has been released
	sequence    uint32        // of the last CREATE_SESSION
	lastSession *Created      // and its reply
	sessions    []*Session
	states      map[uint64]stateful
	refusals    int // of new state, during grace
	displaced   displacement

	opens, locks, delegations, layouts, revoked int
}

func (c *Client) renew() { c.renewed.Store(new(time.Now())) }

// Exchanged is the outcome of EXCHANGE_ID.
type Exchanged struct {
	ClientID  uint64
	Sequence  uint32
	Confirmed bool
}

// Exchange finds or makes a client record. The cases are those of RFC 8881, section 18.35.4.
func (t *Table) Exchange(who Identity, update bool) (Exchanged, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	who.Owner = who.Origin + who.Owner
	c := t.confirmed[who.Owner]
	if c != nil && c.expired {
		c = nil
	}
	switch {
	case update && c == nil:
		return Exchanged{}, nfs4.ErrNoEnt
	case update && c.Verifier != who.Verifier:
		return Exchanged{}, nfs4.ErrNotSame
	case update && c.Principal != who.Principal:
		return Exchanged{}, nfs4.ErrPerm
	case c != nil && c.Principal != who.Principal:
		if len(c.sessions)+len(c.states) > 0 {
			return Exchanged{}, nfs4.ErrClidInUse
		}
		t.expire(c, "its name was taken over")
	case c != nil && c.Verifier == who.Verifier:
		return Exchanged{c.ID, c.sequence + 1, true}, nil
	}
	if old := t.unconfirmed[who.Owner]; old != nil {
		delete(t.clients, old.ID)
	}
	if len(t.clients) >= MaxClients {
		return Exchanged{}, nfs4.ErrDelay
	}
	t.serial++
	c = &Client{
		ID: uint64(t.boot)<<32 | uint64(uint32(t.serial)), Identity: who,
		states: make(map[uint64]stateful), gone: make(chan struct{}),
	}
	c.renew()
	t.clients[c.ID], t.unconfirmed[who.Owner] = c, c
	return Exchanged{c.ID, 1, false}, nil
}

// DestroyClient forgets a client that holds nothing (RFC 8881, section 18.50).
func (t *Table) DestroyClient(id uint64, origin string) error {
	t.mu.Lock()
	c := t.clients[id]
	switch {
	case c == nil || c.Origin != origin:
		t.mu.Unlock()
		return nfs4.ErrStaleClientID
	case len(c.sessions) > 0 || c.opens > 0:
		t.mu.Unlock()
		return nfs4.ErrClientIDBusy
	}
	t.expire(c, "")
	t.mu.Unlock()
	nap.Until(t.ctx, t.opts.Lease, c.gone)
	return nil
}

// Clients returns the number of clients that have mounted.
func (t *Table) Clients() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.confirmed)
}
