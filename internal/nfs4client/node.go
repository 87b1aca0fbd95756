package nfs4client

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/nfs4"
)

// recallPatience is how long a recall waits for calls to data servers.
const recallPatience = 2 * time.Second

// node is what a client holds on one file, whichever opens it came by.
type node struct {
	client *Client
	handle Handle
	share  atomic.Pointer[string] // its name, once the file has been opened

	// Client.mu guards these.
	users          int
	opens, writers int
	delegated      *delegation

	// writing is shared by writes, and held alone by a sync. It is held while the mds may be
	// waiting for a recall.
	writing sync.RWMutex
	// dirty says that unstable may hold something.
	dirty atomic.Bool
	// mu is shared to use the layout and held alone to get or return it, so a recall waits for the
	// I/O in flight.
	mu     sync.RWMutex
	layout *heldLayout
	// abort ends the calls to data servers under the latest layout.
	abort atomic.Pointer[context.CancelFunc]
	// book lets those who share mu add to unstable, and to what the layout records.
	book          sync.Mutex
	unstable      []*write
	unstableBytes int
}

type delegation struct {
	id     nfs4.StateID
	change uint64
	size   int64
}

func (c *Client) acquire(h Handle) (n *node) {
	c.locked(func() {
		if c.nodes[h] == nil {
			c.nodes[h] = &node{client: c, handle: h}
		}
		n = c.nodes[h]
		n.users++
	})
	return n
}

// countOpen adds or takes away an open. The caller holds Client.mu.
func (n *node) countOpen(f *File, by int) {
	if n.opens += by; f.access&nfs4.ShareWrite != 0 {
		n.writers += by
	}
}

func (c *Client) release(n *node) {
	c.locked(func() {
		if n.users--; n.users == 0 && n.layout == nil && n.delegated == nil {
			delete(c.nodes, n.handle)
		}
	})
}

// adopt keeps what came with an OPEN. If any layout was returned meanwhile, this one may have been
// too, by a recall that overtook it. It is then dropped, as Linux would.
func (n *node) adopt(opened *Opened, attrs *Attrs, layout *Layout, returnsBefore uint64) {
	if opened.DelegationID != (nfs4.StateID{}) {
		n.client.locked(func() { n.delegated = &delegation{opened.DelegationID, attrs.Change, attrs.Size} })
	}
	n.resized(func(int64) int64 { return attrs.Size })
	n.mu.Lock()
	defer n.mu.Unlock()
	switch l := n.held(); {
	case len(layout.Mirrors) == 0 || n.client.returns.Load() != returnsBefore:
	case l != nil && sameState(l.stateID, layout.StateID) && layout.Mode == nfs4.IORead:
		// Like Linux, go on with the copies that are known until the server recalls them.
		l.stateID.Seq = max(l.stateID.Seq, layout.StateID.Seq)
	default:
		n.keep(layout)
	}
}

// resized keeps the size that the holder of a delegation is asked for.
func (n *node) resized(to func(from int64) int64) {
	n.client.locked(func() {
		if n.delegated != nil {
			n.delegated.size = to(n.delegated.size)
		}
	})
}

// attrsSet follows a SETATTR that has succeeded.
func (n *node) attrsSet(attrs NewAttrs) {
	if attrs.Size != nil {
		n.resized(func(int64) int64 { return *attrs.Size })
	}
}

// closing forgets the writes of an open that could not sync them, and honours return-on-close.
func (n *node) closing(ctx context.Context, f *File, last bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.unstable = slices.DeleteFunc(n.unstable, func(w *write) bool { return w.file == f })
	if l := n.held(); last && l != nil && l.returnOnClose {
		n.giveBack(ctx, l.stateID)
	} else if last && l != nil {
		l.local.close()
	}
}

func (c *Client) answerCallbacks(cb *Callbacks) {
	if cb.Recall == nil {
		cb.Recall = c.recallDelegation
	}
	if cb.LayoutRecall == nil {
		cb.LayoutRecall = c.recallLayout
	}
	if cb.GetAttr == nil {
		cb.GetAttr = c.describeDelegated
	}
}

// recallDelegation has nothing to flush or to claim: every open and every write is sent at once.
func (c *Client) recallDelegation(h Handle, id nfs4.StateID) nfs4.Status {
	c.spawn(func() {
		n := c.acquire(h)
		defer c.release(n)
		c.locked(func() {
			if n.delegated != nil && n.delegated.id == id {
				n.delegated = nil
			}
		})
		_ = c.change(c.ctx, At(h).DelegReturn(id)) // at worst it has gone already
	})
	return nfs4.OK
}

// describeDelegated says that nothing has changed that the server cannot see for itself.
func (c *Client) describeDelegated(h Handle) (change uint64, size int64, status nfs4.Status) {
	status = nfs4.ErrBadHandle
	c.locked(func() {
		if n := c.nodes[h]; n != nil && n.delegated != nil {
			change, size, status = n.delegated.change, n.delegated.size, nfs4.OK
		}
	})
	return change, size, status
}

// recallLayout always promises a return, since the layout's grant may still be on its way.
func (c *Client) recallLayout(h Handle, id nfs4.StateID, _ nfs4.IOMode) nfs4.Status {
	c.spawn(func() {
		n := c.acquire(h)
		defer c.release(n)
		if abort := n.abort.Load(); abort != nil { // a silent data server must not hold up the return
			late := time.AfterFunc(recallPatience, *abort)
			defer late.Stop()
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		n.giveBack(c.ctx, id)
	})
	return nfs4.OK
}
