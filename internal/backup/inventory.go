package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/terracefs/terrace/internal/audit"
	"github.com/terracefs/terrace/internal/fleet"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/tiers"
)

// inventory is a volume and the objects on it that no file has yet been found to name.
type inventory struct {
	tiers.Volume
	unknown map[uint64]bool
}

// attachVolumes insists on every volume that has copies: one that was not looked at might later
// serve bytes that are not the backup's.
func (r *restorer) attachVolumes(ctx context.Context) error {
	records, err := r.ns.Volumes()
	if err != nil {
		return err
	}
	specs := make(map[string]tiers.Spec)
	for _, spec := range fleet.Declared(records, r.Config.Volumes) {
		specs[spec.Name] = spec
	}
	for _, record := range records {
		if !record.InUse() {
			continue
		}
		spec, configured := specs[record.Name]
		if delete(specs, record.Name); record.Lost {
			if configured {
				err = errors.Join(err, r.attachReplacement(ctx, spec, record, records))
			}
			continue
		}
		failure := errors.New("it is not in the configuration")
		if configured {
			failure = r.attachKnown(ctx, spec, record.ID)
		}
		if failure != nil && r.hasCopies(record.ID) {
			err = errors.Join(err, fmt.Errorf("volume %s cannot be verified: %w; bring it back, or give it up with --lost %[1]s", record.Name, failure))
		} else if failure != nil && configured {
			r.notef("volume %s has no copies in the backup, and was not looked at: %v", record.Name, failure)
		}
	}
	for _, spec := range specs {
		if failure := r.attachNew(ctx, spec); failure != nil {
			r.notef("volume %s is not in the backup, and was not looked at: %v", spec.Name, failure)
		}
	}
	return errors.Join(err, ctx.Err())
}

func (r *restorer) hasCopies(id namespace.VolumeID) (has bool) {
	shares, err := r.ns.Shares()
	for _, share := range shares {
		err = errors.Join(err, r.ns.View(share.ID, func(v *namespace.View) error {
			has = has || v.Usage(id).Files > 0
			return nil
		}))
	}
	return has || err != nil
}

func (r *restorer) attachKnown(ctx context.Context, spec tiers.Spec, id namespace.VolumeID) error {
	v, err := r.Open.attach(ctx, spec, tiers.Marker{Cluster: r.ns.Cluster(), Volume: uint32(id)})
	if err != nil {
		return err
	}
	return r.takeStock(ctx, id, v)
}

// attachReplacement takes in the disk that has replaced a lost one since the backup, if there is one.
func (r *restorer) attachReplacement(ctx context.Context, spec tiers.Spec, old namespace.Volume, records []namespace.Volume) error {
	v, marker, err := r.Open.discover(ctx, spec, r.ns.Cluster())
	if err != nil {
		return nil //nolint:nilerr // a lost volume need not answer
	}
	next := namespace.Volume{ID: namespace.VolumeID(marker.Volume), Name: old.Name, Spec: old.Spec, Added: old.Added}
	if next.ID <= old.ID || slices.ContainsFunc(records, func(v namespace.Volume) bool { return v.ID == next.ID && v.Name != "" }) {
		return v.Close()
	}
	if err := r.ns.RemoveVolumes([]namespace.Volume{old}, next); err != nil {
		return errors.Join(err, v.Close())
	}
	r.notef("volume %s was replaced after the backup, and its new disk is taken in", old.Name)
	return r.takeStock(ctx, next.ID, v)
}

// attachNew takes in a volume that was added after the backup, under the number that it carries.
func (r *restorer) attachNew(ctx context.Context, spec tiers.Spec) error {
	v, marker, err := r.Open.discover(ctx, spec, r.ns.Cluster())
	if err != nil {
		return err
	}
	id := namespace.VolumeID(marker.Volume)
	if id == 0 {
		return errors.Join(errors.New("its marker has no number"), v.Close())
	}
	if err := r.ns.AdoptVolume(id, spec.Name); err != nil {
		return errors.Join(err, v.Close())
	}
	return r.takeStock(ctx, id, v)
}

func (r *restorer) takeStock(ctx context.Context, id namespace.VolumeID, v tiers.Volume) error {
	objects, err := audit.List(ctx, v)
	if err != nil {
		return errors.Join(err, v.Close())
	}
	stock := &inventory{Volume: v, unknown: make(map[uint64]bool, len(objects))}
	for _, object := range objects {
		if object < audit.FirstBackup && r.owns(object) || isBackupOf(r.ns.Group(), object) {
			stock.unknown[object] = true
		}
	}
	r.volumes[id] = stock
	return r.ns.ChangeVolume(id, func(v *namespace.Volume) { v.Claimed = true })
}
