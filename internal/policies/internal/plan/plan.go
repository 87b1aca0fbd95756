package plan

import (
	"cmp"
	"slices"

	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/tiers"
)

// File is one sealed version of a file.
type File struct {
	ID   uint64
	Size int64
	// Writer is the host that wrote it, as in Volume.Host, or empty.
	Writer string
	// Readers are the hosts that have read it.
	Readers []string
	// Copies are the volumes that hold this version whole. Unknown ones count as Gone.
	Copies []uint32
	// Incoming are the volumes that it is being copied to.
	Incoming []uint32
	// Reading are the volumes that those copies are being read from.
	Reading []uint32
	// Share is what its share allows. Nil allows everything.
	Share *Share
}

// Plan is what to do about a file now, and how it stands before that is done.
type Plan struct {
	// Add lists the volumes to copy it to. Drop lists the copies to remove: all of them can go at
	// once, whether or not any addition succeeds.
	Add, Drop []uint32
	// From names the source of each addition that fans out from a host which has the file already.
	From map[uint32]uint32
	// Aligned means that the copies on Up and Down volumes meet every objective.
	Aligned bool
	// Safe means that those copies would survive the loss of any one NVMe host.
	Safe bool
	// Protected means that the previous version may be discarded: the good copies meet every need
	// for copies and durability, and the file is Safe or no further copy is wanted.
	Protected bool
	// Blocked says what stands in the way. It is never empty for a file that is not aligned and has
	// nothing to add, drop or await. Only a change to the cluster or the objectives can clear it.
	Blocked []string
}

// planner works out one plan.
type planner struct {
	cluster    *Cluster
	file       File
	bans       bans
	placements []placement
	blankets   []blanket
	needs      []need

	counted []*volume // copies on Up and Down volumes
	good    []*volume // those on Up volumes
	future  []*volume // counted, incoming and added
	relied  []*volume // the part of future that is to meet the objectives
	plan    Plan

	spent     [3]int64 // bytes that the plan adds to each tier
	overQuota bool     // safety is at stake, which beats a quota
}

// Plan decides what to do about a file, given the objectives that match it. An empty file that has
// no copies has nothing to lose, and needs none.
func (c *Cluster) Plan(f File, objs []*objectives.Objective) Plan {
	if f.empty() {
		return Plan{Aligned: true, Safe: true, Protected: true}
	}
	p := c.newPlanner(f, objs)
	p.needs = append(p.needs, p.refuges()...)
	p.plan.Safe, p.plan.Aligned = safe(p.counted), p.aligned()
	switch {
	case p.plan.Aligned:
	case len(p.good) == 0:
		p.blockUnreachable()
	default:
		p.add()
		p.drop()
	}
	p.plan.Protected = len(p.good) > 0 && len(unmet(p.needs, p.good)) == 0 && (p.plan.Safe || !p.wantsCopy())
	return p.plan
}

// Meets reports whether a file meets one objective, whatever the others ask.
func (c *Cluster) Meets(f File, o *objectives.Objective) bool {
	p := c.newPlanner(f, []*objectives.Objective{o})
	p.bans = filter(p.bans, func(b ban) bool { return !b.absolute })
	return f.empty() || p.aligned()
}

// Forbids reports whether a file may have no copy on a volume, leaving aside the objectives that wait for their time.
func (c *Cluster) Forbids(f File, objs, waiting []*objectives.Objective, id uint32) bool {
	objs = filter(objs, func(o *objectives.Objective) bool { return !slices.Contains(waiting, o) })
	return c.byID[id] != nil && c.bans(objs, f).forbid(c.byID[id])
}

// Safe is the Safe of the file's plan, under any objectives.
func (c *Cluster) Safe(f File) bool { return f.empty() || safe(c.appendCounted(nil, f.Copies)) }

func (f File) empty() bool { return f.Size == 0 && len(f.Copies) == 0 }

func (c *Cluster) newPlanner(f File, objs []*objectives.Objective) planner {
	p := planner{
		cluster: c, file: f, counted: c.appendCounted(nil, f.Copies),
		bans: c.bans(objs, f), placements: c.placements(objs, f), needs: needs(objs),
	}
	p.good = filter(p.counted, func(v *volume) bool { return v.State == Up })
	p.future = c.appendCounted(slices.Clone(p.counted), f.Incoming)
	p.addBlankets(objs)
	return p
}

func (c *Cluster) appendCounted(to []*volume, ids []uint32) []*volume {
	seen := make(map[*volume]bool)
	for _, v := range to {
		seen[v] = true
	}
	for _, id := range ids {
		if v := c.byID[id]; v != nil && v.State != Gone && !seen[v] {
			to, seen[v] = append(to, v), true
		}
	}
	return to
}

func safe(copies []*volume) bool {
	return slices.ContainsFunc(copies, func(v *volume) bool {
		return !v.onGPU || v.domain != copies[0].domain
	})
}

func (p *planner) aligned() bool {
	return len(p.counted) > 0 &&
		!slices.ContainsFunc(p.counted, p.bans.forbid) &&
		!slices.ContainsFunc(p.placements, func(pl placement) bool { return !pl.metBy(p.counted) }) &&
		!slices.ContainsFunc(p.blankets, func(b blanket) bool { return len(b.lacking(p.counted)) > 0 }) &&
		len(unmet(p.needs, p.counted)) == 0
}

