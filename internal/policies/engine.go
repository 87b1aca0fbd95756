// Package policies makes files meet their objectives: it evaluates the files that are due, leases
// copies to movers, drops the copies that must go, and deletes garbage.
//
// One loop plans, inside the transaction that acts on the plan. Everything that it owes is in the
// namespace's due index (see lines.go), so all that is held in memory can be lost at any moment.
//
// Locks: the queue's is taken inside transactions, so none is ever begun under it.
package policies

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/tiers"
)

// Recaller takes layouts back from clients.
type Recaller interface {
	// Recall returns once no client can use an object that the file no longer names. It may block
	// for a long time.
	Recall(ctx context.Context, id namespace.ID) error
	// InUse is a namespace.InUse.
	InUse(id namespace.ID) bool
}

// Options configures an Engine.
type Options struct {
	// Namespace has all its shares and volumes already.
	Namespace *namespace.Namespace
	Volumes   *tiers.Set
	// Owners is tiers.DefaultOwners if zero.
	Owners tiers.OwnerRange

	// Limits has the shares that have any.
	Limits map[namespace.ShareID]Limits

	// RepairAfter is how long a volume may be down before its copies are made elsewhere.
	RepairAfter time.Duration
	// DeleteAfter is how long garbage is kept, space permitting.
	DeleteAfter time.Duration
	// KeepSince, if set, returns a time from which garbage is kept even longer.
	KeepSince func() time.Time

	Timing Timing
	Log    *slog.Logger
}

// Timing holds the engine's intervals. Zero stands for the default.
type Timing struct {
	// Tick is the time between looks at space, leases and garbage: 1 s.
	Tick time.Duration
	// Lease is how long a job is its mover's without a heartbeat: 30 s.
	Lease time.Duration
	// Settle is how long the writing of an abandoned object may go on: 2 min.
	Settle time.Duration
	// LocalWait is how long a job is held for a mover that has one of its volumes: 2 s.
	LocalWait time.Duration
	// Backoff is the pause after a first failure: 1 s. It doubles up to 64 times that.
	Backoff time.Duration
}

func (t Timing) withDefaults() Timing {
	return Timing{
		Tick: cmp.Or(t.Tick, time.Second), Lease: cmp.Or(t.Lease, 30*time.Second), Settle: cmp.Or(t.Settle, 2*time.Minute),
		LocalWait: cmp.Or(t.LocalWait, 2*time.Second), Backoff: cmp.Or(t.Backoff, time.Second),
	}
}

// backoff returns the pause after so many failures in a row.
func (t Timing) backoff(failures int) time.Duration { return t.Backoff << min(max(failures-1, 0), 6) }

// Engine applies the objectives to one namespace.
type Engine struct {
	opts   Options
	ns     *namespace.Namespace
	log    *slog.Logger
	shares []namespace.Share
	roots  map[namespace.ShareID]string // such as "/ai"

	objectives atomic.Pointer[objectives.Set]
	applying   sync.Mutex // orders changes of objectives
	volumes    *volumes
	queue      *queue
	loop       *loop
	recalls    recalls
	uses       uses
	evictor    *evictor
	repacker   *repacker
	surveys    *surveys
	stagings   stagings
	landings   landings
	census     census
	speeds     sync.Map // the measured ones, by volume
	collecting sync.Map // has the members that have a collector

	ctx      context.Context
	cancel   context.CancelFunc
	spawning sync.RWMutex // keeps a new worker from slipping past Close
	workers  sync.WaitGroup
}

