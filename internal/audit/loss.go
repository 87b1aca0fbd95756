package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tree"
	"github.com/terracefs/terrace/namespace"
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
		c.State, c.Kept = report.Recoverable, &report.Version{Size: ino.Kept.Size, Mtime: ino.Kept.Mtime}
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

// Lose declares, durably, that a volume's copies are gone, and lists the files that this has cost.
// It may be repeated.
func (a *Auditor) Lose(ctx context.Context, name string, force bool) (report.Loss, error) {
	volume, err := a.findVolume(name)
	if err != nil {
		return report.Loss{}, err
	}
	m := a.member(volume.ID)
	if m != nil && m.Health().Up && !force {
		return report.Loss{}, report.BadInput("volume %s is up, and a loss cannot be taken back; use --force if you mean it", volume.Name)
	}
	if err := a.Namespace.ChangeVolume(volume.ID, func(v *namespace.Volume) { v.Lost = true }); err != nil {
		return report.Loss{}, err
	}
	if m != nil {
		m.SetLost(true)
	}
	if err := a.Clients.SealLost(ctx, volume.ID); err != nil {
		return report.Loss{}, fmt.Errorf("volume %s is now lost, but its open files are not all sealed; repeat the command: %w", volume.Name, err)
	}
	files, err := a.cost(ctx, volume.ID)
	return report.Loss{Volume: volume.Name, Files: files}, err
}

func (a *Auditor) findVolume(name string) (namespace.Volume, error) {
	volumes, err := a.Namespace.Volumes()
	if err != nil {
		return namespace.Volume{}, err
	}
	for _, same := range []func(a, b string) bool{func(a, b string) bool { return a == b }, strings.EqualFold} {
		if i := slices.IndexFunc(volumes, func(v namespace.Volume) bool { return same(v.Name, name) }); i >= 0 && name != "" {
			return volumes[i], nil
		}
	}
	return namespace.Volume{}, report.BadInput("no volume is called %q; `mds volume list` shows them", name)
}

func (a *Auditor) cost(ctx context.Context, volume namespace.VolumeID) ([]report.Casualty, error) {
	ledger, err := ReadLedger(a.Namespace)
	if err != nil {
		return nil, err
	}
	shares, err := a.Namespace.Shares()
	files := []report.Casualty{}
	onVolume := func(v *namespace.View, after namespace.ID, limit int) []namespace.ID {
		return v.FilesOn(volume, after, limit)
	}
	for _, share := range shares {
		err = errors.Join(err, a.Namespace.Each(share.ID, onVolume, func(ids []namespace.ID) error {
			for _, id := range ids {
				ino, err := a.Namespace.Inode(id)
				if ignoreGone(err) != nil {
					return err
				}
				if err == nil && ino.Links > 0 && !ledger.survives(&ino.Contents) {
					files = append(files, ledger.Assess(ino, tree.Name(a.Namespace, share, ino)))
				}
			}
			return ctx.Err()
		}))
	}
	Sort(files)
	return files, err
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
