package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/stored"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/tree"
)

const (
	maxFaults    = 1000
	parallel     = 16
	probeTimeout = 10 * time.Second
)

// checker is one run of Check.
type checker struct {
	*Auditor
	volumes Ledger
	owns    func(object uint64) bool
	survey  stored.Survey
	advance func(report.Progress)

	mu     sync.Mutex // guards the fields below
	result report.Check
	// unclaimed has, for each volume that answers, the listed objects that no record has yet explained.
	unclaimed map[namespace.VolumeID]map[uint64]bool
}

// Check verifies the metadata, that every copy exists at its size, and that every object is on
// record. It repairs nothing, and its memory grows with the number of objects.
func (a *Auditor) Check(ctx context.Context) (report.Check, error) {
	c := checker{Auditor: a, unclaimed: make(map[namespace.VolumeID]map[uint64]bool)}
	c.result.Faults, c.result.Notes = []string{}, []string{}
	shares, err := a.Namespace.Shares()
	if err == nil {
		c.volumes, err = ReadLedger(a.Namespace)
	}
	if err == nil {
		c.owns, err = a.Namespace.Owns()
	}
	if err != nil {
		return c.result, err
	}
	var end func()
	c.advance, end = a.checks.Begin()
	defer end()
	c.advance(report.Progress{Files: Everything(a.Namespace, shares).Files})

	// An object is on record before it exists and until it is gone. So one that is listed first, is
	// not in a later view, and is still there after that, is a leak.
	c.listVolumes(ctx)
	for _, share := range shares {
		if err := c.checkShare(ctx, share); err != nil {
			return c.result, err
		}
	}
	if err := errors.Join(c.findLeaks(ctx), ctx.Err()); err != nil {
		return c.result, err
	}
	slices.Sort(c.result.Faults)
	slices.Sort(c.result.Notes)
	c.result.Sound = c.result.FaultCount == 0
	return c.result, nil
}

func (c *checker) faultf(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.result.FaultCount++; c.result.FaultCount <= maxFaults {
		c.result.Faults = append(c.result.Faults, fmt.Sprintf(format, args...))
	}
}

func (c *checker) notef(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.result.Notes = append(c.result.Notes, fmt.Sprintf(format, args...))
}

func (c *checker) listVolumes(ctx context.Context) {
	var group errgroup.Group
	group.SetLimit(parallel)
	for _, v := range c.volumes {
		if v.Removed {
			continue
		}
		if m := c.member(v.ID); v.Lost {
			c.notef("volume %s is lost, and was skipped", v.Name)
		} else if m != nil {
			group.Go(func() error {
				if err := c.listVolume(ctx, m); err != nil {
					c.faultf("volume %s could not be checked: %v", v.Name, err)
				}
				return nil
			})
		}
	}
	_ = group.Wait() // nothing in it fails
}

