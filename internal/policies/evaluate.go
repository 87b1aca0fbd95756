package policies

import (
	"cmp"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/policies/internal/plan"
	"github.com/terracefs/terrace/internal/policies/internal/sets"
	"github.com/terracefs/terrace/internal/stored"
)

// evaluation is that of one sealed file.
type evaluation struct {
	*batch
	e          *Engine
	ino        *namespace.Inode
	path       string
	objectives []*objectives.Objective
	state      fileState
	pace       pace
	// noticed is when the evaluation fell due, and flips when a condition next does.
	noticed, flips time.Time
	leaving        []victim
	// unranked is set if the file's set has yet to be surveyed, and unsettled if it needs its old version.
	unranked, unsettled bool
}

// match finds the objectives that apply, and has the file's sets surveyed: its fate may be theirs.
func (f *evaluation) match(paths []string) {
	set, ranks := f.e.objectives.Load(), sets.Stored{View: &f.tx.View}
	f.objectives, f.flips = set.Applying(facts(&f.tx.View, f.ino, paths, ranks.Of), f.tx.Now)
	f.unranked, f.unsettled = ranks.Missing, !sets.Enrol(f.tx, set, f.ino, paths)
	if !slices.ContainsFunc(f.objectives, (*objectives.Objective).FollowsReaders) && !f.unranked {
		f.ino.Readers = nil // or the next read would bring it back to them all
	}
}

// run returns when the file is next due.
func (f *evaluation) run() time.Time {
	f.state = f.e.queue.state(f.ino.ID, f.ino.Version)
	found := f.findings[f.ino.ID]
	if found == nil || found.version != f.ino.Version {
		found = &finding{}
	}
	for _, object := range found.damaged {
		if f.ino.MarkDamaged(object, f.tx.Now) {
			f.e.log.Warn("a copy is missing or has the wrong size", "path", f.path, "volume", f.e.volumeName(f.ino.Copy(object).Volume))
			f.recalls = append(f.recalls, f.ino.ID)
		}
	}
	f.keepPace()
	p := f.plan()
	// Rule 3: what goes is decided, and removed, in the transaction that saw what stays.
	stay, anyGoes := f.survivors(p)
	if anyGoes && !slices.ContainsFunc(stay, found.doubts) {
		f.remove(p)
		f.keepPace()
		if p = f.plan(); len(p.Drop) > 0 { // an eviction that waited for these
			f.e.evictor.keep(f.leaving...)
			return f.tx.Now
		}
		anyGoes = false
	}
	f.ino.Safe = p.Safe

	wanted := len(p.Add) > 0 || anyGoes
	if wanted || len(f.state.incoming) > 0 || f.state.checking {
		f.e.evictor.keep(f.leaving...)
	}
	switch {
	case wanted && f.state.retry.After(f.tx.Now):
		return f.state.retry
	case wanted:
		return f.begin(p, stay, anyGoes).time()
	case len(f.state.incoming) > 0 || f.state.checking:
		return moving.time()
	}
	switch due := f.reshape(); {
	case !due.IsZero():
		return due
	case p.Aligned:
		f.e.queue.forgive(f.ino.ID)
		return time.Time{}
	case f.lacksRoom():
		return cramped.time()
	case len(f.pace.waiting) > 0:
		return scheduled.time()
	}
	return blocked.time()
}

func (f *evaluation) file() plan.File {
	file := f.e.describe(f.ino)
	file.Incoming, file.Reading, file.Share = f.state.incoming, f.state.reading, f.loop.outlook.shares[f.ino.ID.Share()]
	return file
}

func (f *evaluation) plan() plan.Plan {
	file := f.file()
	p := f.loop.outlook.cluster.PlanWaiting(file, f.objectives, f.pace.waiting)
	p.Protected = p.Protected && !f.unsettled
	f.evict(&p, file)
	return p
}

// lacksRoom reports whether more room would help the file, and if so asks for it.
func (f *evaluation) lacksRoom() bool {
	file := f.file()
	file.Share = file.Share.WithoutQuota()
	targets := f.loop.outlook.roomy().PlanWaiting(file, f.objectives, f.pace.waiting).Add
	for _, id := range targets {
		f.loop.room.note(f.ino.Size)
		f.e.evictor.want(f.ino.ID.Share(), f.e.member(namespace.VolumeID(id)), f.ino.Size)
	}
	return len(targets) > 0
}

// describe returns a sealed file as the planner sees it. A damaged copy is no copy, and twins are one.
func (e *Engine) describe(ino *namespace.Inode) plan.File {
	file := plan.File{ID: uint64(ino.ID), Size: ino.Size, Share: e.volumes.current.Load().shares[ino.ID.Share()]}
	if stored.Hollow(ino) {
		return file
	}
	if len(ino.Copies) > 0 {
		file.Size = max(file.Size, 1) // a file that was lost before its size was known is not empty
	}
	if writer := e.member(ino.Writer); writer != nil {
		file.Writer = writer.Spec.Host
	}
	for _, id := range ino.Readers {
		if reader := e.member(id); reader != nil {
			file.Readers = append(file.Readers, reader.Spec.Host)
		}
	}
	for _, c := range ino.Copies {
		if !c.Damaged && (!c.Packed() || !twinned(ino, c)) {
			file.Copies = append(file.Copies, uint32(c.Volume))
		}
	}
	return file
}

