package plan

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/terracefs/terrace/internal/objectives"
)

// asker is who wants something: an objective, or else something that name describes.
type asker struct {
	name      string
	described bool
}

func (a asker) String() string {
	if a.described {
		return a.name
	}
	return strconv.Quote(a.name)
}

var (
	theDrain = asker{"the drain", true}
	thePause = asker{"the pause", true}
	theShare = asker{"the share's list of volumes", true}
)

// ban is an objective's exclude_from or confine_to, a drain, or a share's volumes.
type ban struct {
	by        asker
	pools     []*pool
	confine   bool
	selectors []objectives.Selector
	// absolute is set if no copy is made against the ban even for safety.
	absolute bool
}

type bans []ban

func (c *Cluster) bans(objs []*objectives.Objective, f File) bans {
	var all bans
	add := func(b ban) {
		for _, s := range b.selectors {
			b.pools = append(b.pools, c.resolve(s, f))
		}
		if len(b.pools) > 0 {
			all = append(all, b)
		}
	}
	if len(c.draining.members) > 0 {
		add(ban{by: theDrain, pools: []*pool{c.draining}, absolute: true})
	}
	if f.Share != nil {
		add(ban{by: theShare, selectors: f.Share.Volumes, confine: true, absolute: true})
	}
	staged := slices.ContainsFunc(objs, (*objectives.Objective).IsStaging)
	for _, o := range objs {
		// A job that stages a file has shown that it is not cold.
		if !staged || !o.Ages() {
			add(ban{by: asker{name: o.Name}, selectors: o.ExcludeFrom})
			add(ban{by: asker{name: o.Name}, selectors: o.ConfineTo, confine: true})
		}
	}
	return all
}

func (b *ban) forbids(v *volume) bool {
	return slices.ContainsFunc(b.pools, func(p *pool) bool { return p.has(v) }) != b.confine
}

// on returns a ban that forbids v, an absolute one if there is any, or nil.
func (bs bans) on(v *volume) *ban {
	for i := range bs {
		if bs[i].forbids(v) {
			return &bs[i]
		}
	}
	return nil
}

func (bs bans) allow(v *volume) bool  { return bs.on(v) == nil }
func (bs bans) forbid(v *volume) bool { return bs.on(v) != nil }

// bar reports whether an absolute ban forbids v.
func (bs bans) bar(v *volume) bool {
	for i := 0; i < len(bs) && bs[i].absolute; i++ {
		if bs[i].forbids(v) {
			return true
		}
	}
	return false
}

// candidates returns the volumes that the bans leave, so that a search skips whole prohibited tiers.
// To serve all files, it ignores the bans that depend on the file: callers must still ask allow.
func (c *Cluster) candidates(all bans) *pool {
	varies := func(s objectives.Selector) bool { return s.IsWriter() || s.IsReaders() }
	fixed := bans(filter(all, func(b ban) bool { return !slices.ContainsFunc(b.selectors, varies) }))
	if len(fixed) == 0 {
		return c.all
	}
	var key []byte
	for _, b := range fixed {
		key = fmt.Appendf(key, "%t%q", b.confine, b.selectors)
	}
	return c.allowed.get(string(key), func() []*volume { return filter(c.all.members, fixed.allow) })
}
