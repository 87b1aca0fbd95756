package fleet

import (
	"fmt"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/tiers"
)

// AttachCopy is Attach for a group that has a copy of main's records.
func AttachCopy(ns *namespace.Namespace, set *tiers.Set, open Opener) error {
	records, err := ns.Volumes()
	if err != nil {
		return err
	}
	return attach(ns, set, records, open)
}

// Follow stores a new copy of main's records, and has the members follow it.
func (f *Fleet) Follow(c namespace.Common) error {
	f.state.Lock()
	defer f.state.Unlock()
	if err := f.ns.Follow(f.ns.Group(), c); err != nil {
		return err
	}
	records, err := f.ns.Volumes()
	if err != nil {
		return err
	}
	records = slices.DeleteFunc(records, func(v namespace.Volume) bool { return f.absent[v.ID] && !v.Removed })
	return attach(f.ns, f.opts.Volumes, records, f.opts.Open)
}

// Differences is how a group's volumes differ from main's.
type Differences struct {
	// Unknown are in use here, and not on record there.
	Unknown []namespace.Volume
	// Lingering is set if a volume that main has removed still has copies here.
	Lingering bool
	Warnings  []string
}

// Compare looks at the records that Follow was last given.
func (f *Fleet) Compare(main []namespace.Volume) (d Differences, err error) {
	theirs := make(map[namespace.VolumeID]namespace.Volume, len(main))
	for _, v := range main {
		theirs[v.ID] = v
	}
	own, err := f.ns.Volumes()
	for _, v := range own {
		var how string
		switch there, m := theirs[v.ID], f.member(v.ID); {
		case v.InUse() && there.Name == "":
			d.Unknown, how = append(d.Unknown, v), "is not known to main; repeat the command that was interrupted, or restore main from a later backup"
		case v.InUse() && there.Removed:
			d.Lingering, how = true, "was removed, and is being drained of the copies that a restore has brought back"
		case v.Removed && there.InUse():
			how = "is removed, and not yet in main; repeat `mds volume remove` or `replace`"
		case v.Lost && there.InUse() && !there.Lost:
			how = "is lost, and not in main; run `mds volume lost`"
		case v.InUse() && (attachable(v) != (m != nil) || m != nil && encode(m.Spec) != encode(SpecOf(v))):
			how = "is as it was before main's configuration changed; restart that group"
		default:
			continue
		}
		d.Warnings = append(d.Warnings, fmt.Sprintf("in group %s, volume %s %s", f.ns.Group(), v.Name, how))
	}
	return d, err
}

// Learn takes back in the volumes that another group uses, and that a restore has made main forget. It passes
// over one whose name or place is taken.
func (f *Fleet) Learn(volumes []namespace.Volume) error {
	if len(volumes) == 0 || !f.membership.TryLock() {
		return nil // the group will say it again
	}
	defer f.membership.Unlock()
	f.state.Lock()
	defer f.state.Unlock()
	learned, err := f.ns.UpdateVolumes(func(all []namespace.Volume) (learned []namespace.Volume, _ error) {
		for _, v := range volumes {
			if v.Added = true; v.ID != 0 && attachable(v) && fits(v, all) {
				all, learned = append(all, v), append(learned, v)
			}
		}
		return learned, nil
	})
	if err != nil {
		return err
	}
	return attach(f.ns, f.opts.Volumes, learned, f.opts.Open)
}

func fits(v namespace.Volume, all []namespace.Volume) bool {
	var specs []tiers.Spec
	for _, other := range all {
		if other.Name != "" && other.ID == v.ID || other.InUse() && strings.EqualFold(other.Name, v.Name) {
			return false
		}
		if attachable(other) {
			specs = append(specs, SpecOf(other))
		}
	}
	return config.CheckApart(append(specs, SpecOf(v))) == nil
}
