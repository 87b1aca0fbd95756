package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/source"
	"github.com/terracefs/terrace/internal/stored"
	"github.com/terracefs/terrace/internal/tiers"
)

// Remove takes volumes out of the cluster for good, unless a sole good copy is on them.
func (f *Fleet) Remove(ctx context.Context, selector string) (report.Change, error) {
	f.membership.Lock()
	defer f.membership.Unlock()
	volumes, err := f.pick(selector)
	if err != nil {
		return report.Change{}, err
	}
	for i, v := range volumes {
		if err := f.spareBackups(v); err != nil {
			return report.Change{}, err
		}
		volumes[i].StillListed = f.member(v.ID) != nil && !v.Added
	}
	if refusal, err := f.refusalOfAll(ctx, volumes); refusal.Left != nil || err != nil {
		return refusal, err
	}
	others, err := f.retireElsewhere(ctx, volumes, nil)
	if others.Left != nil || err != nil {
		return others, err
	}
	result, err := f.remove(ctx, volumes)
	if result.Notes = append(result.Notes, others.Notes...); result.Done {
		f.tell(ctx, Order{Verb: CatchUp}, &result)
	} else {
		f.noteUnfinished(&result)
	}
	return result, err
}

// remove is this group's part of Remove.
func (f *Fleet) remove(ctx context.Context, volumes []namespace.Volume) (report.Change, error) {
	reachable := make(map[namespace.VolumeID]bool)
	for _, v := range volumes {
		m := f.member(v.ID)
		reachable[v.ID] = m != nil && m.Health().Up
	}
	if refusal, err := f.retire(ctx, volumes, nil); refusal.Left != nil || err != nil {
		return refusal, err
	}
	result := report.Change{Volumes: names(volumes), Done: true, Notes: []string{}}
	f.backUp(ctx, &result) // before the garbage goes, which the last backup may take for data
	for _, v := range volumes {
		if v.StillListed {
			result.Notes = append(result.Notes, fmt.Sprintf("take %s out of the configuration file, where it is now ignored", v.Name))
		}
		if v.TakeOver && !f.follows() {
			result.Notes = append(result.Notes, fmt.Sprintf("a file that is left in %s may be newer than Terrace's, or was never adopted; look before you switch it off", v.Name))
		}
		switch clean := f.clean(ctx, f.member(v.ID), reachable[v.ID]); {
		case clean:
		case v.TakeOver:
			result.Notes = append(result.Notes, fmt.Sprintf("%s may still hold files that were to be deleted", v.Name))
		case SpecOf(v).Source == "":
			result.Notes = append(result.Notes, fmt.Sprintf("%s could not be cleaned, and may still hold data in its objects folder", v.Name))
		}
	}
	return result, nil
}

// refusal lists, in Left, the files that would lose a version with some volumes.
func (f *Fleet) refusal(ctx context.Context, volumes []namespace.Volume) (report.Change, error) {
	if unscanned, err := f.unscanned(volumes); err != nil || len(unscanned) > 0 {
		return report.Change{Volumes: names(volumes), Left: &report.Remainder{Examples: unscanned}, Notes: []string{}}, err
	}
	leaving := f.leaving(volumes)
	files, err := f.find(ctx, volumes, leaving.stranded)
	if err != nil || len(files) == 0 {
		return report.Change{}, err
	}
	return f.refuse(volumes, files, leaving.stranded), nil
}

func (f *Fleet) refuse(volumes []namespace.Volume, files []file, why judge) report.Change {
	const most = 20
	left := f.describe(files, most, func(ino *namespace.Inode, _ string) string { return why(ino) })
	return report.Change{Volumes: names(volumes), Left: &left, Notes: []string{}}
}

// retire closes volumes, takes their copies off the record, and hands their names to their successors,
// if any. It needs no lock against the planner: each copy goes in a transaction that sees another stay,
// and the last transaction fails if a copy has arrived meanwhile.
func (f *Fleet) retire(ctx context.Context, volumes []namespace.Volume, successors []*newcomer) (refusal report.Change, err error) {
	const attempts = 3
	for _, v := range volumes {
		if f.inService(v) {
			f.member(v.ID).SetDraining(true)
		}
	}
	for range attempts {
		if err = f.shed(ctx, volumes); err == nil {
			err = f.commit(volumes, successors)
		}
		if !errors.Is(err, namespace.ErrVolumeInUse) {
			break
		}
	}
	if err == nil {
		return refusal, nil
	}
	leaving := f.leaving(volumes)
	_, failure := f.update(func(all []namespace.Volume) ([]namespace.Volume, error) { // reopens them
		return slices.DeleteFunc(all, func(v namespace.Volume) bool { return !leaving.volumes[v.ID] }), nil
	})
	if failure != nil || !errors.Is(err, namespace.ErrVolumeInUse) {
		return refusal, errors.Join(err, failure)
	}
	files, err := f.find(ctx, volumes, leaving.unshed)
	return f.refuse(volumes, files, leaving.unshed), err
}

