package policies

import (
	"slices"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/policies/internal/plan"
	"github.com/terracefs/terrace/internal/tiers"
)

// smallFile is the largest size that is packed.
const smallFile = 1 << 20

// packing has the volumes that each objective packs on, as of one picture.
type packing struct {
	picture *picture
	volumes sync.Map // of map[namespace.VolumeID]bool, by objective
}

// packs reports whether a file's copy on a volume belongs in a pack.
func (e *Engine) packs(ino *namespace.Inode, applying []*objectives.Objective, volume namespace.VolumeID) bool {
	m := e.member(volume)
	if m == nil || ino.Size > smallFile {
		return false
	}
	if _, writable := m.Volume.(tiers.Writable); !writable {
		return true
	}
	// No mount gains from a loose copy on a folder, so one that is packed there stays so.
	if _, direct := m.Volume.(tiers.Direct); !direct &&
		slices.ContainsFunc(ino.Copies, func(c namespace.Copy) bool { return c.Volume == volume && c.Packed() && !c.Damaged }) {
		return true
	}
	return slices.ContainsFunc(applying, func(o *objectives.Objective) bool { return o.Pack && e.repacker.packedOn(o)[volume] })
}

func (r *repacker) packedOn(o *objectives.Objective) map[namespace.VolumeID]bool {
	known, now := r.packing.Load(), r.e.volumes.current.Load()
	if known == nil || known.picture != now {
		known = &packing{picture: now}
		r.packing.Store(known)
	}
	if found, ok := known.volumes.Load(o); ok {
		return found.(map[namespace.VolumeID]bool)
	}
	all := make([]objectives.Volume, len(now.volumes))
	for i, v := range now.volumes {
		all[i] = objectives.Volume{Name: v.Name, Tier: string(v.Tier), Host: v.Host, Labels: v.Labels}
	}
	found := make(map[namespace.VolumeID]bool)
	for _, i := range o.PacksOn(all) {
		found[namespace.VolumeID(now.volumes[i].ID)] = true
	}
	known.volumes.Store(o, found)
	return found
}

// hasPackedExport goes by the slack, which every pack has in its headers.
func (e *Engine) hasPackedExport(v *namespace.View) bool {
	return slices.ContainsFunc(e.opts.Volumes.All(), func(m *tiers.Member) bool {
		_, direct := m.Volume.(tiers.Direct)
		return direct && v.Usage(namespace.VolumeID(m.ID)).Slack > 0
	})
}

// takesData reports whether a copy can be made on a volume now.
func (e *Engine) takesData(volume namespace.VolumeID) bool {
	return e.isUp(volume) && !e.member(volume).Health().Closed()
}

// misshapen returns a good copy that is loose and should be packed, or the reverse, or else nil.
func (e *Engine) misshapen(ino *namespace.Inode, applying []*objectives.Objective) *namespace.Copy {
	for i, c := range ino.Copies {
		if !c.Damaged && c.Packed() != e.packs(ino, applying, c.Volume) && e.takesData(c.Volume) {
			return &ino.Copies[i]
		}
	}
	return nil
}

// noteShape takes back the verdict that a file is aligned while a copy has yet to change its form.
func (e *Engine) noteShape(p *plan.Plan, ino *namespace.Inode, applying []*objectives.Objective) {
	if c := e.misshapen(ino, applying); c != nil && p.Aligned {
		change := "packed"
		if c.Packed() {
			change = "taken out of its pack"
		}
		p.Aligned, p.Blocked = false, append(p.Blocked, "the copy on "+e.volumeName(c.Volume)+" is yet to be "+change)
	}
}

// twinned reports whether a volume has the file both loose and packed, as after it was brought out
// for a writer who then wrote nothing.
func twinned(ino *namespace.Inode, c namespace.Copy) bool {
	return slices.ContainsFunc(ino.Copies, func(other namespace.Copy) bool {
		return other.Volume == c.Volume && other.Packed() != c.Packed() && !other.Damaged
	})
}

// isSpare reports whether a copy is the twin that has the wrong form.
func (f *evaluation) isSpare(c namespace.Copy) bool {
	return f.ino.Size <= smallFile && c.Packed() != f.e.packs(f.ino, f.objectives, c.Volume) && f.loop.outlook.up[c.Volume] && twinned(f.ino, c)
}

// reshape replaces a copy by another on its volume, if it has the wrong form or its pack is being
// rewritten. It returns when the file is next due, or zero if there is nothing to do.
func (f *evaluation) reshape() time.Time {
	if f.state.reshaping {
		return moving.time()
	}
	if f.unranked { // not all its objectives are known
		return time.Time{}
	}
	old := f.e.misshapen(f.ino, f.objectives)
	if old != nil && !f.hasRoom(old.Volume) {
		f.loop.room.note(f.ino.Size)
		return cramped.time()
	}
	for i, c := range f.ino.Copies {
		if old == nil && c.Packed() && !c.Damaged && f.e.repacker.isRewriting(c.Pack) && f.e.takesData(c.Volume) {
			old = &f.ino.Copies[i]
		}
	}
	switch {
	case old == nil:
		return time.Time{}
	case f.state.retry.After(f.tx.Now):
		return f.state.retry
	}
	m := f.newMove(old.Volume, ranks-1)
	m.sources, m.replaces = []namespace.VolumeID{old.Volume}, old.Object
	return f.enqueue(m).time()
}

func (f *evaluation) hasRoom(volume namespace.VolumeID) bool {
	incoming, _ := f.e.queue.load(volume)
	return slices.ContainsFunc(f.e.volumes.current.Load().volumes, func(v plan.Volume) bool {
		return v.ID == uint32(volume) && (v.Total == 0 || v.Free-incoming-f.ino.Size >= plan.Reserve(v.Total))
	})
}
