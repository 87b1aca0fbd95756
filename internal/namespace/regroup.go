package namespace

import (
	"context"
	"encoding/binary"
	"fmt"
	"iter"
	"slices"

	"github.com/terracefs/terrace/internal/kv"
)

// shareRows yields all of a share's records, but for its name. The first is its root.
func shareRows(r kv.Reader, share ShareID) iter.Seq[kv.Row] {
	return func(yield func(kv.Row) bool) {
		v := View{r: r, share: share}
		for _, t := range slices.Concat(keyedByID, keyedByShare) {
			for k, value := range v.rows(t) {
				if !yield(kv.Row{Table: t, Key: k, Value: value}) {
					return
				}
			}
		}
		for k, value := range r.Scan(tCluster, []byte(asidePrefix), nil) {
			if ID(uint64At(k, len(k)-8)).Share() == share && !yield(kv.Row{Table: tCluster, Key: k, Value: value}) {
				return
			}
		}
	}
}

// CopyShare gives another group's namespace a share's records, in place of any that it has. They are not served
// there until PlaceShare. Nothing else may be using either namespace.
func (ns *Namespace) CopyShare(ctx context.Context, share ShareID, to *Namespace) error {
	if _, err := ns.Inode(share.Root()); err != nil { // as after a DropShare that was interrupted
		return fmt.Errorf("the share's top folder in group %s: %w", ns.group, err)
	}
	if err := ns.outnumber(share, to); err != nil {
		return err
	}
	if err := to.DropShare(ctx, share); err != nil {
		return err
	}
	return ns.store.View(func(r kv.Reader) error { return kv.WriteRows(ctx, to.store, shareRows(r, share)) })
}

// outnumber keeps the jump that a restore has made in another group's counter.
func (ns *Namespace) outnumber(share ShareID, other *Namespace) error {
	var next uint64
	err := other.store.View(func(r kv.Reader) error {
		next = uvarint(r.Get(tSerials, shareKey(share)))
		return nil
	})
	if err != nil {
		return err
	}
	return ns.store.Update(func(w kv.Writer) error {
		if uvarint(w.Get(tSerials, shareKey(share))) < next {
			w.Put(tSerials, shareKey(share), binary.AppendUvarint(nil, next))
		}
		return nil
	})
}

// VerifyShare compares a share's records with their copy, and counts them.
func (ns *Namespace) VerifyShare(ctx context.Context, share ShareID, copied *Namespace) (int64, error) {
	sent, stored := kv.NewDigest(), kv.NewDigest()
	for side, digest := range map[*Namespace]*kv.Digest{ns: sent, copied: stored} {
		err := side.store.View(func(r kv.Reader) error {
			for row := range shareRows(r, share) {
				if digest.Add(row); ctx.Err() != nil {
					break
				}
			}
			return ctx.Err()
		})
		if err != nil {
			return 0, err
		}
	}
	return sent.Rows, sent.Verify(stored)
}

// DropShare deletes the records of a share that another group has. Its objects stay.
func (ns *Namespace) DropShare(ctx context.Context, share ShareID) error {
	return ns.store.View(func(r kv.Reader) error {
		for _, held := range readShares(r) {
			if held.ID == share {
				return fmt.Errorf("group %s still has share %s", ns.group, held.Name)
			}
		}
		return kv.WriteRows(ctx, ns.store, func(yield func(kv.Row) bool) {
			for row := range shareRows(r, share) {
				if row.Value = nil; !yield(row) {
					return
				}
			}
		})
	})
}

// PlaceShare records that a share has been moved to a group, which is this one or another. A group other than
// main must hear from main before it serves a share that it has gained.
func (ns *Namespace) PlaceShare(share Share, group string) error {
	return ns.store.Update(func(w kv.Writer) error {
		var id encoder
		if group == ns.group {
			id.uint(uint64(share.ID))
		}
		putChanged(w, []byte(sharePrefix+share.Name), id)
		putPlacement(w, Placement{ID: share.ID, Name: share.Name, Group: group, Made: group != ns.group || group == mainGroup})
		return nil
	})
}
