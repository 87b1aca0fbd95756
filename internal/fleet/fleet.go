// Package fleet carries out what admins ask of volumes: to add, pause, drain, give up, replace and
// remove them. Each change is on record before the running mds acts on it.
package fleet

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
)

const (
	// volumeTimeout bounds one small request to a volume.
	volumeTimeout = 15 * time.Second
	parallel      = 16
	page          = 512
	longestPause  = 365 * 24 * time.Hour
)

// ErrNotMain refuses a change of the common records in another group.
var ErrNotMain = report.BadInput("only the group main changes volumes and objectives; ask that one")

// Opener is tiers.Open, or a stand-in.
type Opener func(tiers.Spec, tiers.Marker) (tiers.Volume, error)

// Clients is the NFS server, whose methods these are.
type Clients interface {
	Recall(ctx context.Context, id namespace.ID) error
	Evacuate(ctx context.Context, volume namespace.VolumeID) error
}

// Options configures a Fleet.
type Options struct {
	Namespace *namespace.Namespace
	// Volumes has been filled by Attach.
	Volumes *tiers.Set
	Open    Opener
	// Data is the mds's own folder, which no source may hold.
	Data    string
	Clients Clients
	Explain func(ctx context.Context, path string) (report.Explanation, error)
	// BackupTo names the volume for backups, or is empty. Backup puts one there.
	BackupTo string
	Backup   func(context.Context) (report.Backup, error)
	// Tick is the time between looks at the paused and draining volumes.
	Tick time.Duration
	Log  *slog.Logger

	// Ask has the other groups that have shares carry out an order. Only main has it.
	Ask func(context.Context, Order) []Answer
	// Enroll has main carry out an enrollment, and returns once this group has followed. Only the others have it.
	Enroll func(context.Context, Enrollment) (namespace.VolumeID, error)
}

// Fleet changes the volumes of a running mds.
type Fleet struct {
	opts Options
	ns   *namespace.Namespace

	membership sync.Mutex // allows one add, replace or remove at a time
	state      sync.Mutex // keeps the members in step with their records; taken after membership

	surveys surveys
	stuck   sync.Map // by volume: the error that keeps its open files there
	// absent were on record, and not members, at the start. The planner counts them as gone until the next.
	absent map[namespace.VolumeID]bool
}

// New returns a Fleet. Pauses end, and open files move, only while Run runs.
func New(opts Options) (*Fleet, error) {
	f := &Fleet{opts: opts, ns: opts.Namespace, absent: make(map[namespace.VolumeID]bool)}
	all, err := f.ns.Volumes()
	for _, v := range all {
		f.absent[v.ID] = v.InUse() && f.member(v.ID) == nil
	}
	return f, err
}

// follows reports whether the records are a copy of main's.
func (f *Fleet) follows() bool { return f.opts.Enroll != nil }

// member returns nil for a volume that is not in the configuration.
func (f *Fleet) member(id namespace.VolumeID) *tiers.Member { return f.opts.Volumes.Get(uint32(id)) }

// change lets fn change the record of each selected volume, or of none if it fails.
func (f *Fleet) change(selector string, fn func(*namespace.Volume) error) ([]namespace.Volume, error) {
	if f.follows() {
		return nil, ErrNotMain
	}
	return f.update(func(all []namespace.Volume) ([]namespace.Volume, error) {
		selected, err := pick(all, selector)
		for i := 0; err == nil && i < len(selected); i++ {
			err = fn(&selected[i])
		}
		return selected, err
	})
}

// update stores the records that fn returns, and has their members follow.
func (f *Fleet) update(fn func(all []namespace.Volume) ([]namespace.Volume, error)) ([]namespace.Volume, error) {
	f.state.Lock()
	defer f.state.Unlock()
	changed, err := f.ns.UpdateVolumes(fn)
	if err != nil {
		return nil, err
	}
	for _, v := range changed {
		if m := f.member(v.ID); m != nil {
			follow(m, v)
		}
	}
	return changed, nil
}

func follow(m *tiers.Member, v namespace.Volume) {
	m.SetLost(v.Lost)
	if !time.Now().Before(v.PausedUntil) {
		v.PausedUntil = time.Time{}
	}
	m.SetPaused(v.PausedUntil)
	m.SetDraining(v.Draining)
	m.SetTakeOver(v.TakeOver)
}

