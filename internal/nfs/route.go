package nfs

import (
	"encoding/binary"
	"iter"
	"maps"
	"net/netip"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/tiers"
)

// shunTime is how long Linux avoids a device that it could not reach.
const shunTime = 2 * time.Minute

// deviceID names a route to a volume. Clients cache what an id stands for, so another route has another id.
type deviceID [deviceIDSize]byte

func (id deviceID) volume() namespace.VolumeID {
	return namespace.VolumeID(binary.BigEndian.Uint32(id[:]))
}

// route is one way to a volume. Linux keeps to the first address of a device that connects, so to be
// spread over several, clients are given a device for each.
type route struct {
	addresses []netip.AddrPort
	rdmaPort  uint16 // unless zero, to be tried before TCP
}

// routesBy yields the routes by each of some addresses, or with none, by all of a volume's.
func routesBy(addresses []netip.AddrPort, at tiers.Endpoint) iter.Seq[route] {
	return func(yield func(route) bool) {
		for i := range max(len(addresses), 1) {
			list := at.Addresses
			if len(addresses) > 0 {
				list = addresses[i : i+1]
			}
			if !yield(route{list, 0}) || at.RDMAPort != 0 && !yield(route{list, at.RDMAPort}) {
				return
			}
		}
	}
}

func (s *Server) deviceID(volume namespace.VolumeID, r route) (id deviceID) {
	text := binary.BigEndian.AppendUint16(make([]byte, 0, 64), r.rdmaPort)
	for _, a := range r.addresses {
		text = a.AppendTo(text)
	}
	binary.BigEndian.PutUint32(id[:], uint32(volume))
	binary.BigEndian.PutUint32(id[4:], s.cluster)
	binary.BigEndian.PutUint64(id[8:], xxh3.Hash(text))
	return id
}

// routeOf finds the route that an id stands for, whether or not it works now.
func (s *Server) routeOf(id deviceID) (route, tiers.Endpoint, bool) {
	at, known := s.data.Endpoint(id.volume())
	for _, addresses := range [...][]netip.AddrPort{nil, at.Addresses} {
		for r := range routesBy(addresses, at) {
			if known && s.deviceID(id.volume(), r) == id {
				return r, at, true
			}
		}
	}
	return route{}, at, false
}

// deviceFor chooses the client's route to a copy: one that it has not failed on, by RDMA unless the
// copy is on its own host, and among equals by a hash of the client and the object.
func (c *compound) deviceFor(to namespace.Copy) (best deviceID) {
	at, _ := c.data.Endpoint(to.Volume)
	if at.RDMAPort != 0 {
		if member := c.opts.Volumes.Get(uint32(to.Volume)); member != nil && member.Spec.Host == c.actor().Host {
			at.RDMAPort = 0
		}
	}
	var bestScore uint64
	for r := range routesBy(at.Routes, at) {
		const unshunned, byRDMA = 1 << 63, 1 << 62
		id := c.deviceID(to.Volume, r)
		score := xxh3.HashSeed(id[:], c.client.ID*0x9e3779b97f4a7c15^to.Object) >> 2
		if r.rdmaPort != 0 {
			score |= byRDMA
		}
		if !c.shunned.has(c.client.ID, id) {
			score |= unshunned
		}
		if score >= bestScore {
			best, bestScore = id, score
		}
	}
	return best
}

// shunned remembers which client has lately failed to reach which device.
type shunned struct {
	mu    sync.RWMutex
	until map[clientDevice]time.Time
	swept time.Time
}

type clientDevice struct {
	client uint64
	device deviceID
}

func (s *shunned) add(client uint64, device deviceID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if s.until == nil {
		s.until = make(map[clientDevice]time.Time)
	}
	if now.Sub(s.swept) > shunTime {
		maps.DeleteFunc(s.until, func(_ clientDevice, until time.Time) bool { return until.Before(now) })
		s.swept = now
	}
	s.until[clientDevice{client, device}] = now.Add(shunTime)
}

func (s *shunned) has(client uint64, device deviceID) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	until, ok := s.until[clientDevice{client, device}]
	return ok && time.Now().Before(until)
}
