package nfs

import (
	"context"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
)

// heldEvery is how many leases pass between two reports of the files that are delegated.
const heldEvery = 10

// Observer hears which files are in use, as far as the server can see that.
type Observer interface {
	// Used is on the path of reads, and must not block. The host is empty if it has no volumes.
	Used(id namespace.ID, host string)
	// Held lists files that clients can open without asking. It may take its time.
	Held(ids []namespace.ID)
}

// used tells the observer that this client reads a file.
func (c *compound) used(id namespace.ID) {
	if c.opts.Observer != nil && c.lastUsed != id {
		c.lastUsed = id
		c.opts.Observer.Used(id, c.client.Host())
	}
}

func (s *Server) reportHeld(ctx context.Context) {
	tick := time.NewTicker(heldEvery * s.opts.Lease)
	defer tick.Stop()
	for s.opts.Observer != nil {
		select {
		case <-tick.C:
			s.opts.Observer.Held(s.state.Delegated())
		case <-ctx.Done():
			return
		}
	}
}