// Pause closes volumes to new data for a time, in which they may go down without being repaired.
func (f *Fleet) Pause(ctx context.Context, selector string, length time.Duration) (report.Clearance, error) {
	if length <= 0 || length > longestPause {
		return report.Clearance{}, report.BadInput("a pause cannot last %v; give it a length such as 30m, and a year at most", length)
	}
	until := time.Now().Add(length).Truncate(time.Millisecond)
	return f.start(ctx, selector, Paused, func(v *namespace.Volume) error {
		v.PausedUntil = until
		return nil
	})
}

// Drain closes volumes to new data, and has all that is on them moved off.
func (f *Fleet) Drain(ctx context.Context, selector string) (report.Clearance, error) {
	return f.start(ctx, selector, Drained, func(v *namespace.Volume) error {
		v.Draining = true
		return f.spareBackups(*v)
	})
}

// start passes over the volumes that are out of service, so that one dead drive does not stand in the way of its host.
func (f *Fleet) start(ctx context.Context, selector string, goal Goal, fn func(*namespace.Volume) error) (report.Clearance, error) {
	_, err := f.change(selector, func(v *namespace.Volume) error {
		if !f.inService(*v) {
			return nil
		}
		return fn(v)
	})
	if err != nil {
		return report.Clearance{}, err
	}
	return f.clearAll(ctx, selector, Order{Verb: Survey, Goal: goal, Afresh: true})
}

func (f *Fleet) inService(v namespace.Volume) bool { return !v.Lost && f.member(v.ID) != nil }

func (f *Fleet) spareBackups(v namespace.Volume) error {
	if v.Name == f.opts.BackupTo {
		return report.BadInput("volume %s takes the backups of the metadata; first name another in `backup: {to: VOLUME}`, and restart the mds", v.Name)
	}
	return nil
}

// Resume ends the pause and the drain of volumes.
func (f *Fleet) Resume(ctx context.Context, selector string) (report.Change, error) {
	changed, err := f.change(selector, func(v *namespace.Volume) error {
		v.PausedUntil, v.Draining = time.Time{}, false
		return nil
	})
	result := report.Change{Volumes: names(changed), Done: true, Notes: []string{}}
	for _, v := range changed {
		if v.Lost {
			result.Notes = append(result.Notes, fmt.Sprintf("volume %s stays lost; `mds volume replace` takes in a new disk", v.Name))
		}
	}
	if err == nil {
		f.tell(ctx, Order{Verb: CatchUp}, &result)
	}
	return result, err
}

// Lose records that the copies on volumes are gone, and returns the volumes.
func (f *Fleet) Lose(ctx context.Context, selector string, force bool) ([]namespace.Volume, error) {
	if !force {
		if err := f.refuseUpElsewhere(ctx, selector); err != nil {
			return nil, err
		}
	}
	return f.change(selector, func(v *namespace.Volume) error {
		if m := f.member(v.ID); m != nil && m.Health().Up && !force {
			return report.BadInput("volume %s is up, and a loss cannot be taken back; use --force if you mean it", v.Name)
		}
		v.Lost, v.LostAlone, v.PausedUntil, v.Draining = true, false, time.Time{}, false
		return nil
	})
}

// backUp follows each change of the membership, so that a restore knows which volumes there are.
func (f *Fleet) backUp(ctx context.Context, result *report.Change) {
	if f.opts.BackupTo == "" {
		return
	}
	if _, err := f.opts.Backup(ctx); err != nil {
		result.Notes = append(result.Notes, fmt.Sprintf("no backup has this change yet (%v); run `mds backup`", err))
	}
}

// Warnings says where the configuration file and the commands disagree.
func (f *Fleet) Warnings() (warnings []string) {
	all, err := f.ns.Volumes()
	if err != nil {
		return []string{fmt.Sprint("the volumes' records cannot be read: ", err)}
	}
	for _, v := range all {
		if v.StillListed && !f.follows() {
			warnings = append(warnings, fmt.Sprintf("volume %s was removed, so its entry in the configuration is ignored; take that out", v.Name))
		}
		if v.LostAlone && v.InUse() {
			warnings = append(warnings, fmt.Sprintf("a restore has given volume %s up in main only; run `mds volume lost` if it is gone for all groups", v.Name))
		}
	}
	return warnings
}