// New returns an engine that can place files, but moves none until Start. It abandons every
// reserved object, so it must run before anything else reserves one.
func New(opts Options) (*Engine, error) {
	opts.Timing = opts.Timing.withDefaults()
	opts.Owners = cmp.Or(opts.Owners, tiers.DefaultOwners)
	e := &Engine{
		opts: opts, ns: opts.Namespace, log: cmp.Or(opts.Log, slog.Default()),
		roots: make(map[namespace.ShareID]string), queue: newQueue(opts.Timing),
	}
	var err error
	if e.shares, err = e.ns.Shares(); err != nil {
		return nil, err
	}
	for _, share := range e.shares {
		e.roots[share.ID] = "/" + share.Name
	}
	if e.volumes, err = newVolumes(e); err != nil {
		return nil, err
	}
	e.loop, e.evictor, e.surveys = newLoop(e), newEvictor(e), newSurveys(e)
	e.repacker = newRepacker(e)
	if err := e.abandonReserved(); err != nil {
		return nil, err
	}
	if err := e.loadObjectives(); err != nil {
		return nil, err
	}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	opts.Volumes.Watch(func(*tiers.Member) {
		e.volumes.stale.Store(true)
		e.queue.volumesChanged()
	})
	return e, nil
}

// Start sets the engine to work, until Close.
func (e *Engine) Start(recaller Recaller) {
	e.recalls.Recaller = recaller
	e.spawn(e.loop.run)
	e.spawn(e.watchLeases)
	e.spawn(e.recordUses)
	e.spawn(e.evictor.run)
	e.spawn(e.repacker.run)
	e.spawn(e.surveys.run)
	e.spawn(e.expireStagings)
	e.spawn(e.measureSpeeds)
	e.opts.Volumes.Watch(e.startCollector)
	for _, m := range e.opts.Volumes.All() {
		e.startCollector(m)
	}
}

func (e *Engine) startCollector(m *tiers.Member) {
	if _, running := e.collecting.LoadOrStore(m, true); !running {
		e.spawn(newCollector(e, m).run)
	}
}

// Close stops all work. What is unfinished goes on after the next Start.
func (e *Engine) Close() {
	e.spawning.Lock()
	e.cancel()
	e.spawning.Unlock()
	e.workers.Wait()
}

// spawn runs fn in the background, unless the engine is closed.
func (e *Engine) spawn(fn func(context.Context)) {
	e.spawning.RLock()
	defer e.spawning.RUnlock()
	if e.ctx.Err() == nil {
		e.workers.Go(func() { fn(e.ctx) })
	}
}

// abandonReserved gives up the pools and the jobs of the last run.
func (e *Engine) abandonReserved() error {
	for _, share := range e.shares {
		err := e.ns.Each(share.ID, (*namespace.View).Reserved, func(ids []namespace.ID) error {
			objects := make([]uint64, len(ids))
			for i, id := range ids {
				objects[i] = uint64(id)
			}
			return e.abandon(share.ID, e.opts.Timing.Settle, objects...)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// member returns nil for a volume that is not in the configuration.
func (e *Engine) member(id namespace.VolumeID) *tiers.Member { return e.opts.Volumes.Get(uint32(id)) }

func (e *Engine) isUp(id namespace.VolumeID) bool {
	m := e.member(id)
	return m != nil && m.Health().Up
}

func (e *Engine) isLost(id namespace.VolumeID) bool {
	if m := e.member(id); m != nil {
		return m.Health().Lost
	}
	return slices.ContainsFunc(e.volumes.absent, func(v namespace.Volume) bool { return v.ID == id && v.Lost })
}

func (e *Engine) volumeName(id namespace.VolumeID) string {
	if m := e.member(id); m != nil {
		return m.Spec.Name
	}
	for _, v := range e.volumes.absent {
		if v.ID == id {
			return v.Name
		}
	}
	return fmt.Sprint("volume ", id)
}

func (e *Engine) volumeTier(id namespace.VolumeID) string {
	if m := e.member(id); m != nil {
		return string(m.Spec.Tier)
	}
	return ""
}

// isRetiring reports whether a volume is lost, or draining.
func (e *Engine) isRetiring(id namespace.VolumeID) bool {
	m := e.member(id)
	return m != nil && (m.Health().Lost || m.Health().Draining)
}
