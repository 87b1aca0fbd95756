package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/terracefs/terrace/internal/audit"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/stored"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/tree"
)

const (
	parallel = 64
	// skew is the most that TrustMtimes allows a volume's clock to be behind.
	skew = time.Hour
)

// condition is how an object compares with what the backup says of it.
type condition int

const (
	same condition = iota
	// unproven has the right size, and neither a checksum nor an mtime to go by.
	unproven
	missing
	changed
)

// verifier compares the files of one share with the volumes.
type verifier struct {
	*restorer
	share   namespace.Share
	ledger  audit.Ledger
	survey  stored.Survey
	advance func(report.Progress)
	mu      sync.Mutex // guards the restorer's result and inventories
}

func (r *restorer) verifyFiles(ctx context.Context) error {
	ledger, err := audit.ReadLedger(r.ns)
	if err != nil {
		return err
	}
	shares, err := r.ns.Shares()
	advance, end := cmp.Or(r.Meter, new(audit.Meter)).Begin()
	defer end()
	advance(audit.Everything(r.ns, shares))
	for _, share := range shares {
		if err == nil {
			err = (&verifier{restorer: r, share: share, ledger: ledger, advance: advance}).run(ctx)
		}
	}
	audit.Sort(r.result.Lost)
	slices.Sort(r.result.Unverified)
	return err
}

func (v *verifier) run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	err := v.ns.Each(v.share.ID, (*namespace.View).Files, func(ids []namespace.ID) error {
		for _, id := range ids {
			group.Go(func() error { return v.verifyFile(ctx, id) })
		}
		return ctx.Err()
	})
	if err := cmp.Or(group.Wait(), err); err != nil {
		return err
	}
	return v.ns.View(v.share.ID, func(view *namespace.View) error {
		const most = 20
		view.Check(func(fault string) {
			if len(v.result.Notes) < most {
				v.notef("the backup has a fault: /%s: %s", v.share.Name, fault)
			}
		})
		return nil
	})
}

func (v *verifier) verifyFile(ctx context.Context, id namespace.ID) error {
	before, err := v.ns.Inode(id)
	if errors.Is(err, namespace.ErrCorrupt) {
		return nil // Check reports it
	} else if err != nil {
		return err
	}
	defer v.advance(report.Progress{FilesDone: 1})
	if before.Type != namespace.Regular {
		return nil
	}
	defer v.advance(report.Progress{BytesDone: before.Size})
	found := make(map[uint64]condition)
	for version := range before.Versions() {
		for _, c := range version.Copies {
			if found[c.Object], err = v.examine(ctx, c, version, before.Intent != nil && version == &before.Contents); err != nil {
				return fmt.Errorf("%s: %w", tree.Name(v.ns, v.share, before), err)
			}
		}
	}
	var after *namespace.Inode
	err = v.ns.Update(v.share.ID, func(tx *namespace.Tx) (err error) {
		if after, err = tx.Inode(id); err != nil {
			return err
		}
		return amend(tx, after, found)
	})
	if err == nil {
		v.account(before, after, found)
	}
	return err
}

// examine cannot find another file's bytes, because objects are never reused. But this file's own
// may have been written in place since, unless they are in a pack or in S3.
func (v *verifier) examine(ctx context.Context, c namespace.Copy, version *namespace.Contents, open bool) (condition, error) {
	volume := v.volumes[c.Volume]
	if volume == nil {
		return same, nil // it is lost, and will never be read
	}
	obj := stored.Object(c)
	stat, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	info, err := v.survey.Stat(stat, volume.Volume, obj)
	_, writable := volume.Volume.(tiers.Writable)
	stamped, taken := info.Mtime.Unix() == tiers.Sentinel, v.result.From.Taken
	switch {
	case errors.Is(err, tiers.ErrNotFound), err == nil && c.Packed() && info.Size != version.Size:
		return missing, nil
	case err != nil, open:
		return unproven, err
	case info.Size != version.Size:
		return changed, nil
	case !writable, c.Packed(), v.TrustMtimes && !stamped && info.Mtime.Before(taken.Add(-skew)):
		return same, nil
	case version.Checksum != 0:
		sum, err := tiers.Sum(ctx, volume.Volume, obj, version.Size)
		if err == nil && uint64(sum) != version.Checksum {
			return changed, nil
		}
		return same, err
	case stamped:
		return unproven, nil
	case info.Mtime.After(taken):
		return changed, nil
	}
	return same, nil
}

// amend marks the copies that cannot be used.
func amend(tx *namespace.Tx, ino *namespace.Inode, found map[uint64]condition) error {
	tx.Spare() // a restore deletes nothing from a source
	var aside []namespace.Copy
	for version := range ino.Versions() {
		current := version == &ino.Contents
		for i := range version.Copies {
			c := &version.Copies[i]
			switch found[c.Object] {
			case changed:
				// It holds newer data, which must outlive the file. A copy that never existed stands in.
				aside = append(aside, *c)
				if c.Damaged = true; current {
					*c = namespace.Copy{Volume: c.Volume, Object: tx.Reserve(c.Volume, 1)[0], Damaged: true}
				}
			case missing:
				c.Damaged = true
			}
			// It may have been fenced since. The next layout gives it a new owner, which also shuts out
			// the clients of the mds that was lost.
			if c.Owner = 0; c.Damaged {
				ino.MakeDue(tx.Now)
			}
		}
		if !current {
			version.Copies = slices.DeleteFunc(version.Copies, func(c namespace.Copy) bool { return c.Damaged })
		}
	}
	if ino.Intent != nil {
		ino.Intent.Written, ino.Intent.Holder = true, namespace.SeveralHolders
		if ino.Copies[0].Damaged {
			ino.Seal(tx.Now)
		}
	}
	if err := tx.Save(ino); err != nil {
		return err
	}
	for _, c := range aside {
		tx.SetAside(c.Volume, c.Object)
	}
	return nil
}

func (v *verifier) account(before, after *namespace.Inode, found map[uint64]condition) {
	var causes []string
	proven := len(before.Copies) == 0
	for _, c := range before.Copies {
		switch volume := v.ledger[c.Volume]; {
		case volume.Lost:
			causes = append(causes, "volume "+volume.Name+" is lost")
		case found[c.Object] == missing:
			causes = append(causes, "missing from "+volume.Name)
		case found[c.Object] == changed:
			causes = append(causes, fmt.Sprintf("changed on %s, where object %016x is set aside", volume.Name, c.Object))
		case c.Damaged:
			causes = append(causes, "damaged on "+volume.Name)
		case found[c.Object] == same:
			proven = true
		}
	}
	var name string
	if !proven && after.Links > 0 {
		name = tree.Name(v.ns, v.share, after)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.result.Files++
	for version := range before.Versions() {
		for _, c := range version.Copies {
			if stock := v.volumes[c.Volume]; stock != nil && found[c.Object] != changed {
				delete(stock.unknown, c.Stored())
			}
		}
	}
	switch {
	case name == "":
	case len(causes) < len(before.Copies):
		v.result.Unverified = append(v.result.Unverified, name)
	default:
		c := v.ledger.Assess(after, name)
		c.Detail = strings.Join(causes, "; ")
		v.result.Lost = append(v.result.Lost, c)
	}
}
