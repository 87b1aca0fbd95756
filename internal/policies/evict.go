package policies

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/policies/internal/plan"
	"github.com/terracefs/terrace/internal/tiers"
)

// defaultHighWater is a percentage. It also applies to quotas.
const defaultHighWater = 90

// highWater returns the bytes above which a volume's files make room.
func highWater(spec tiers.Spec, total int64) int64 {
	return percentOf(total, cmp.Or(spec.HighWater, defaultHighWater))
}

func percentOf(bytes int64, percent int) int64 {
	return bytes/100*int64(percent) + bytes%100*int64(percent)/100
}

// room is something that can fill up: a volume, or else a share's quota in a tier.
type room struct {
	volume namespace.VolumeID
	share  namespace.ShareID
	tier   tiers.Tier
}

// evictor chooses the copies that make room. It only asks: the loop decides, in the transaction that
// acts. A crash forgets the requests, which are then made again.
type evictor struct {
	e *Engine

	mu      sync.Mutex // guards the fields below
	leaving map[namespace.ID][]victim
	// wanted has the largest copy that waits for each room.
	wanted map[room]int64
	// pleas has, for each volume, the last copy for which only other groups can make room.
	pleas map[namespace.VolumeID]plea
	// rests has the rooms in which the last search found too little.
	rests map[room]rest
}

// pleaTicks is how long a plea stands: long enough for each group to hear of it.
const pleaTicks = 10

type plea struct {
	size  int64
	until time.Time
}

type rest struct {
	searches int
	until    time.Time
}

func newEvictor(e *Engine) *evictor {
	return &evictor{
		e: e, leaving: map[namespace.ID][]victim{}, wanted: map[room]int64{}, pleas: map[namespace.VolumeID]plea{}, rests: map[room]rest{},
	}
}

func (x *evictor) run(ctx context.Context) {
	for nap.Sleep(ctx, x.e.opts.Timing.Tick) {
		for _, r := range x.crowded() {
			if err := x.relieve(ctx, r); err != nil && ctx.Err() == nil {
				x.e.log.Warn("cannot make room; will try again", "error", err)
			}
		}
	}
}

// want notes that a copy waits for room on a volume, or in its share's quota.
func (x *evictor) want(share namespace.ShareID, m *tiers.Member, size int64) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, r := range roomsOf(share, m) {
		x.wanted[r] = max(x.wanted[r], size)
	}
}

// granted notes that a copy has found room. Its wish would otherwise outlast it, and be met twice.
func (x *evictor) granted(share namespace.ShareID, m *tiers.Member, size int64) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, r := range roomsOf(share, m) {
		if x.wanted[r] <= size {
			delete(x.wanted, r)
		}
		if x.pleas[r.volume].size <= size {
			delete(x.pleas, r.volume)
		}
	}
}

// unmet returns the size of the copy for which this group asks the others to make room on a volume, or zero.
func (x *evictor) unmet(volume namespace.VolumeID) int64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	if p := x.pleas[volume]; time.Now().Before(p.until) {
		return p.size
	}
	return 0
}

func roomsOf(share namespace.ShareID, m *tiers.Member) [2]room {
	return [...]room{{volume: namespace.VolumeID(m.ID)}, {share: share, tier: m.Spec.Tier}}
}

