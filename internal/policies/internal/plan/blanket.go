package plan

import (
	"slices"

	"github.com/terracefs/terrace/internal/objectives"
)

// blanket asks for a copy on every host of a pool, apart from the hosts that are Gone.
type blanket placement

// mayServe reports whether a volume can be given a copy, now or when it is back.
func mayServe(v *volume) bool { return v.State != Gone && !v.Adopted }

func (p *planner) addBlankets(objs []*objectives.Objective) {
	for _, o := range objs {
		for _, s := range slices.Concat(o.PlaceOnEvery, filter(o.PlaceOn, objectives.Selector.IsReaders)) {
			pl := placement{o.Name, s.String(), s.IsWriter(), p.cluster.resolve(s, p.file)}
			if s.IsReaders() || slices.ContainsFunc(pl.pool.members, mayServe) {
				p.blankets = append(p.blankets, blanket(pl))
			} else {
				p.placements = append(p.placements, pl) // so that no host at all is not taken for success
			}
		}
	}
}

// lacking returns the hosts on which none of the copies is in the pool.
func (b blanket) lacking(copies []*volume) []group {
	served := make(map[int]bool, len(copies))
	for _, v := range copies {
		if b.pool.has(v) {
			served[v.domain] = true
		}
	}
	return filter(b.pool.hosts(), func(host group) bool { return !served[host[0].domain] && slices.ContainsFunc(host, mayServe) })
}

func (p *planner) awaitsHost(b blanket) bool {
	return slices.ContainsFunc(b.lacking(filter(p.counted, p.bans.allow)), func(host group) bool {
		return slices.ContainsFunc(host, p.welcome)
	})
}

// hostPlacements returns what the blankets ask of v's host.
func (p *planner) hostPlacements(v *volume) (all []placement) {
	for _, b := range p.blankets {
		if b.pool.has(v) {
			drives := filter(b.pool.members, func(o *volume) bool { return o.domain == v.domain })
			all = append(all, placement{objective: b.objective, what: "every host of " + b.what, pool: newPool(drives)})
		}
	}
	return all
}

// fanOut adds the next wave of a blanket's copies. Only the first comes from outside the pool. After
// that each host that has the file passes it to one other at a time, so their number doubles.
func (p *planner) fanOut(b blanket) {
	seeds := filter(p.good, b.pool.has)
	idle, wave := p.idle(seeds), 0
	switch {
	case len(seeds) > 0:
		wave = len(idle)
	case !slices.ContainsFunc(p.future[len(p.counted):], b.pool.has):
		wave = 1
	}
	var stuck []*volume
	key := mix(p.file.ID)
	// Each file starts at a host of its own, which spreads a folder's first copies.
	for _, host := range rotated(b.lacking(p.relied), key) {
		suits := func(v *volume) bool { return v.State == Up && p.takes(v) && p.bans.allow(v) }
		switch {
		case !slices.ContainsFunc(host, suits):
			stuck = append(stuck, host...)
		case wave > 0:
			v := pick(groupBy(host, faster), p.file.ID, suits)
			if v == nil {
				continue // a concurrent debit, or an earlier host of the wave, took the room
			}
			p.addCopy(v)
			if wave--; len(seeds) > 0 {
				p.readFrom(idle[wave], v)
			}
		}
	}
	if len(stuck) > 0 {
		slices.SortFunc(stuck, byIndex)
		p.blockf("%q asks for a copy on every host of %s, but %s", b.objective, b.what, p.whyNoTarget(stuck))
	}
}

// idle returns the seeds that are not being read for this file. A small wave takes them from the
// end, where the newest copies are, which have been read least.
func (p *planner) idle(seeds []*volume) []*volume {
	busy := make(map[uint32]bool, len(p.file.Reading))
	for _, id := range p.file.Reading {
		busy[id] = true
	}
	for _, id := range p.plan.From {
		busy[id] = true
	}
	return filter(seeds, func(v *volume) bool { return !busy[v.ID] })
}

func (p *planner) readFrom(source, target *volume) {
	if p.plan.From == nil {
		p.plan.From = make(map[uint32]uint32)
	}
	p.plan.From[target.ID] = source.ID
}

func rotated(hosts []group, key uint64) []group {
	if len(hosts) == 0 {
		return nil
	}
	start := key % uint64(len(hosts))
	return slices.Concat(hosts[start:], hosts[:start])
}
