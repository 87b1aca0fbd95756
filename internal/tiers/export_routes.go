package tiers

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/nfs3"
)

const (
	// routeTimeout leaves a probe the time to mount by another address.
	routeTimeout = 2 * time.Second
	// routeMisses is how many probes in a row an address may leave unanswered, as a busy server does.
	routeMisses = 2
)

// route is one of the several addresses that an admin has given an export. Clients are sent there only
// while the marker shows through it.
type route struct {
	*export  // by this address alone
	address  netip.Addr
	misses   atomic.Int32
	failures atomic.Int64
	probing  atomic.Bool
}

func (e *export) addRoutes() {
	if len(e.target.Addresses) < 2 {
		return
	}
	for _, address := range e.target.Addresses {
		r := &route{export: &export{name: e.name, marker: e.marker, identity: e.identity, target: e.target}, address: address.Unmap()}
		r.target.Addresses = []netip.Addr{address}
		r.ctx, r.cancel = context.WithCancel(e.ctx)
		e.routes = append(e.routes, r)
	}
}

func (r *route) failed() bool { return r.misses.Load() >= routeMisses }

func (r *route) probe() {
	if r.probing.Swap(true) {
		return
	}
	defer r.probing.Store(false)
	ctx, cancel := context.WithTimeout(r.ctx, routeTimeout)
	defer cancel()
	wasLive := r.current.Load() != nil && !r.failed()
	switch err := r.run(ctx, repeatable, func(m *mounted) error { return r.checkMarker(ctx, m) }); {
	case err == nil:
		r.misses.Store(0)
	case errors.Is(err, context.DeadlineExceeded):
		r.misses.Store(min(r.misses.Load()+1, routeMisses))
	default:
		r.misses.Store(routeMisses)
	}
	if wasLive && r.failed() {
		r.failures.Add(1)
	}
}

func (e *export) routeFailures() (sum int) {
	for _, r := range e.routes {
		sum += int(r.failures.Load())
	}
	return sum
}

// probeRoutes waits only for the addresses that have not failed, unless all have. If the export is
// mounted by one that has, and another answers, it is mounted afresh.
func (e *export) probeRoutes() {
	var probes sync.WaitGroup
	some := len(e.liveRoutes()) > 0
	for _, r := range e.routes {
		if r.failed() && some {
			go r.probe()
		} else {
			probes.Go(r.probe)
		}
	}
	probes.Wait()
	if m, live := e.current.Load(), e.liveRoutes(); m != nil && len(live) > 0 &&
		!slices.ContainsFunc(live, func(a netip.AddrPort) bool { return a == m.Addresses[0] }) {
		m.Close()
	}
}

func (e *export) liveRoutes() (live []netip.AddrPort) {
	for _, r := range e.routes {
		if m := r.current.Load(); m != nil && !r.failed() {
			live = append(live, m.Addresses[0])
		}
	}
	return live
}

// mountTarget has the addresses that failed last, and the rest in any order, which spreads the movers.
func (e *export) mountTarget() nfs3.Target {
	if len(e.routes) == 0 {
		return e.target
	}
	var good, failed []netip.Addr
	for _, i := range rand.Perm(len(e.routes)) {
		if r := e.routes[i]; r.failed() {
			failed = append(failed, r.address)
		} else {
			good = append(good, r.address)
		}
	}
	target := e.target
	target.Addresses = slices.Concat(good, failed)
	return target
}