func (c *checker) listVolume(ctx context.Context, m *tiers.Member) error {
	probe, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if _, err := m.Volume.Probe(probe); err != nil {
		return err
	}
	objects, err := List(ctx, m.Volume)
	if err != nil {
		return err
	}
	listed := make(map[uint64]bool, len(objects))
	for _, id := range objects {
		if id < FirstBackup && c.owns(id) {
			listed[id] = true
		}
	}
	aside, err := c.Namespace.Aside(namespace.VolumeID(m.ID))
	if err != nil {
		return err
	}
	before := len(listed)
	for _, id := range aside {
		delete(listed, id)
	}
	if n := before - len(listed); n > 0 {
		c.notef("volume %s has %d objects that a restore set aside; `mds volume aside` lists them", m.Spec.Name, n)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unclaimed[namespace.VolumeID(m.ID)] = listed
	return nil
}

func (c *checker) checkShare(ctx context.Context, share namespace.Share) error {
	// One view, because an object can pass from one record to another.
	err := c.Namespace.View(share.ID, func(v *namespace.View) error {
		v.Check(func(fault string) { c.faultf("/%s: %s", share.Name, fault) })
		v.Objects(func(volume namespace.VolumeID, object uint64) { delete(c.unclaimed[volume], object) })
		for id, volume := range c.volumes {
			if n := v.Usage(id).Files; n > 0 && !volume.Lost && c.member(id) == nil {
				c.faultf("/%s has %d copies on volume %s, which is not in the configuration", share.Name, n, volume.Name)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(parallel)
	err = c.Namespace.Each(share.ID, (*namespace.View).Files, func(ids []namespace.ID) error {
		for _, id := range ids {
			group.Go(func() error { return c.checkFile(ctx, share, id) })
		}
		return ctx.Err()
	})
	return errors.Join(err, group.Wait())
}

func (c *checker) checkFile(ctx context.Context, share namespace.Share, id namespace.ID) error {
	defer c.advance(report.Progress{FilesDone: 1})
	ino, err := c.Namespace.Inode(id)
	if err != nil {
		return ignoreGone(err)
	}
	var copies int64
	for version := range ino.Versions() {
		for _, held := range version.Copies {
			copies++
			fault := c.checkCopy(ctx, held, version.Size, ino.Intent != nil && version == &ino.Contents)
			if fault == "" {
				continue
			}
			now, err := c.Namespace.Inode(id)
			if err != nil {
				return ignoreGone(err)
			}
			if stillHolds(now, ino, held.Object) {
				c.faultf("%s: its copy on %s (%s) %s", tree.Name(c.Namespace, share, ino), c.volumes[held.Volume].Name, placeOf(held), fault)
			}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.result.Files++
	c.result.Copies += copies
	return nil
}

func placeOf(c namespace.Copy) string {
	if c.Adopted() {
		return fmt.Sprintf("%q", c.Origin.Path)
	}
	return fmt.Sprintf("object %016x", c.Stored())
}

// ignoreGone lets a file be deleted meanwhile. View.Check has reported one that cannot be decoded.
func ignoreGone(err error) error {
	if errors.Is(err, namespace.ErrStale) || errors.Is(err, namespace.ErrCorrupt) {
		return nil
	}
	return err
}

// stillHolds reports whether nothing can have changed or removed an object between two reads of a file.
func stillHolds(now, before *namespace.Inode, object uint64) bool {
	openOn := func(ino *namespace.Inode) bool { return ino.Intent != nil && ino.Copy(object) != nil }
	if now.Version != before.Version || openOn(now) && !openOn(before) {
		return false
	}
	for version := range now.Versions() {
		if version.Copy(object) != nil {
			return true
		}
	}
	return false
}

// checkCopy returns what is wrong with a copy. One that is being written may have any size.
func (c *checker) checkCopy(ctx context.Context, held namespace.Copy, size int64, open bool) string {
	info, err := c.stat(ctx, held.Volume, stored.Object(held))
	switch {
	case errors.Is(err, errSkipped):
		return ""
	case held.Damaged:
		return "is marked as damaged"
	case errors.Is(err, tiers.ErrNotFound) && held.Adopted():
		return "was changed or removed there; run `mds adopt` again"
	case errors.Is(err, tiers.ErrNotFound):
		return "is missing"
	case err != nil:
		return "cannot be read: " + err.Error()
	case info.Size != size && !open:
		return fmt.Sprintf("has %d bytes, not %d", info.Size, size)
	}
	return ""
}

var errSkipped = errors.New("the volume is not being checked")

// stat gives up on a volume that stops answering, and reports that once.
func (c *checker) stat(ctx context.Context, volume namespace.VolumeID, obj tiers.Object) (tiers.Info, error) {
	c.mu.Lock()
	answers := c.unclaimed[volume] != nil
	c.mu.Unlock()
	if !answers {
		return tiers.Info{}, errSkipped
	}
	ctx, cancel := context.WithTimeout(ctx, volumeTimeout)
	defer cancel()
	info, err := c.survey.Stat(ctx, c.member(volume).Volume, obj)
	if !errors.Is(err, tiers.ErrUnreachable) && !errors.Is(err, tiers.ErrWrongVolume) && ctx.Err() == nil {
		return info, err
	}
	c.mu.Lock()
	first := c.unclaimed[volume] != nil
	delete(c.unclaimed, volume)
	c.mu.Unlock()
	if first {
		c.faultf("volume %s could not be checked: %v", c.volumes[volume].Name, errors.Join(err, ctx.Err()))
	}
	return info, errSkipped
}

func (c *checker) findLeaks(ctx context.Context) error {
	for id, volume := range c.volumes {
		for suspect := range c.unclaimed[id] {
			switch info, err := c.stat(ctx, id, tiers.Object{ID: suspect}); {
			case err == nil:
				c.faultf("volume %s: object %016x (%d bytes) has leaked: nothing records it", volume.Name, suspect, info.Size)
			case !errors.Is(err, tiers.ErrNotFound) && !errors.Is(err, errSkipped):
				c.faultf("volume %s: object %016x is not on record, and cannot be read: %v", volume.Name, suspect, err)
			}
		}
	}
	return nil
}
