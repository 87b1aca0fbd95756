package state

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/xdr"
)

// Linux waits half a second for the reply that granted a layout, then denies having the layout.
// A denial that comes sooner than this is therefore true.
const promptAnswer = 400 * time.Millisecond

// headStart is how long new layouts wait after an exclusive recall, so that its caller gets in first.
const headStart = 500 * time.Millisecond

var errHeldBack = errors.New("the recall was not sent yet")

// RecallLayouts asks back the layouts on a file that match. It returns a later.Error until each
// has come back or been fenced. With exclusive set, no layout on the file is granted meanwhile.
// The match runs under the table's lock.
func (t *Table) RecallLayouts(id namespace.ID, exclusive bool, match func(Layout) bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	// Layouts from before a restart are known to nobody until the grace period ends.
	err := t.AfterGrace()
	if f := t.files[id]; f != nil {
		for _, l := range f.layouts {
			if match(l.Layout) {
				l.exclusive = l.exclusive || exclusive
				err = t.recallLayout(l)
			}
		}
		if exclusive {
			if f.noGrantsUntil = (time.Time{}); err != nil {
				f.noGrantsUntil = time.Now().Add(headStart)
			}
		}
	}
	return err
}

// RecallVolume asks back every layout that names a volume, and returns the files that were being
// written there.
func (t *Table) RecallVolume(volume namespace.VolumeID) (written []namespace.ID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range t.files {
		for _, l := range f.layouts {
			if slices.ContainsFunc(l.Copies, func(c namespace.Copy) bool { return c.Volume == volume }) {
				_ = t.recallLayout(l)
				if l.Write {
					written = append(written, f.id)
				}
			}
		}
	}
	return written
}

// MayWrite reports whether a client can write a file without asking: by a layout or a delegation.
func (t *Table) MayWrite(id namespace.ID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.files[id]
	return f != nil && (slices.ContainsFunc(f.layouts, func(l *layout) bool { return l.Write }) ||
		slices.ContainsFunc(f.delegations, func(d *delegation) bool { return d.write }))
}

// HasWriteLayout reports whether a client can write to a file's object by itself.
func (t *Table) HasWriteLayout(id namespace.ID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.files[id]
	return f != nil && slices.ContainsFunc(f.layouts, func(l *layout) bool { return l.Write })
}

func (t *Table) recallLayout(l *layout) error {
	heard := true // whether the client has seen the stateid's current sequence number
	leavesBy := l.leavesBy
	send := func(ctx context.Context) error {
		if left := time.Until(leavesBy); left > 0 {
			nap.Until(t.ctx, left, l.returned)
			return errHeldBack
		}
		t.mu.Lock()
		if heard {
			l.advance()
		}
		sid, granted := l.id, l.granted
		t.mu.Unlock()

		start := time.Now()
		err := t.call(ctx, l.client, callback{op: nfs4.CBLayoutRecall, after: granted, args: func(w *xdr.Writer) {
			writeLayoutRecall(w, t.opts.Handle(l.file.id), sid)
		}})
		heard = err == nil || errors.Is(err, nfs4.ErrOldStateID)
		if errors.Is(err, nfs4.ErrNoMatchingLayout) && (time.Since(start) < promptAnswer || granted.acknowledged()) {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.dropLayout(l)
		}
		return err
	}
	return t.startRecall(l.client, &l.recallable, "layout", send, func() {
		t.opts.Log.Warn("fencing a layout that was not returned", "client", l.client.Owner, "file", l.file.id)
		if t.fence(l) {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.dropLayout(l)
		}
	})
}

func writeLayoutRecall(w *xdr.Writer, handle []byte, sid nfs4.StateID) {
	w.Uint32(nfs4.LayoutFlexFiles)
	w.Uint32(uint32(nfs4.IOAny))
	w.Bool(true) // the layout is changing, so dirty pages should wait for the next one
	w.Uint32(nfs4.LayoutsOfFile)
	w.Opaque(handle)
	w.Uint64(0)
	w.Uint64(nfs4.ToEnd)
	sid.Write(w)
}
