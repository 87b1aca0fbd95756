package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/terracefs/terrace/internal/fleet"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tree"
)

// Ledger is the volumes on record, by number.
type Ledger map[namespace.VolumeID]namespace.Volume

// ReadLedger includes the volumes that are no longer in the configuration.
func ReadLedger(ns *namespace.Namespace) (Ledger, error) {
	volumes, err := ns.Volumes()
	ledger := make(Ledger, len(volumes))
	for _, v := range volumes {
		ledger[v.ID] = v
	}
	return ledger, err
}

// survives reports whether a version can be read, now or once its volume is back.
func (l Ledger) survives(version *namespace.Contents) bool {
	return len(version.Copies) == 0 ||
		slices.ContainsFunc(version.Copies, func(c namespace.Copy) bool { return !c.Damaged && !l[c.Volume].Lost })
}

// Assess says what is left of a file.
func (l Ledger) Assess(ino *namespace.Inode, path string) report.Casualty {
	c := report.Casualty{Path: report.Path(path), State: report.Gone}
	if ino.Kept != nil && l.survives(ino.Kept) {
		c.State, c.Kept = report.Recoverable, &report.Version{Size: ino.Kept.Size, Mtime: report.Date(ino.Kept.Mtime)}
	}
	switch {
	case ino.Intent != nil:
		c.State = report.Open
	case l.survives(&ino.Contents):
		c.State = report.Intact
	}
	return c
}

// Sort orders casualties by path.
func Sort(files []report.Casualty) {
	slices.SortFunc(files, func(a, b report.Casualty) int { return cmp.Compare(a.Path, b.Path) })
}

// Casualties seals the files that are open on lost volumes, and lists those that the loss has cost this group.
func (a *Auditor) Casualties(ctx context.Context, volumes []namespace.Volume) (report.Loss, error) {
	loss := report.Loss{Files: []report.Casualty{}}
	for _, v := range volumes {
		loss.Volumes = append(loss.Volumes, v.Name)
		if err := a.Clients.SealLost(ctx, v.ID); err != nil {
			return loss, fmt.Errorf("volume %s is now lost, but its open files are not all sealed; repeat the command: %w", v.Name, err)
		}
	}
	ledger, err := ReadLedger(a.Namespace)
	if err != nil {
		return loss, err
	}
	err = fleet.EachFileOn(ctx, a.Namespace, volumes, func(share namespace.Share, ino *namespace.Inode) error {
		if ino.Links > 0 && !ledger.survives(&ino.Contents) {
			loss.Files = append(loss.Files, ledger.Assess(ino, tree.Name(a.Namespace, share, ino)))
		}
		return nil
	})
	Sort(loss.Files)
	return loss, err
}

// Aside lists the objects that a restore has set aside.
func (a *Auditor) Aside() ([]report.Aside, error) {
	volumes, err := a.Namespace.Volumes()
	all := []report.Aside{}
	for _, v := range volumes {
		objects, err := a.Namespace.Aside(v.ID)
		if err != nil {
			return nil, err
		}
		aside := report.Aside{Volume: v.Name}
		for _, object := range objects {
			aside.Objects = append(aside.Objects, fmt.Sprintf("%016x", object))
		}
		if len(objects) > 0 {
			all = append(all, aside)
		}
	}
	return all, err
}
