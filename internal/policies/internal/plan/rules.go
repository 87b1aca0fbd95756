package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/terracefs/terrace/internal/objectives"
)

// placement asks for one copy in a pool.
type placement struct {
	objective string
	what      string // the pool, for messages
	writer    bool   // the pool is the writer's NVMe
	pool      *pool
}

func (p placement) metBy(copies []*volume) bool { return slices.ContainsFunc(copies, p.pool.has) }

// placements lists the narrowest first, as a copy made for one may serve a wider one too.
func (c *Cluster) placements(objs []*objectives.Objective, f File) []placement {
	var all []placement
	for _, o := range objs {
		for _, s := range o.PlaceOn {
			if !s.IsReaders() { // that is a blanket
				all = append(all, placement{o.Name, s.String(), s.IsWriter(), c.resolve(s, f)})
			}
		}
		if o.ReadSpeed > 0 {
			what := "a volume whose read_speed is at least " + humanize.SI(float64(o.ReadSpeed), "B/s")
			all = append(all, placement{objective: o.Name, what: what, pool: c.asFastAs(o.ReadSpeed)})
		}
	}
	slices.SortStableFunc(all, func(a, b placement) int { return cmp.Compare(len(a.pool.members), len(b.pool.members)) })
	return all
}

// need is a demand for protection: so many nines, or so many copies in different domains.
type need struct {
	by      asker
	amount  float64
	spread  string  // empty for nines
	quality quality // of the nines
	// worth, if set, stands for spread and quality: it says what a copy adds to the others.
	worth func(others []*volume, v *volume) float64
	text  string // of a need with worth
}

// needs keeps the highest demand of each kind.
func needs(objs []*objectives.Objective) []need {
	var all []need
	add := func(n need) {
		switch i := slices.IndexFunc(all, func(m need) bool { return m.spread == n.spread && m.quality == n.quality }); {
		case n.amount == 0:
		case i < 0:
			all = append(all, n)
		case n.amount > all[i].amount:
			all[i] = n
		}
	}
	for _, o := range objs {
		add(need{by: asker{name: o.Name}, amount: o.Durability, quality: durability})
		add(need{by: asker{name: o.Name}, amount: o.Availability, quality: availability})
		add(need{by: asker{name: o.Name}, amount: float64(o.Copies), spread: cmp.Or(o.Spread, objectives.SpreadHost)})
	}
	return all
}

// gain returns how much a copy on v adds to the others. Hosts fail independently, so their nines
// add up; within a host only the best copy counts.
func (n need) gain(others []*volume, v *volume) float64 {
	if n.worth != nil {
		return n.worth(others, v)
	}
	switch n.spread {
	case "":
		gain := v.nines[n.quality]
		for _, o := range others {
			if o.domain == v.domain {
				gain = min(gain, max(v.nines[n.quality]-o.nines[n.quality], 0))
			}
		}
		return gain
	case objectives.SpreadHost:
		if sharesDomain(others, v) {
			return 0
		}
	default:
		// A volume without the label could be in any domain, so it proves nothing.
		label := v.Labels[n.spread]
		if label == "" || slices.ContainsFunc(others, func(o *volume) bool { return o.Labels[n.spread] == label }) {
			return 0
		}
	}
	return 1
}

func sharesDomain(others []*volume, v *volume) bool {
	return slices.ContainsFunc(others, func(o *volume) bool { return o.domain == v.domain })
}

// level returns how much the copies give. It stops counting once that is enough.
func (n need) level(copies []*volume) (sum float64) {
	for i := 0; i < len(copies) && sum < n.amount; i++ {
		sum += n.gain(copies[:i], copies[i])
	}
	return sum
}

func (n need) metBy(copies []*volume) bool {
	const rounding = 1e-9 // of sums such as 2.3 + 3.7
	return n.level(copies) >= n.amount-rounding
}

func (n need) String() string {
	if n.worth != nil {
		return n.text
	}
	if n.spread == "" {
		return fmt.Sprintf("%g nines of %s", n.amount, qualityNames[n.quality])
	}
	return fmt.Sprintf("copies: %g, spread by %s", n.amount, n.spread)
}

// unmet returns the needs that the copies fall short of.
func unmet(all []need, copies []*volume) []need {
	return filter(all, func(n need) bool { return !n.metBy(copies) })
}

func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
