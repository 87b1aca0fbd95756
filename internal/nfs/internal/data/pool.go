package data

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/tiers"
)

// A cluster with more pools than this, one for each share on each volume, stocks them on first use.
const maxEagerPools = 1024

// pool is a share's empty backing files on one volume, which can be given back.
type pool struct {
	m     *Manager
	share namespace.ShareID
	stock *tiers.Pool

	mu      sync.Mutex
	owned   map[uint64]bool // reserved, and not handed out
	retired bool
}

func (m *Manager) pool(v *volume, share namespace.ShareID) *pool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if v.pools[share] != nil {
		return v.pools[share]
	}
	p := &pool{m: m, share: share, owned: make(map[uint64]bool)}
	p.stock = tiers.NewPool(tiers.PoolOptions{
		Member: v.Member, Owners: m.opts.Owners,
		Reserve: func(n int) ([]uint64, error) {
			objects, err := m.reserve(share, v, n)
			p.own(true, objects...)
			return objects, err
		},
		Abandon: func(objects []uint64) {
			p.own(false, objects...)
			m.abandon(share, m.opts.Settle, objects...)
		},
	})
	if v.pools[share] = p; m.ctx.Err() != nil { // closePools has been, or soon will be
		go p.stock.Close()
	}
	return p
}

// own notes whether objects are the pool's to give back, and reports whether it is still in use.
func (p *pool) own(owned bool, objects ...uint64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, object := range objects {
		if owned {
			p.owned[object] = true
		} else if !p.retired {
			delete(p.owned, object)
		}
	}
	return !p.retired
}

func (p *pool) take(ctx context.Context) (tiers.Backing, error) {
	b, err := p.stock.Take(ctx)
	if !p.own(false, b.ID) {
		return b, &later.Error{Why: "the volume has just been closed"}
	}
	return b, err
}

// giveBack returns an object that no file came to name.
func (p *pool) giveBack(b tiers.Backing) {
	if p.own(true, b.ID) {
		p.stock.Return(b)
	} else {
		p.m.abandon(p.share, 0, b.ID)
	}
}

// retire stops the filling, and has what is in stock deleted.
func (p *pool) retire() {
	p.mu.Lock()
	p.retired = true
	p.mu.Unlock()
	p.stock.Close()
	p.mu.Lock()
	objects := slices.Collect(maps.Keys(p.owned))
	p.mu.Unlock()
	p.m.abandon(p.share, 0, objects...)
}

// tendPools gives pools to the volumes that take new files, and retires those of the others.
func (m *Manager) tendPools() {
	wanted := func(v *volume) bool { h := v.Health(); return v.writable != nil && !h.Lost && !h.Closed() }
	m.note(func() {
		for _, v := range m.volumes {
			for share, p := range v.pools {
				if !wanted(v) && m.spawn(p.retire) {
					delete(v.pools, share)
				}
			}
		}
	})
	members := m.opts.Volumes.All()
	if len(members)*len(m.opts.Shares) > maxEagerPools {
		return
	}
	for _, member := range members {
		for _, share := range m.opts.Shares {
			if v := m.volume(namespace.VolumeID(member.ID)); v != nil && wanted(v) {
				m.pool(v, share)
			}
		}
	}
}

func (m *Manager) closePools() {
	var pools []*pool
	m.note(func() {
		for _, v := range m.volumes {
			pools = slices.AppendSeq(pools, maps.Values(v.pools))
		}
	})
	for _, p := range pools {
		p.stock.Close()
	}
}
