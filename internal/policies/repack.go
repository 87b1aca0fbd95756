package policies

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
)

// A round of rewriting on one volume ends with the pack that passes either bound.
const (
	roundFiles = 4 * job.MaxMembers
	roundBytes = 8 * packBytes
)

// repacker chooses the packs to rewrite. Like the evictor it only asks: the loop moves each file
// into a new pack, and the old one becomes garbage with its last member. A crash forgets the
// requests, which the index of decayed packs then gives again.
type repacker struct {
	e       *Engine
	packing atomic.Pointer[packing]

	turn    sync.Mutex // orders rounds, and guards the next two
	began   map[namespace.VolumeID]time.Time
	cursors map[shelf]uint64

	mu    sync.Mutex // guards packs; it is taken inside transactions
	packs recent[uint64, rewrite]
}

// shelf is one range of the index of decayed packs.
type shelf struct {
	share  namespace.ShareID
	volume namespace.VolumeID
	decay  namespace.Decay
}

// rewrite is what is remembered of a decayed pack.
type rewrite struct {
	live     int64 // members at the last look
	attempts int
	retry    time.Time
}

func newRepacker(e *Engine) *repacker {
	return &repacker{e: e, began: make(map[namespace.VolumeID]time.Time), cursors: make(map[shelf]uint64)}
}

func (r *repacker) run(ctx context.Context) {
	for nap.Sleep(ctx, r.e.opts.Timing.Tick) {
		for id, usage := range r.e.volumes.current.Load().usage {
			if usage.Slack > 0 {
				r.round(id, false)
			}
		}
	}
}

// reclaim rewrites packs on a volume that needs room, and reports whether that is under way. Dropping
// a member frees nothing until then, so more must not be evicted meanwhile.
func (r *repacker) reclaim(volume namespace.VolumeID) bool {
	return volume != 0 && r.round(volume, true)
}

// round starts on some packs, unless the last round is still going, and reports whether one is now.
func (r *repacker) round(volume namespace.VolumeID, urgent bool) bool {
	r.turn.Lock()
	defer r.turn.Unlock()
	if !r.e.takesData(volume) {
		return false
	}
	// A round that drags on, as without a mover, must not hold up evictions.
	if age, timing := time.Since(r.began[volume]), r.e.opts.Timing; age < timing.Tick || r.e.queue.reshapes(volume) {
		return age < timing.Lease
	}
	var taken namespace.Tally
	var err error
	for _, share := range r.e.shares {
		err = errors.Join(err, r.take(shelf{share.ID, volume, namespace.MostlyDead}, urgent, &taken))
		if urgent {
			err = errors.Join(err, r.take(shelf{share.ID, volume, namespace.Thinned}, urgent, &taken))
		}
	}
	if err != nil && r.e.ctx.Err() == nil {
		r.e.log.Warn("cannot look for packs to rewrite; will try again", "error", err)
	}
	if taken.Count > 0 {
		r.began[volume] = time.Now()
	}
	return taken.Count > 0
}

// take goes on through a shelf, by at most a page.
func (r *repacker) take(s shelf, urgent bool, taken *namespace.Tally) error {
	return r.e.ns.View(s.share, func(v *namespace.View) error {
		packs := v.Decayed(s.volume, s.decay, r.cursors[s], page)
		for _, p := range packs {
			if taken.Count >= roundFiles || taken.Bytes >= roundBytes {
				return nil
			}
			if r.cursors[s] = p.ID; r.begin(v, p, urgent) {
				taken.Count, taken.Bytes = taken.Count+p.Live.Count, taken.Bytes+p.Live.Bytes
			}
		}
		if len(packs) < page {
			delete(r.cursors, s)
		}
		return nil
	})
}

// begin has a pack's files evaluated, unless it is still shrinking and may die by itself. A pack
// outlasts that if it holds an old version or an open file, and is then tried ever more seldom.
func (r *repacker) begin(v *namespace.View, p namespace.Pack, urgent bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.packs.get(p.ID)
	ready := (urgent || known.live == p.Live.Count) && time.Now().After(known.retry)
	if known.live = p.Live.Count; ready {
		known.attempts++
		known.retry = time.Now().Add(r.e.opts.Timing.Tick << min(known.attempts+2, 12))
		r.e.queue.recheckEach(v.FilesIn(p.ID))
	}
	r.packs.put(p.ID, known)
	return ready
}

func (r *repacker) isRewriting(pack uint64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.packs.get(pack).attempts > 0
}

// idle reports whether the mostly dead packs have all been tried. The queue has what came of that.
func (r *repacker) idle() bool {
	idle := true
	for _, share := range r.e.shares {
		err := r.e.ns.View(share.ID, func(v *namespace.View) error {
			for _, m := range r.e.opts.Volumes.All() {
				for _, p := range v.Decayed(namespace.VolumeID(m.ID), namespace.MostlyDead, 0, page) {
					idle = idle && (r.isRewriting(p.ID) || !r.e.takesData(p.Volume))
				}
			}
			return nil
		})
		idle = idle && err == nil
	}
	return idle
}