func (f *Fleet) commit(volumes []namespace.Volume, successors []*newcomer) error {
	f.state.Lock()
	defer f.state.Unlock()
	var records []namespace.Volume
	for _, n := range successors {
		records = append(records, n.record)
	}
	if err := f.ns.RemoveVolumes(volumes, records...); err != nil {
		return err
	}
	// In this order the planner never sees a host without its drives.
	for _, n := range successors {
		f.join(n)
	}
	for _, v := range volumes {
		f.opts.Volumes.Remove(uint32(v.ID), SpecOf(v))
		f.opts.Log.Info("volume is removed", "volume", v.Name, "number", v.ID)
	}
	return nil
}

// shed drops the copies on some volumes that a copy elsewhere makes needless.
func (f *Fleet) shed(ctx context.Context, volumes []namespace.Volume) error {
	leaving := f.leaving(volumes)
	var group errgroup.Group
	group.SetLimit(4 * parallel)
	err := EachFileOn(ctx, f.ns, volumes, func(_ namespace.Share, ino *namespace.Inode) error {
		group.Go(func() error { return leaving.shed(ctx, ino) })
		return nil
	})
	return errors.Join(err, group.Wait())
}

// shed looks at the copies that stay first: one that is only on record must not pass for a second.
func (l leaving) shed(ctx context.Context, seen *namespace.Inode) error {
	present := make(map[uint64]bool)
	for version := range seen.Versions() {
		for _, c := range version.Copies {
			if l.stays(c) && l.f.exists(ctx, c, version.Size) {
				present[c.Object] = true
				break
			}
		}
	}
	_, err := l.f.ns.Change(seen.ID, func(tx *namespace.Tx, ino *namespace.Inode) error {
		for version := range ino.Versions() {
			had := len(version.Copies)
			if version == &ino.Contents && stored.Hollow(ino) ||
				slices.ContainsFunc(version.Copies, func(c namespace.Copy) bool { return present[c.Object] && l.stays(c) }) {
				version.Copies = slices.DeleteFunc(version.Copies, func(c namespace.Copy) bool { return l.volumes[c.Volume] })
			}
			if version == &ino.Contents && len(version.Copies) < had {
				ino.Safe = false // until the planner has judged what is left
			}
		}
		ino.MakeDue(tx.Now)
		return nil
	})
	return ignoreDeleted(err)
}

func (f *Fleet) exists(ctx context.Context, c namespace.Copy, size int64) bool {
	ctx, cancel := context.WithTimeout(ctx, volumeTimeout)
	defer cancel()
	info, err := tiers.Stat(ctx, f.member(c.Volume).Volume, stored.Object(c))
	return err == nil && info.Size == size
}

// clean deletes the garbage of a removed volume, closes it, and reports whether all of that worked.
// After one failure the rest is only forgotten, so that a dying disk is not waited for.
func (f *Fleet) clean(ctx context.Context, m *tiers.Member, reachable bool) bool {
	defer m.Volume.Close()
	var failed atomic.Bool
	failed.Store(!reachable)
	err := f.forgetGarbage(namespace.VolumeID(m.ID), func(g namespace.Garbage) {
		if failed.Load() {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, 2*time.Minute) // a recall may take a client's whole lease
		defer cancel()
		if g.File != 0 && f.opts.Clients.Recall(ctx, g.File) != nil {
			failed.Store(true)
		} else if err := stored.Remove(ctx, m.Volume, g); errors.Is(err, source.ErrLeft) {
			f.opts.Log.Warn("a newer version is still in a source", "error", err)
		} else if err != nil {
			failed.Store(true)
		}
	})
	return err == nil && !failed.Load()
}

// forgetGarbage empties the deletion queue of a removed volume. If first is set, it sees each object.
func (f *Fleet) forgetGarbage(volume namespace.VolumeID, first func(namespace.Garbage)) error {
	shares, err := f.ns.Shares()
	for _, share := range shares {
		for more := true; more && err == nil; {
			more, err = f.forgetPage(share.ID, volume, first)
		}
	}
	return err
}

func (f *Fleet) forgetPage(share namespace.ShareID, volume namespace.VolumeID, first func(namespace.Garbage)) (more bool, err error) {
	var found []namespace.Garbage
	err = f.ns.View(share, func(v *namespace.View) error {
		found = v.Garbage(volume, namespace.Garbage{}, time.Now().AddDate(1, 0, 0), page)
		return nil
	})
	if err != nil || len(found) == 0 {
		return false, err
	}
	var group errgroup.Group
	group.SetLimit(parallel)
	for i := 0; first != nil && i < len(found); i++ {
		group.Go(func() error {
			first(found[i])
			return nil
		})
	}
	return true, errors.Join(group.Wait(), f.ns.Update(share, func(tx *namespace.Tx) error {
		for _, g := range found {
			tx.Collected(g)
		}
		return nil
	}))
}
