package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
)

// claimTimeout bounds the first contact with all the volumes of one command.
const claimTimeout = 10 * time.Second

// newcomer is a volume that has a number, and is not yet a member.
type newcomer struct {
	record namespace.Volume
	spec   tiers.Spec
	volume tiers.Volume
	// err is why it does not carry its marker.
	err error
}

// Add takes in the volumes of one item of the configuration's volumes, or none if one is another's.
// A volume that does not answer is added, and is given its marker when it does.
func (f *Fleet) Add(ctx context.Context, item []byte) (report.Change, error) {
	if f.follows() {
		return report.Change{}, ErrNotMain
	}
	f.membership.Lock()
	defer f.membership.Unlock()
	specs, err := f.parse(item)
	if err != nil {
		return report.Change{}, err
	}
	all, err := f.claim(ctx, specs)
	if err != nil {
		return report.Change{}, err
	}
	var records []namespace.Volume
	for _, n := range all {
		if n.record.Added = true; errors.Is(n.err, tiers.ErrWrongVolume) {
			closeAll(all)
			return report.Change{}, report.BadInput("nothing was added: %w", f.whose(n))
		}
		records = append(records, n.record)
	}
	_, err = f.update(func([]namespace.Volume) ([]namespace.Volume, error) { return records, ctx.Err() })
	if err != nil {
		closeAll(all)
		return report.Change{}, err
	}
	for _, n := range all {
		f.join(n)
	}
	return f.welcome(ctx, all), nil
}

func (f *Fleet) parse(item []byte) ([]tiers.Spec, error) {
	var others []tiers.Spec
	for _, m := range f.opts.Volumes.All() {
		others = append(others, m.Spec)
	}
	specs, err := config.ParseVolumes(item, others)
	if err != nil {
		return nil, report.InputError{Err: err}
	}
	records, err := f.ns.Volumes()
	for _, v := range records {
		named := func(spec tiers.Spec) bool { return strings.EqualFold(spec.Name, v.Name) }
		if v.InUse() && f.member(v.ID) == nil && slices.ContainsFunc(specs, named) {
			return nil, report.BadInput("volume %s was taken out of the configuration, and is still on record; put it back, or `mds volume remove` it first", v.Name)
		}
	}
	return specs, err
}

// claim numbers volumes, and tries to give each its marker. The numbers are on record first, without
// names, so that a command that gets no further can be repeated.
func (f *Fleet) claim(ctx context.Context, specs []tiers.Spec) ([]*newcomer, error) {
	records, err := f.ns.UpdateVolumes(func(all []namespace.Volume) (records []namespace.Volume, _ error) {
		held := heldNumbers(all)
		for _, spec := range specs {
			records = append(records, namespace.Volume{ID: held[placeOf(spec)], Spec: encode(spec)})
		}
		return records, nil
	})
	if err != nil {
		return nil, err
	}
	var all []*newcomer
	for i, spec := range specs {
		v, err := f.opts.Open(spec, tiers.Marker{Cluster: f.ns.Cluster(), Volume: uint32(records[i].ID)})
		if err != nil {
			closeAll(all)
			return nil, report.InputError{Err: err}
		}
		all = append(all, &newcomer{record: records[i], spec: spec, volume: v})
	}
	ctx, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(16 * parallel)
	for _, n := range all {
		group.Go(func() error {
			_, n.err = n.volume.Claim(ctx)
			n.record.Name, n.record.Claimed = n.spec.Name, n.err == nil
			return nil
		})
	}
	return all, group.Wait()
}

func closeAll(all []*newcomer) {
	for _, n := range all {
		_ = n.volume.Close() // it has nothing but its marker, which is durable
	}
}

// whose explains a refusal by a disk that carries one of this cluster's markers.
func (f *Fleet) whose(n *newcomer) error {
	other, ok := errors.AsType[*tiers.MarkerError](n.err)
	if !ok || other.Found.Cluster != f.ns.Cluster() {
		return n.err
	}
	m := f.member(namespace.VolumeID(other.Found.Volume))
	switch {
	case m == nil:
		return n.err
	case m.Health().Lost || m.Spec.Name == n.spec.Name:
		return fmt.Errorf("%s is still the old disk of volume %s, with its marker; put an empty one there", n.spec.URL, m.Spec.Name)
	}
	return fmt.Errorf("%s is the disk of volume %s", n.spec.URL, m.Spec.Name)
}

func (f *Fleet) join(n *newcomer) {
	f.opts.Volumes.Add(uint32(n.record.ID), n.spec, n.volume, n.record.Claimed)
	f.opts.Log.Info("volume is added", "volume", n.spec.Name, "url", n.spec.URL)
}

// welcome reports whether new members have come up.
func (f *Fleet) welcome(ctx context.Context, all []*newcomer) report.Change {
	probed, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	f.opts.Volumes.Settle(probed)
	result := report.Change{Done: true, Notes: []string{}}
	for _, n := range all {
		result.Volumes = append(result.Volumes, n.spec.Name)
		if h := f.member(n.record.ID).Health(); !h.Up {
			result.Done = false
			result.Notes = append(result.Notes, fmt.Sprintf("%s is not up: %v", n.spec.Name, cmp.Or(h.Err, n.err, context.DeadlineExceeded)))
		}
	}
	f.backUp(ctx, &result)
	f.tell(ctx, Order{Verb: Welcome}, &result)
	return result
}
