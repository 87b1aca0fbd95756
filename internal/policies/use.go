package policies

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/tiers"
)

const (
	// maxUses bounds the uses that wait in memory. More within one tick go unrecorded.
	maxUses = 1 << 18
	// coarsest is how far behind a file's recorded use may be, unless a condition needs it closer.
	coarsest = time.Hour
)

// use is a file, and the host that read it if that is known.
type use struct {
	file namespace.ID
	host string
}

// uses are those that have yet to be recorded. A crash loses them, which does no harm to any data.
type uses struct {
	mu        sync.Mutex
	pending   map[use]struct{}
	recording bool
}

func (u *uses) take() []use {
	u.mu.Lock()
	taken := u.pending
	u.pending, u.recording = nil, len(taken) > 0
	u.mu.Unlock()
	// In order, neighbours share pages of the store.
	return slices.SortedFunc(maps.Keys(taken), func(a, b use) int { return cmp.Compare(a.file, b.file) })
}

func (u *uses) empty() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.pending) == 0 && !u.recording
}

// Used notes that a file is being read, from a host that may be unknown. It touches only memory.
func (e *Engine) Used(id namespace.ID, host string) {
	u := &e.uses
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.pending == nil {
		u.pending = make(map[use]struct{})
	}
	if len(u.pending) < maxUses {
		u.pending[use{id, host}] = struct{}{}
	}
}

// Held records that clients may be reading these files unseen, and returns when it has.
func (e *Engine) Held(ids []namespace.ID) {
	held := make([]use, len(ids))
	for i, id := range ids {
		held[i].file = id
	}
	e.record(held)
}

func (e *Engine) recordUses(ctx context.Context) {
	for live := true; live; {
		live = nap.Sleep(ctx, e.opts.Timing.Tick)
		e.record(e.uses.take())
	}
}

func (e *Engine) record(all []use) {
	if len(all) == 0 {
		return
	}
	r := e.newRecorder()
	byShare := make(map[namespace.ShareID][]use)
	for _, u := range all {
		byShare[u.file.Share()] = append(byShare[u.file.Share()], u)
	}
	for share, inShare := range byShare {
		for some := range slices.Chunk(inShare, page) {
			if err := r.record(share, some); err != nil {
				e.log.Warn("cannot record the use of files", "error", err)
				return
			}
		}
	}
}

// recorder writes uses into inodes.
type recorder struct {
	e   *Engine
	set *objectives.Set
	now time.Time
	// grain is a tenth of the shortest time that any condition compares idle with.
	grain      time.Duration
	anyWatches bool // whether there is such a condition
	// homes has one NVMe volume of each host, if any objective follows readers.
	homes map[string]namespace.VolumeID
}

func (e *Engine) newRecorder() *recorder {
	r := &recorder{e: e, set: e.objectives.Load(), now: time.Now(), grain: coarsest}
	for o := range r.set.All() {
		if span, compares := o.ShortestIdle(); compares {
			r.grain, r.anyWatches = min(r.grain, span/10), true
		}
		if r.homes == nil && o.FollowsReaders() {
			r.homes = e.homes()
		}
	}
	return r
}

func (e *Engine) homes() map[string]namespace.VolumeID {
	homes := make(map[string]namespace.VolumeID)
	for _, m := range e.opts.Volumes.All() {
		if host := m.Spec.Host; host != "" && m.Spec.Tier == tiers.NVMe && homes[host] == 0 {
			homes[host] = namespace.VolumeID(m.ID)
		}
	}
	return homes
}

// record writes only if some use is news, which for a file that is read often it seldom is.
func (r *recorder) record(share namespace.ShareID, some []use) error {
	err := r.e.ns.View(share, func(v *namespace.View) error {
		some = slices.DeleteFunc(some, func(u use) bool {
			ino, err := v.Inode(u.file)
			return err != nil || !r.lapsed(ino) && (!r.newcomer(ino, u) || r.apply(v, u) == nil)
		})
		return nil
	})
	if err != nil || len(some) == 0 {
		return err
	}
	return r.e.ns.Update(share, func(tx *namespace.Tx) error {
		for _, u := range some {
			if ino := r.apply(&tx.View, u); ino != nil {
				if err := tx.Save(ino); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// lapsed reports whether a file's recorded use is too old. Eviction must tell young files apart too,
// so the grain starts fine and grows with the file's age.
func (r *recorder) lapsed(ino *namespace.Inode) bool {
	return r.now.Sub(ino.Used) >= min(r.grain, max(ino.Used.Sub(ino.Ctime)/4, time.Second))
}

func (r *recorder) newcomer(ino *namespace.Inode, u use) bool {
	home := r.homes[u.host]
	return home != 0 && !slices.Contains(ino.Readers, home)
}

// apply returns the file with the use in it, or nil if that changes nothing.
func (r *recorder) apply(v *namespace.View, u use) *namespace.Inode {
	ino, err := v.Inode(u.file)
	if err != nil {
		return nil
	}
	lapsed, newcomer := r.lapsed(ino), r.newcomer(ino, u)
	if !lapsed && !newcomer {
		return nil
	}
	var matched []*objectives.Objective
	if newcomer || r.anyWatches {
		paths, _ := v.Paths(ino) // the loop reports a damaged record
		matched = r.set.Match(r.e.fullPaths(u.file.Share(), paths)...)
	}
	if newcomer = newcomer && slices.ContainsFunc(matched, (*objectives.Objective).FollowsReaders); newcomer {
		ino.Readers = append(ino.Readers, r.homes[u.host])
	} else if !lapsed {
		return nil
	}
	if ino.Used = r.now; ino.Intent == nil && (newcomer || slices.ContainsFunc(matched, watchesIdle)) {
		ino.MakeDue(r.now)
	}
	return ino
}

func watchesIdle(o *objectives.Objective) bool {
	_, compares := o.ShortestIdle()
	return compares
}
