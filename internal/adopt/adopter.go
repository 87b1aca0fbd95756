// Package adopt takes existing storage into the namespace, and keeps the namespace in step with it.
//
// The namespace records each entry of a source as it was last seen. A scan compares three things: that record,
// the entry as it is, and the file that was made of it. So it can tell who changed what, and listing a folder a
// second time is harmless, which is all that resuming after a crash takes.
package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/schedule"
	"github.com/terracefs/terrace/internal/source"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/tree"
)

// Clients is the NFS server.
type Clients interface {
	Alter(ctx context.Context, id namespace.ID, change func() error) error
	InUse(id namespace.ID) bool
}

// Fleet makes volumes of sources.
type Fleet interface {
	PreviewSource(ctx context.Context, item []byte) (tiers.Spec, tiers.Volume, error)
	AddSource(ctx context.Context, item []byte, share namespace.ShareID, takeOver bool) (*tiers.Member, error)
	SetTakeOver(ctx context.Context, id namespace.VolumeID, on bool) error
}

// Planner says what the objectives in force will move.
type Planner interface {
	// Arrivals judges new files in the transaction that makes them.
	Arrivals(v *namespace.View, dir *namespace.Inode) func(name string, ino *namespace.Inode)
	// Foresee is for files that would have their one copy on a source.
	Foresee(ctx context.Context, source tiers.Spec, files iter.Seq[tree.File]) (report.Plan, error)
	// Forecast is for the files below a path.
	Forecast(ctx context.Context, path string) (report.Plan, error)
}

// Options configure an Adopter.
type Options struct {
	Namespace *namespace.Namespace
	Volumes   *tiers.Set
	Clients   Clients
	Planner   Planner
	Log       *slog.Logger

	// The rest have defaults. Tick is how often schedules and volumes are looked at.
	Tick time.Duration
	// Patience is how long one request to a source may take, and how long users wait for one that is down.
	Patience time.Duration
	// MaxSeen is how many names of one folder are held in memory.
	MaxSeen int
}

// Adopter runs the scans of all sources.
type Adopter struct {
	opts Options
	ns   *namespace.Namespace
	// changing is held while an adoption is set up.
	changing sync.Mutex

	mu     sync.Mutex
	sites  map[namespace.VolumeID]*site
	closed bool
}

// New returns an Adopter that scans the folders which users enter. The caller closes it.
func New(opts Options) (*Adopter, error) {
	opts.Tick, opts.Patience = cmp.Or(opts.Tick, time.Second), cmp.Or(opts.Patience, time.Minute)
	opts.MaxSeen, opts.Log = cmp.Or(opts.MaxSeen, 1<<15), cmp.Or(opts.Log, slog.Default())
	a := &Adopter{opts: opts, ns: opts.Namespace, sites: make(map[namespace.VolumeID]*site)}
	records, err := a.records()
	for _, record := range records {
		a.siteOf(record)
	}
	a.ns.SetScanner(a.hasten)
	return a, err
}

// Close stops all scans. The next start carries on with them.
func (a *Adopter) Close() {
	a.mu.Lock()
	sites := a.sites
	a.sites, a.closed = nil, true
	a.mu.Unlock()
	for _, s := range sites {
		s.stop()
	}
}

func (a *Adopter) records() (all []namespace.Adoption, _ error) {
	shares, err := a.ns.Shares()
	for _, share := range shares {
		err = errors.Join(err, a.ns.View(share.ID, func(v *namespace.View) error {
			all = append(all, v.Adoptions()...)
			return nil
		}))
	}
	return all, err
}