// excess returns the bytes to free in a room. It goes a twentieth below the mark, so that one search
// through the room's files is shared by many evictions. Groups free a volume in proportion to what they hold.
func (x *evictor) excess(r room, total, free int64) (bytes int64) {
	mark := percentOf(total, defaultHighWater)
	var others tiers.Load
	if r.volume != 0 {
		m := x.e.member(r.volume)
		mark, others = highWater(m.Spec, total), m.Others()
	}
	own := x.e.volumes.current.Load().usage[r.volume]
	if used := total - free; used > mark {
		bytes = portion(used-mark+mark/20, own.Bytes+own.Slack, others.Bytes)
	}
	if need := others.Wanted + plan.Reserve(total); others.Wanted > 0 && need <= total && own.Bytes > 0 {
		bytes = max(bytes, need-free)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	need := x.wanted[r]
	if need > 0 && r.volume != 0 {
		need += plan.Reserve(total)
	}
	if need <= free || need > total {
		delete(x.wanted, r)
		return bytes
	}
	return max(bytes, need-free)
}

// crowded returns the rooms that the last picture shows to be too full, unless they are resting.
func (x *evictor) crowded() (rooms []room) {
	p := x.e.volumes.current.Load()
	consider := func(r room, total, free int64) {
		over := total > 0 && x.excess(r, total, free) > 0
		x.mu.Lock()
		defer x.mu.Unlock()
		if !over {
			delete(x.rests, r)
		} else if time.Now().After(x.rests[r].until) {
			rooms = append(rooms, r)
		}
	}
	for _, v := range p.volumes {
		if v.State == plan.Up && !v.Paused && !v.Draining {
			consider(room{volume: namespace.VolumeID(v.ID)}, v.Total, v.Free)
		}
	}
	for share, left := range p.quotas {
		for tier, free := range left {
			consider(room{share: share, tier: tier}, x.e.opts.Limits[share].Quota[tier], free)
		}
	}
	return rooms
}

// measure reads a room afresh. It errs towards emptiness: the picture may have seen garbage leave the
// queue and not yet the disk, which would pass for new data.
func (x *evictor) measure(ctx context.Context, r room) (total, free int64, err error) {
	if _, err := x.e.ns.Barrier(); err != nil {
		return 0, 0, err
	}
	if r.volume == 0 {
		left, err := x.e.measureQuotas()
		return x.e.opts.Limits[r.share].Quota[r.tier], left[r.share][r.tier], err
	}
	usage, err := x.e.usage(r.volume)
	if err != nil {
		return 0, 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, volumeTimeout)
	defer cancel()
	m := x.e.member(r.volume)
	space, err := m.Volume.Probe(ctx)
	space = capped(m, space, usage[r.volume])
	return space.Total, space.Free + usage[r.volume].Garbage + m.Others().Garbage, err
}

// relieve asks the least recently used copies in a room to leave, until that will be enough.
func (x *evictor) relieve(ctx context.Context, r room) error {
	began, promised := time.Now(), x.promised(r)
	total, free, err := x.measure(ctx, r)
	short := x.excess(r, total, free) - promised
	if err == nil && (short <= 0 || x.e.repacker.reclaim(r.volume)) {
		return nil
	}
	var victims []victim
	if err == nil {
		search := x.e.newSearch(x.e.objectives.Load(), r, short)
		search.skip = x.isLeaving
		victims, err = search.run(ctx)
	}
	for _, v := range victims {
		x.ask(v)
		short -= v.size
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if short <= 0 && err == nil {
		delete(x.rests, r)
		return nil
	}
	if r.volume != 0 && x.wanted[r] > 0 {
		x.pleas[r.volume] = plea{x.wanted[r], time.Now().Add(pleaTicks * x.e.opts.Timing.Tick)}
	}
	delete(x.wanted, r) // a copy that still waits says so again when there is more room
	searches := x.rests[r].searches + 1
	x.rests[r] = rest{searches, time.Now().Add(max(x.e.opts.Timing.backoff(searches), 20*time.Since(began)))}
	return err
}

// promised sums the copies in a room that have been asked to leave.
func (x *evictor) promised(r room) (bytes int64) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for id, victims := range x.leaving {
		for _, v := range victims {
			if v.volume == r.volume || id.Share() == r.share && x.e.member(v.volume).Spec.Tier == r.tier {
				bytes += v.size
			}
		}
	}
	return bytes
}

func (x *evictor) isLeaving(id namespace.ID, volume namespace.VolumeID) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.ContainsFunc(x.leaving[id], func(v victim) bool { return v.volume == volume })
}

func (x *evictor) ask(v victim) {
	x.keep(v)
	x.e.queue.mu.Lock()
	defer x.e.queue.mu.Unlock()
	x.e.queue.recheck(v.file, nil)
}

func (x *evictor) keep(victims ...victim) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, v := range victims {
		x.leaving[v.file] = append(x.leaving[v.file], v)
	}
}

// take returns the requests to a file. The caller keeps those that are still under way.
func (x *evictor) take(id namespace.ID) []victim {
	x.mu.Lock()
	defer x.mu.Unlock()
	defer delete(x.leaving, id)
	return x.leaving[id]
}

// idle reports whether every room that is too full has been searched in vain.
func (x *evictor) idle() bool {
	crowded := x.crowded()
	x.mu.Lock()
	defer x.mu.Unlock()
	return len(x.leaving) == 0 && !slices.ContainsFunc(crowded, func(r room) bool { return x.rests[r].searches == 0 })
}

// evict adds to a plan what the requests to leave call for, and forgets those that cannot be granted.
func (f *evaluation) evict(p *plan.Plan, file plan.File) {
	if len(p.Add)+len(p.Drop) > 0 {
		return // the requests wait for that
	}
	f.leaving = slices.DeleteFunc(f.leaving, func(v victim) bool {
		if lastUse(f.ino).After(v.used) || f.unranked {
			return true
		}
		next := f.loop.outlook.cluster.Evict(file, f.objectives, uint32(v.volume), v.demote)
		if next.Drop {
			p.Drop = append(p.Drop, uint32(v.volume))
			file.Copies = slices.DeleteFunc(slices.Clone(file.Copies), func(id uint32) bool { return id == uint32(v.volume) })
		}
		p.Add, file.Incoming = append(p.Add, next.Add...), slices.Concat(file.Incoming, next.Add)
		return !next.Possible()
	})
}
