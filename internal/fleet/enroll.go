package fleet

import (
	"context"
	"errors"
	"slices"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
)

// Enrollment is a change to the record of a source, which the group that adopts it has looked at.
type Enrollment struct {
	// Item, from which Spec was read, and Share are needed for a new source.
	Item  []byte            `json:"item"`
	Spec  tiers.Spec        `json:"spec"`
	Share namespace.ShareID `json:"share"`
	// TakeOver is nil to leave that as it is.
	TakeOver *bool `json:"take_over"`
}

// Enroll puts a source on record, or changes its record. Main does so for all groups, one at a time, so
// that no place is adopted twice.
func (f *Fleet) Enroll(ctx context.Context, e Enrollment) (namespace.VolumeID, error) {
	if f.follows() {
		return f.opts.Enroll(ctx, e)
	}
	f.membership.Lock()
	defer f.membership.Unlock()
	all := f.opts.Volumes.All()
	i := slices.IndexFunc(all, func(m *tiers.Member) bool { return m.Spec.Source != "" && placeOf(m.Spec) == placeOf(e.Spec) })
	if i < 0 {
		return f.joinSource(ctx, e)
	}
	id := namespace.VolumeID(all[i].ID)
	if e.Share != 0 {
		home, err := f.placement(e.Share)
		if err == nil {
			err = f.refuseForeign(id, home.Group)
		}
		if err != nil {
			return 0, err
		}
	}
	_, err := f.update(func(all []namespace.Volume) ([]namespace.Volume, error) {
		all = slices.DeleteFunc(all, func(v namespace.Volume) bool { return v.ID != id })
		for i := range all {
			e.apply(&all[i])
		}
		return all, nil
	})
	return id, err
}

func (e Enrollment) apply(v *namespace.Volume) {
	if e.Share != 0 {
		v.Share = e.Share
	}
	if e.TakeOver != nil {
		v.TakeOver = *e.TakeOver
	}
}

func (f *Fleet) joinSource(ctx context.Context, e Enrollment) (namespace.VolumeID, error) {
	if _, err := f.parse(e.Item); err != nil { // another command may have come first
		return 0, err
	}
	v, err := f.opts.Open(e.Spec, tiers.Marker{})
	if err != nil {
		return 0, err
	}
	record := namespace.Volume{Name: e.Spec.Name, Spec: encode(e.Spec), Added: true, Claimed: true}
	e.apply(&record)
	var records []namespace.Volume
	if err = f.reachAliases(ctx, e.Spec, v); err == nil {
		records, err = f.update(func([]namespace.Volume) ([]namespace.Volume, error) { return []namespace.Volume{record}, ctx.Err() })
	}
	if err != nil {
		return 0, errors.Join(err, v.Close())
	}
	f.join(&newcomer{record: records[0], spec: e.Spec, volume: v})
	follow(f.member(records[0].ID), records[0])
	return records[0].ID, nil
}

// reachAliases is checkAliases for a source that has not been reached from here.
func (f *Fleet) reachAliases(ctx context.Context, spec tiers.Spec, v tiers.Volume) error {
	ctx, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	for _, m := range f.opts.Volumes.All() {
		if m.Spec.Source == spec.Source { // only an answer tells an export's addresses
			_, _ = v.Probe(ctx)
			_, _ = m.Volume.Probe(ctx)
		}
	}
	return f.checkAliases(spec, v)
}

func (f *Fleet) placement(share namespace.ShareID) (namespace.Placement, error) {
	all, err := f.ns.Placements()
	if i := slices.IndexFunc(all, func(p namespace.Placement) bool { return p.ID == share }); i >= 0 {
		return all[i], nil
	}
	return namespace.Placement{}, err
}

// refuseForeign refuses a group the source that another has adopted. Within a group, the adopter sees to that.
func (f *Fleet) refuseForeign(id namespace.VolumeID, group string) error {
	found, err := f.records([]namespace.VolumeID{id})
	if err != nil || found[0].Share == 0 {
		return err
	}
	home, err := f.placement(found[0].Share)
	if err == nil && home.Group != group {
		return report.BadInput("%s is adopted into /%s already, as volume %s", SpecOf(found[0]).URL, home.Name, found[0].Name)
	}
	return err
}