// siteOf returns nil if the source is not open.
func (a *Adopter) siteOf(record namespace.Adoption) *site {
	a.mu.Lock()
	defer a.mu.Unlock()
	if s := a.sites[record.Volume]; s != nil || a.closed {
		return s
	}
	member := a.opts.Volumes.Get(uint32(record.Volume))
	if member == nil || member.Health().Lost {
		return nil
	}
	from, ok := member.Volume.(source.Source)
	if !ok {
		return nil
	}
	with := decodeSettings(record.Settings)
	s := &site{
		reader: newReader(from, with, a.opts.Patience), opts: &a.opts, ns: a.ns, log: a.opts.Log.With("source", member.Spec.Name),
		member: member, volume: record.Volume, share: record.Root.Share(), root: record.Root, limiter: limit(new(rate.Limiter), with.Rate),
		urgent: make(chan struct{}, parallelFolders), jobs: make(map[namespace.ID]*job), failures: make(map[namespace.ID]failure),
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	from.OnChange(s.takeUp)
	a.sites[record.Volume] = s
	return s
}

// hasten implements namespace.Scanner.
func (a *Adopter) hasten(dir namespace.ID) (<-chan struct{}, error) {
	var owner namespace.Adoption
	err := a.ns.View(dir.Share(), func(v *namespace.View) error {
		for _, record := range v.Adoptions() {
			if _, known := v.SourceFolder(record.Volume, dir); known {
				owner = record
				return nil
			}
		}
		ino, err := v.Inode(dir)
		if err != nil {
			return err
		}
		return ino.Whole()
	})
	if err != nil {
		return nil, err
	}
	if owner.Volume == 0 { // it has just been settled
		done := make(chan struct{})
		close(done)
		return done, nil
	}
	if s := a.siteOf(owner); s != nil {
		return s.hasten(dir)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return nil, nil // the next start answers
	}
	return nil, fmt.Errorf("a folder cannot be scanned, because its source (volume %d) is lost", owner.Volume)
}

// Run carries on with unfinished scans, starts those that are scheduled, and forgets removed sources, until ctx ends.
func (a *Adopter) Run(ctx context.Context) error {
	for ; ctx.Err() == nil; nap.Sleep(ctx, a.opts.Tick) {
		if err := a.tend(ctx); err != nil && ctx.Err() == nil {
			a.opts.Log.Warn("cannot look after the adopted sources; will try again", "error", err)
		}
	}
	return nil
}

func (a *Adopter) tend(ctx context.Context) error {
	records, err := a.records()
	if len(records) == 0 || err != nil {
		return err
	}
	volumes, err := a.volumes()
	if err != nil {
		return err
	}
	for _, record := range records {
		v := volumes[record.Volume]
		if v.Lost {
			a.closeSite(record.Volume)
		}
		if v.Removed {
			err = errors.Join(err, a.forget(ctx, record))
		} else if s := a.siteOf(record); s != nil && (record.Ended.IsZero() || isDue(record)) {
			err = errors.Join(err, s.rescan(func(record *namespace.Adoption) bool { return isDue(*record) }))
		}
	}
	return err
}

func (a *Adopter) volumes() (map[namespace.VolumeID]namespace.Volume, error) {
	all, err := a.ns.Volumes()
	byID := make(map[namespace.VolumeID]namespace.Volume, len(all))
	for _, v := range all {
		byID[v.ID] = v
	}
	return byID, err
}

func isDue(record namespace.Adoption) bool {
	line := decodeSettings(record.Settings).Schedule
	if line == "" {
		return false
	}
	when, err := schedule.Parse(line)
	return err == nil && !when.Next(record.Ended).After(time.Now())
}

func (a *Adopter) closeSite(volume namespace.VolumeID) {
	a.mu.Lock()
	s := a.sites[volume]
	delete(a.sites, volume)
	a.mu.Unlock()
	if s != nil {
		s.stop()
	}
}

func (a *Adopter) forget(ctx context.Context, record namespace.Adoption) (err error) {
	for done := false; !done && err == nil && ctx.Err() == nil; {
		err = a.ns.Update(record.Root.Share(), func(tx *namespace.Tx) (err error) {
			now, _ := tx.Adoption(record.Volume)
			done, err = tx.ForgetAdoption(now)
			return err
		})
	}
	return err
}
