package state

import (
	"context"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/xdr"
)

// Cached is what the holder of a write delegation believes of its file.
type Cached struct {
	// Changed says that it has moved the change attribute on from where it was at the grant.
	Changed bool
	Size    uint64
	// HasTimes says that it keeps these too.
	HasTimes     bool
	Atime, Mtime time.Time
}

// writeDelegation returns the one that a client other than the asker holds, or nil.
func (t *Table) writeDelegation(asker *Client, id namespace.ID) *delegation {
	if f := t.files[id]; f != nil && len(f.delegations) > 0 && f.delegations[0].write && f.delegations[0].client != asker {
		return f.delegations[0]
	}
	return nil
}

// AskHolder asks another client that holds a write delegation about the file (RFC 8881, section
// 10.4.3), and returns nil if there is no answer. The delegation is then recalled, and if the times
// are with it, the error is a later.Error until it is back.
func (t *Table) AskHolder(ctx context.Context, asker *Client, id namespace.ID) (*Cached, error) {
	t.mu.Lock()
	d := t.writeDelegation(asker, id)
	ask := d != nil && !d.recalled()
	t.mu.Unlock()
	if d == nil {
		return nil, nil
	}
	if ask {
		if cached := t.askHolder(ctx, d); cached != nil {
			return cached, nil
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.recallDelegations(d.file, asker, false)
	switch {
	case !d.times:
		return nil, nil
	case err == nil: // it came back meanwhile, after the caller had read the file
		return nil, later.Again("a client has just returned the file's times")
	}
	return nil, err
}

func (t *Table) askHolder(ctx context.Context, d *delegation) (cached *Cached) {
	want := nfs4.NewBitmap(nfs4.AttrChange, nfs4.AttrSize)
	if d.times {
		want = want.Or(nfs4.NewBitmap(nfs4.AttrTimeDelegAccess, nfs4.AttrTimeDelegModify))
	}
	err := t.call(ctx, d.client, callback{
		op: nfs4.CBGetAttr, after: d.granted,
		args: func(w *xdr.Writer) {
			w.Opaque(t.opts.Handle(d.file.id))
			want.Write(w)
		},
		result: func(r *xdr.Reader) { cached = d.readCached(r, want) },
	})
	if err != nil {
		return nil
	}
	return cached
}

func (d *delegation) readCached(r *xdr.Reader, want nfs4.Bitmap) *Cached {
	got := nfs4.ReadBitmap(r)
	if !d.times { // whatever else it sends comes after the two
		got = got.And(nfs4.Bitmap{1<<(nfs4.AttrSize+1) - 1})
	}
	r.Uint32() // the length of the values
	cached, atimeOK, mtimeOK := &Cached{Changed: r.Uint64() > d.change, Size: r.Uint64(), HasTimes: d.times}, true, true
	if d.times {
		cached.Atime, atimeOK = nfs4.ReadTime(r)
		cached.Mtime, mtimeOK = nfs4.ReadTime(r)
	}
	if got != want || !atimeOK || !mtimeOK {
		return nil
	}
	return cached
}

// TimesAreElsewhere reports whether another client keeps a file's times.
func (t *Table) TimesAreElsewhere(asker *Client, id namespace.ID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	d := t.writeDelegation(asker, id)
	return d != nil && d.times
}

// CheckTimes verifies the stateid with which a client hands back a file's times.
func (t *Table) CheckTimes(c *Client, id namespace.ID, sid nfs4.StateID) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	d, err := lookup[*delegation](t, c, id, sid)
	if err == nil && !d.times {
		return nfs4.ErrInval
	}
	return err
}
