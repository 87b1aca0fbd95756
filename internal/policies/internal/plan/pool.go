package plan

import (
	"cmp"
	"math"
	"slices"
	"sync"
)

// pool is a set of volumes to choose from.
type pool struct {
	members []*volume // by index
	tiers   []group   // fastest first
	// grades has, for each quality, the volumes of one tier and as many nines, the most nines first.
	grades [len(qualityNames)]func() []group
	hosts  func() []group // by failure domain
}

// group is volumes that are equally good for some purpose.
type group []*volume

func byIndex(a, b *volume) int { return a.index - b.index }

func faster(a, b *volume) int { return cmp.Compare(a.Tier.Rank(), b.Tier.Rank()) }

func newPool(members []*volume) *pool {
	lazily := func(order func(a, b *volume) int) func() []group {
		return sync.OnceValue(func() []group { return groupBy(members, order) })
	}
	p := &pool{members: members, tiers: groupBy(members, faster)}
	p.hosts = lazily(func(a, b *volume) int { return cmp.Compare(a.domain, b.domain) })
	for q := range p.grades {
		p.grades[q] = lazily(func(a, b *volume) int { return cmp.Or(cmp.Compare(b.nines[q], a.nines[q]), faster(a, b)) })
	}
	return p
}

// poolCache builds each pool when it is first needed.
type poolCache struct{ pools sync.Map }

func (c *poolCache) get(key string, members func() []*volume) *pool {
	cached, _ := c.pools.Load(key)
	p, ok := cached.(*pool)
	if !ok {
		p = newPool(members())
		c.pools.Store(key, p)
	}
	return p
}

func groupBy(members []*volume, order func(a, b *volume) int) []group {
	sorted := slices.Clone(members)
	slices.SortStableFunc(sorted, order)
	var groups []group
	start := 0
	for i := range sorted {
		if i+1 == len(sorted) || order(sorted[i], sorted[i+1]) != 0 {
			groups, start = append(groups, sorted[start:i+1]), i+1
		}
	}
	return groups
}

func (p *pool) has(v *volume) bool {
	_, found := slices.BinarySearchFunc(p.members, v.index, func(m *volume, index int) int { return m.index - index })
	return found
}

// forNines orders the pool so that the fewest copies reach the nines: first the volumes that
// have enough alone, fastest first, and then the others, the most nines first.
func (p *pool) forNines(q quality, nines float64) []group {
	groups := slices.Clone(p.grades[q]())
	enough := 0
	for enough < len(groups) && groups[enough][0].nines[q] >= nines {
		enough++
	}
	slices.SortStableFunc(groups[:enough], func(a, b group) int { return cmp.Compare(a[0].Tier.Rank(), b[0].Tier.Rank()) })
	return groups
}

// pick chooses a volume that is Up and eligible from the first group that has one.
func pick(groups []group, key uint64, eligible func(*volume) bool) *volume {
	for _, g := range groups {
		if v := g.pick(mix(key), eligible); v != nil {
			return v
		}
	}
	return nil
}

// choices is how many of the luckiest volumes compete by load. A few choices are enough to even
// out a burst, where one alone leaves some hosts with twice the mean.
const choices = 4

// pick is weighted rendezvous hashing: each volume draws u in (0, 1) from the key, and scores
// free / -ln(u). Of the best few, that whose host has the least on its way wins, and then the
// highest score. While nothing is under way, keys thus spread in proportion to free space.
func (g group) pick(key uint64, eligible func(*volume) bool) *volume {
	var best [choices]*volume
	var scores [choices]float64 // falling
	for _, v := range g {
		u := (float64(int64(mix(key^v.seed)>>12)) + 0.5) / (1 << 52)
		free := float64(v.free.Load())
		// As -ln(u) >= 1-u, nearly all volumes lose here, before the costly tests.
		if free <= scores[choices-1]*(1-u) || v.State != Up || !eligible(v) {
			continue
		}
		score := free / -math.Log(u)
		for i := range choices {
			if score > scores[i] {
				v, best[i], score, scores[i] = best[i], v, scores[i], score
			}
		}
	}
	for _, v := range best[1:] {
		if v != nil && v.load.Load() < best[0].load.Load() {
			best[0] = v
		}
	}
	return best[0]
}

// mix is the SplitMix64 step: every bit of the result depends on every bit of x.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
