package fleet

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/source"
	"github.com/terracefs/terrace/internal/stored"
	"github.com/terracefs/terrace/internal/tiers"
)

// AddSource takes in storage to adopt into a share, described as an item of the configuration's volumes, and writes
// nothing to it. If that place is a source already, it returns that member. TakeOver is never undone by
// leaving it out: see SetTakeOver.
func (f *Fleet) AddSource(ctx context.Context, item []byte, share namespace.ShareID, takeOver bool) (*tiers.Member, error) {
	spec, m, err := f.describeSource(ctx, item)
	if err != nil {
		return nil, err
	}
	e := Enrollment{Item: item, Spec: spec, Share: share}
	if takeOver && (m == nil || !m.Health().TakeOver) {
		if err := f.mayDelete(ctx, spec); err != nil {
			return nil, err
		}
		e.TakeOver = &takeOver
	}
	id, err := f.Enroll(ctx, e)
	if err != nil {
		return nil, err
	}
	probed, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	f.opts.Volumes.Settle(probed)
	if m = f.member(id); m == nil {
		return nil, fmt.Errorf("volume %s is not open; restart this mds", spec.Name)
	}
	return m, nil
}

func (f *Fleet) mayDelete(ctx context.Context, spec tiers.Spec) error {
	v, err := f.opts.Open(spec, tiers.Marker{})
	if err != nil {
		return err
	}
	defer v.Close()
	ctx, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	if s, ok := v.(stored.Source); ok {
		err = s.MayDelete(ctx)
	}
	if err != nil {
		return report.BadInput("%s cannot be taken over: %w", spec.URL, err)
	}
	return nil
}

// SetTakeOver allows or forbids deleting files from a source. Forbidding it calls off the deletions that are queued.
func (f *Fleet) SetTakeOver(ctx context.Context, id namespace.VolumeID, on bool) error {
	m := f.member(id)
	if m == nil || !m.Health().Adopted {
		return fmt.Errorf("volume number %d is not a source", id)
	}
	if on == m.Health().TakeOver {
		return nil
	}
	if on {
		if err := f.mayDelete(ctx, m.Spec); err != nil {
			return err
		}
	}
	_, err := f.Enroll(ctx, Enrollment{Spec: m.Spec, TakeOver: &on})
	if err != nil || on {
		return err
	}
	return f.forgetGarbage(id, nil)
}

// PreviewSource checks an item as AddSource does, and opens the source without recording anything. The caller
// closes it.
func (f *Fleet) PreviewSource(ctx context.Context, item []byte) (tiers.Spec, tiers.Volume, error) {
	spec, m, err := f.describeSource(ctx, item)
	if err == nil && m != nil {
		err = f.refuseForeign(namespace.VolumeID(m.ID), f.ns.Group())
	}
	if err != nil {
		return spec, nil, err
	}
	v, err := f.opts.Open(spec, tiers.Marker{})
	return spec, v, err
}

// describeSource also returns the member, if the place is a source already.
func (f *Fleet) describeSource(ctx context.Context, item []byte) (tiers.Spec, *tiers.Member, error) {
	specs, err := config.ParseVolumes(item, nil)
	if err != nil {
		return tiers.Spec{}, nil, report.InputError{Err: err}
	}
	if len(specs) != 1 {
		return tiers.Spec{}, nil, report.BadInput("that url stands for %d places; adopt one at a time", len(specs))
	}
	spec := specs[0]
	if spec.Capacity != 0 || spec.HighWater != 0 {
		return spec, nil, report.BadInput("a source takes no new data, so it has no capacity and no high_water")
	}
	for _, m := range f.opts.Volumes.All() {
		if m.Spec.Source == "" || placeOf(m.Spec) != placeOf(spec) {
			continue
		}
		if m.Health().Lost {
			return spec, nil, report.BadInput("%s is volume %s, which is lost; `mds volume remove` that first", spec.URL, m.Spec.Name)
		}
		return m.Spec, m, nil
	}
	if _, err := f.parse(item); err != nil {
		return spec, nil, err
	}
	spec.Source, err = f.identify(ctx, spec)
	return spec, nil, err
}

func (f *Fleet) identify(ctx context.Context, spec tiers.Spec) (string, error) {
	spec.Source = source.Anything
	v, err := f.opts.Open(spec, tiers.Marker{})
	if err != nil {
		return "", report.InputError{Err: err}
	}
	defer v.Close()
	s, ok := v.(source.Source)
	if !ok {
		return "", report.BadInput("%s cannot be adopted", spec.URL)
	}
	ctx, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	identity, err := s.Identify(ctx)
	if errors.Is(err, tiers.ErrWrongVolume) {
		return "", report.BadInput("%s cannot be adopted: %w", spec.URL, err)
	}
	if err != nil {
		return "", err
	}
	spec.Source = identity
	return identity, f.checkAliases(spec, v)
}

// checkAliases refuses what the spelling of a URL does not show: a place that is a source already, or that holds the metadata.
func (f *Fleet) checkAliases(spec tiers.Spec, v tiers.Volume) error {
	isFolder := filepath.IsAbs(spec.URL)
	for _, m := range f.opts.Volumes.All() {
		// Servers that are set up alike give out the same handles.
		if m.Spec.Source == spec.Source && (isFolder || sameServer(v, m.Volume)) {
			return report.BadInput("%s is volume %s, which was adopted as %s; write it that way", spec.URL, m.Spec.Name, m.Spec.URL)
		}
	}
	if isFolder && f.opts.Data != "" && strings.HasPrefix(realFolder(f.opts.Data), realFolder(spec.URL)) {
		return report.BadInput("%s holds the mds's own folder, %s", spec.URL, f.opts.Data)
	}
	return nil
}

func sameServer(a, b tiers.Volume) bool {
	x, isExport := a.(stored.Export)
	y, isToo := b.(stored.Export)
	return isExport && isToo &&
		slices.ContainsFunc(x.Endpoint().Addresses, func(at netip.AddrPort) bool { return slices.Contains(y.Endpoint().Addresses, at) })
}

// realFolder resolves a path as far as it can, and ends it with a slash.
func realFolder(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	return strings.TrimSuffix(path, "/") + "/"
}
