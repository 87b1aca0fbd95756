package nfs4client

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/xdr"
)

// worthReporting is the least I/O on a file that is told before its layout is returned. Less would cost
// the mds more than the I/O did.
const worthReporting = 1 << 20

// usage is the bytes that have been read and written on a device under one layout.
type usage struct {
	Device        DeviceID
	Read, Written uint64
}

func (u usage) write(w *xdr.Writer, sid nfs4.StateID) {
	wholeFile(w)
	sid.Write(w)
	for _, n := range [...]uint64{min(u.Read, 1), u.Read, min(u.Written, 1), u.Written} { // as one call each
		w.Uint64(n)
	}
	w.Fixed(u.Device[:])
}

// writeUsage encodes a list of ff_iostats4 (RFC 8435, section 9.2.3), with no addresses and no latencies.
func writeUsage(w *xdr.Writer, sid nfs4.StateID, all []usage) {
	var emptyUpdate [3*4 + 2*64 + 12 + 4]byte
	w.Uint32(uint32(len(all)))
	for _, u := range all {
		u.write(w, sid)
		w.Fixed(emptyUpdate[:])
	}
}

// count adds to what has been done under a layout. The caller shares mu.
func (n *node) count(l *heldLayout, device DeviceID, read, written int) {
	n.book.Lock()
	i := slices.IndexFunc(l.usage, func(u usage) bool { return u.Device == device })
	if i < 0 {
		i, l.usage = len(l.usage), append(l.usage, usage{Device: device})
	}
	l.usage[i].Read += uint64(read)
	l.usage[i].Written += uint64(written)
	before := l.unreported
	l.unreported += int64(read + written)
	due := before < worthReporting && l.unreported >= worthReporting
	n.book.Unlock()
	if due {
		n.reportLater()
	}
}

func (n *node) reportLater() {
	if c := n.client; c.opts.ReportEvery > 0 {
		c.locked(func() { c.unreported[n] = true })
	}
}

func (c *Client) keepReporting() {
	tick := time.NewTicker(c.opts.ReportEvery)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			c.reportUsage(c.ctx)
		case <-c.ctx.Done():
			return
		}
	}
}

// reportUsage sends LAYOUTSTATS for the files that have been busy. The figures are running totals, so the next
// report makes up for one that fails.
func (c *Client) reportUsage(ctx context.Context) {
	const filesPerCall = 4
	var busy []*node
	c.locked(func() {
		busy = slices.Collect(maps.Keys(c.unreported))
		clear(c.unreported)
	})
	for some := range slices.Chunk(busy, filesPerCall) {
		stats := new(Compound)
		for _, n := range some {
			n.addStats(stats)
		}
		if len(stats.ops) == 0 || c.opts.Minor == 1 {
			continue
		}
		if err := c.try(ctx, stats); err != nil && !errors.As(err, new(nfs4.Status)) {
			return // the server is away, and each further call would wait for it
		}
	}
}

func (n *node) addStats(to *Compound) {
	if !n.mu.TryRLock() { // the layout is being fetched or returned, which may take long
		n.reportLater()
		return
	}
	defer n.mu.RUnlock()
	n.book.Lock()
	defer n.book.Unlock()
	if l := n.layout; l != nil && len(l.usage) > 0 {
		to.PutFH(n.handle)
		for _, u := range l.usage {
			to.LayoutStats(l.stateID, u.Device, u.Read, u.Written)
		}
		l.unreported = 0
	}
}