// wantsCopy reports whether another copy is on its way, or would be if its volume could take it.
func (p *planner) wantsCopy() bool {
	awaits := func(in *pool) bool {
		serves := func(v *volume) bool { return in.has(v) && p.bans.allow(v) }
		return !slices.ContainsFunc(p.counted, serves) && slices.ContainsFunc(in.members, p.welcome)
	}
	return len(p.future) > len(p.counted) || awaits(p.cluster.candidates(p.bans)) ||
		slices.ContainsFunc(p.placements, func(pl placement) bool { return awaits(pl.pool) }) ||
		slices.ContainsFunc(p.blankets, p.awaitsHost)
}

// welcome reports whether a new copy could ever be made on v, within the prohibitions.
func (p *planner) welcome(v *volume) bool { return !v.Adopted && p.bans.allow(v) }

// add chooses new copies. It first tries to meet everything with allowed volumes alone, which is
// what lets prohibited copies go later.
func (p *planner) add() {
	p.relied = filter(p.future, p.bans.allow)
	for _, b := range p.blankets {
		p.fanOut(b)
	}
	for _, pl := range p.placements {
		if !pl.metBy(p.relied) && !p.place(pl.pool) {
			p.blockPlacement(pl)
		}
	}
	allowed := p.cluster.candidates(p.bans)
	p.protect(allowed, p.bans.allow)
	if len(p.relied) == 0 {
		p.place(allowed)
	}
	// Safety beats a quota, and a prohibition: lean on the prohibited copies that exist, then make more.
	p.overQuota = true
	p.protect(allowed, p.bans.allow)
	p.relied = filter(p.future, func(v *volume) bool { return !p.bans.bar(v) })
	p.protect(p.cluster.all, func(v *volume) bool { return p.bans.forbid(v) && !p.bans.bar(v) })
	for _, n := range unmet(p.needs, p.relied) {
		p.blockNeed(n)
	}
}

// place adds an allowed copy in the pool's fastest tier, if possible one that also protects.
func (p *planner) place(in *pool) bool {
	short := unmet(p.needs, p.relied)
	for i := range in.tiers {
		tier := in.tiers[i : i+1]
		if p.addOne(tier, func(v *volume) bool { return p.helps(short, v) == len(short) && p.bans.allow(v) }) ||
			len(short) > 0 && p.addOne(tier, p.bans.allow) {
			return true
		}
	}
	return false
}

// protect adds copies among the given volumes until the needs are met or no volume helps.
func (p *planner) protect(in *pool, among func(*volume) bool) {
	for {
		short := unmet(p.needs, p.relied)
		if len(short) == 0 {
			return
		}
		groups := in.tiers
		if i := slices.IndexFunc(short, func(n need) bool { return n.spread == "" && n.worth == nil }); i >= 0 {
			groups = in.forNines(short[i].quality, short[i].amount)
		} else if short[0].text == staySafeText {
			groups = in.forNines(durability, defaultNines[durability][tiers.NAS.Rank()])
		}
		best := func(v *volume) bool { return !sharesDomain(p.relied, v) && p.helps(short, v) == len(short) && among(v) }
		useful := func(v *volume) bool { return p.helps(short, v) > 0 && among(v) }
		if !p.addOne(groups, best) && !p.addOne(groups, useful) {
			return
		}
	}
}

// helps counts the needs that a copy on v would bring closer.
func (p *planner) helps(short []need, v *volume) (count int) {
	for _, n := range short {
		if n.gain(p.relied, v) > 0 {
			count++
		}
	}
	return count
}

func (p *planner) addOne(groups []group, suits func(*volume) bool) bool {
	v := pick(groups, p.file.ID, func(v *volume) bool {
		return p.takes(v) && !slices.Contains(p.future, v) && suits(v)
	})
	if v == nil {
		return false
	}
	p.addCopy(v)
	return true
}

// takes reports whether a volume that is Up could be given a copy.
func (p *planner) takes(v *volume) bool {
	return v.open() && !v.Adopted && v.fitsWell(p.file.Size) && (p.overQuota || p.file.Share.has(v.Tier, p.spent[v.Tier.Rank()]+p.file.Size))
}

func (p *planner) addCopy(v *volume) {
	p.spent[v.Tier.Rank()] += p.file.Size
	p.future, p.relied, p.plan.Add = append(p.future, v), append(p.relied, v), append(p.plan.Add, v.ID)
}

// drop removes the prohibited copies that the other good ones make unnecessary.
func (p *planner) drop() {
	left := p.shed(p.counted, p.good)
	for _, v := range filter(p.counted, p.bans.forbid) {
		if !slices.Contains(left, v) {
			p.plan.Drop = append(p.plan.Drop, v.ID)
		}
	}
	slices.Sort(p.plan.Drop)
	p.blockKept(left)
}

// shed returns what is left of copies once each prohibited one that can go has gone. Only those in
// good can stand in for another.
func (p *planner) shed(copies, good []*volume) []*volume {
	prohibited := filter(copies, p.bans.forbid)
	// The least valuable first, so that as few as possible have to stay.
	slices.SortFunc(prohibited, func(a, b *volume) int {
		return cmp.Or(cmp.Compare(one(p.bans.bar(b)), one(p.bans.bar(a))), cmp.Compare(b.State, a.State),
			cmp.Compare(a.nines[durability], b.nines[durability]), cmp.Compare(a.ID, b.ID))
	})
	for _, v := range prohibited {
		if p.whyKeep(v, p.standIns(good, v)) == "" {
			copies, good = without(copies, v), without(good, v)
		}
	}
	return copies
}

// standIns returns the copies that could take the place of that on v. One that must leave cannot.
func (p *planner) standIns(good []*volume, v *volume) []*volume {
	return filter(good, func(o *volume) bool { return o != v && !p.bans.bar(o) })
}

func without(copies []*volume, v *volume) []*volume {
	return filter(copies, func(o *volume) bool { return o != v })
}