// goes reports whether a copy of the current version is to be removed.
func (f *evaluation) goes(p plan.Plan, c namespace.Copy) bool {
	if stored.Hollow(f.ino) { // it needs no stand-in
		return f.e.isRetiring(c.Volume) || f.loop.outlook.cluster.Forbids(f.file(), f.objectives, f.pace.waiting, uint32(c.Volume))
	}
	// A copy that counts for nothing stays on record, unless its volume is not to come back.
	void := f.e.isRetiring(c.Volume) && f.loop.outlook.cluster.IsGone(uint32(c.Volume))
	return void || c.Damaged && f.e.member(c.Volume) != nil || slices.Contains(p.Drop, uint32(c.Volume)) || f.isSpare(c)
}

// survivors returns the good copies that stay, and whether anything goes on the strength of them.
func (f *evaluation) survivors(p plan.Plan) (stay []namespace.Copy, anyGoes bool) {
	anyGoes = f.ino.Kept != nil && p.Protected
	for _, c := range f.ino.Copies {
		if f.goes(p, c) {
			anyGoes = true
		} else if !c.Damaged && f.loop.outlook.up[c.Volume] {
			stay = append(stay, c)
		}
	}
	return stay, anyGoes && (len(stay) > 0 || len(f.ino.Copies) == 0 || stored.Hollow(f.ino))
}

func (f *evaluation) remove(p plan.Plan) {
	f.ino.Copies = slices.DeleteFunc(slices.Clone(f.ino.Copies), func(c namespace.Copy) bool { return f.goes(p, c) })
	if p.Protected {
		f.ino.Kept = nil
	}
	f.recalls = append(f.recalls, f.ino.ID)
}

// begin queues the copies and the check, as far as there are places, and returns the file's line.
func (f *evaluation) begin(p plan.Plan, stay []namespace.Copy, needsCheck bool) line {
	next, rank := moving, rankOf(f.ino.Safe, f.pace.priority)
	switch {
	case !needsCheck || f.state.checking:
	case f.e.queue.places(checks) > len(f.checks):
		f.checks = append(f.checks, &check{file: f.ino.ID, version: f.ino.Version, size: f.ino.Size, path: f.path, copies: stay})
	default:
		next = queueLine(checks, rank)
	}
	for _, id := range p.Add {
		m := f.newMove(namespace.VolumeID(id), rank)
		m.sources = f.sources(m.target, namespace.VolumeID(p.From[id]))
		if waits := f.enqueue(m); waits != moving {
			next = waits
		}
	}
	return next
}

func (f *evaluation) newMove(target namespace.VolumeID, r rank) *move {
	return &move{
		file: f.ino.ID, version: f.ino.Version, size: f.ino.Size, path: f.path,
		target: target, rank: r, packed: f.e.packs(f.ino, f.objectives, target),
	}
}

// enqueue returns the file's line. A job is judged again when it is leased, so it may be queued
// before this is durable.
func (f *evaluation) enqueue(m *move) line {
	if !f.e.queue.add(m) {
		return queueLine(m.target, m.rank)
	}
	f.loop.debit(m, 1)
	return moving
}

// sources lists the volumes to copy from, best first, without those that have lately failed.
// A seed that the planner chose is the only one until something fails, or a mover would prefer
// whichever copy is on its own host.
func (f *evaluation) sources(target, seed namespace.VolumeID) []namespace.VolumeID {
	if seed != 0 && f.state.failure == "" {
		return []namespace.VolumeID{seed}
	}
	var all []namespace.VolumeID
	for _, c := range f.ino.Copies {
		if !c.Damaged && f.loop.outlook.up[c.Volume] {
			all = append(all, c.Volume)
		}
	}
	cost := func(id namespace.VolumeID) int {
		if id == seed {
			return 0
		}
		if spec := f.e.member(id).Spec; spec.Host == "" || spec.Host != f.e.member(target).Spec.Host {
			return 1 + spec.Tier.Rank()
		}
		return 0
	}
	slices.SortStableFunc(all, func(a, b namespace.VolumeID) int { return cmp.Compare(cost(a), cost(b)) })
	// Once all have failed, the one that failed longest ago has its turn again.
	for avoid := f.state.failedSources; len(avoid) > 0; avoid = avoid[1:] {
		rest := slices.DeleteFunc(slices.Clone(all), func(id namespace.VolumeID) bool { return slices.Contains(avoid, id) })
		if len(rest) > 0 {
			return rest
		}
	}
	return all
}
