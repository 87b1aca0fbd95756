package data

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/tiers"
)

var (
	errDraftOver = errors.New("the draft has been published or discarded")
	errDraftLost = errors.New("the volume restarted, and may have lost part of the upload")
)

// Draft is a reserved object that is filled before any file names it. Until then it costs no
// transaction, and a restart deletes it like any other reserved object.
type Draft struct {
	m     *Manager
	who   Actor
	place placement

	// gate is held shared to read or write, and exclusively to publish or discard.
	gate sync.RWMutex
	over bool

	mu       sync.Mutex // guards the fields below
	backing  liveCopy   // none until the first write
	size     int64
	verifier *tiers.Verifier // of the writes that are not yet durable, if there are any
	calls    int             // that have been witnessed
	fault    error           // why the bytes cannot be trusted
}

// Draft starts a file that will have a path, and about size bytes.
func (m *Manager) Draft(who Actor, share namespace.ShareID, path string, size int64) *Draft {
	return &Draft{m: m, who: who, place: placement{share: share, paths: []string{path}, host: who.Host, need: size}}
}

// extend makes the draft at least end bytes long, if the quota allows.
func (d *Draft) extend(end int64) (liveCopy, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.fault != nil {
		return liveCopy{}, d.fault
	}
	if d.backing.volume == nil {
		b, err := d.m.takeBacking(d.place)
		if err != nil {
			return liveCopy{}, err
		}
		d.backing = b.liveCopy
	}
	if _, err := d.m.reach(d.backing.Copy); err != nil {
		return liveCopy{}, err
	}
	if more := end - d.size; more > 0 {
		if d.count(more) > d.m.allowance(d.place.share.Root(), d.backing.Volume) {
			d.count(-more)
			return liveCopy{}, fmt.Errorf("volume %s: %w", d.backing.volume.Spec.Name, ErrQuota)
		}
		d.size = end
	}
	return d.backing, nil
}

// count adds to the bytes that the share has in drafts, which no record shows, and returns them.
func (d *Draft) count(more int64) (total int64) {
	d.m.note(func() {
		d.m.drafted[d.place.share] += more
		total = d.m.drafted[d.place.share]
	})
	return total
}

// witness notes the outcome of a write or a sync. A failure is final, and never a later.Error: a write
// that got no answer may yet land.
func (d *Draft) witness(verifier tiers.Verifier, err error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.fault != nil:
	case errors.Is(err, tiers.ErrFull):
		d.fault = tiers.ErrFull
	case err != nil:
		d.fault = errors.New("the upload could not be stored: " + err.Error())
	case d.verifier != nil && *d.verifier != verifier:
		d.fault = errDraftLost
	}
	d.verifier, d.calls = &verifier, d.calls+1
	return d.fault
}

// WriteAt writes all of p, not yet durably.
func (d *Draft) WriteAt(p []byte, offset int64) error {
	d.gate.RLock()
	defer d.gate.RUnlock()
	if d.over {
		return errDraftOver
	}
	if len(p) == 0 {
		return nil
	}
	s, err := d.extend(offset + int64(len(p)))
	if err != nil {
		return err
	}
	var verifier tiers.Verifier
	err = d.m.call(s.volume, func(ctx context.Context) (err error) {
		verifier, err = s.volume.writable.WriteAt(ctx, object(s.Copy), p, offset, false)
		return err
	})
	d.m.countWritten(d.who, int64(len(p)))
	return d.witness(verifier, err)
}

// ReadAt fills p, unless the draft ends first. It syncs, since that alone shows whether the volume
// still has what it was given.
func (d *Draft) ReadAt(p []byte, offset int64) (int, error) {
	d.gate.RLock()
	defer d.gate.RUnlock()
	d.mu.Lock()
	s, size := d.backing, d.size
	d.mu.Unlock()
	if d.over {
		return 0, errDraftOver
	}
	if p = p[:min(int64(len(p)), max(size-offset, 0))]; len(p) == 0 {
		return 0, nil
	}
	if err := d.settle(); err != nil {
		return 0, err
	}
	n, err := d.m.readAt(s, p, offset, size)
	if err == nil && n < len(p) {
		err = errDraftLost
	}
	return n, err
}

// settle makes the writes so far durable.
func (d *Draft) settle() error {
	d.mu.Lock()
	s, fault, unsynced, calls := d.backing, d.fault, d.verifier != nil, d.calls
	d.mu.Unlock()
	if fault != nil || s.volume == nil {
		return fault
	}
	if _, err := d.m.reach(s.Copy); err != nil || !unsynced {
		return err
	}
	_, verifier, err := d.m.sync(s.volume, s.Copy)
	if err := d.witness(verifier, err); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.calls == calls+1 { // no write came meanwhile
		d.verifier = nil
	}
	return nil
}

// Sync makes the writes so far durable, so that Publish is quick.
func (d *Draft) Sync() error {
	d.gate.RLock()
	defer d.gate.RUnlock()
	if d.over {
		return errDraftOver
	}
	return d.settle()
}

// Publish makes the draft a sealed file, which replaces what has its name as a rename does. The caller
// has cleared the way for that. Finish is given the new file and the old, which may be nil.
func (d *Draft) Publish(at namespace.Place, attrs namespace.Changes,
	finish func(tx *namespace.Tx, fresh, old *namespace.Inode) error,
) (ino *namespace.Inode, err error) {
	d.gate.Lock()
	defer d.gate.Unlock()
	switch {
	case d.over:
		return nil, errDraftOver
	case at.Dir.Share() != d.place.share:
		return nil, namespace.ErrCrossShare
	}
	if err := d.settle(); err != nil {
		return nil, err
	}
	spec := namespace.NewFile{Type: namespace.Regular, Changes: attrs, Writer: d.m.homeID(d.who.Host)}
	if d.size > 0 {
		spec.Backing = &d.backing.Copy
	}
	err = d.m.ns.Update(d.place.share, func(tx *namespace.Tx) (err error) {
		ino, err = d.record(tx, at, spec, finish)
		return err
	})
	if err != nil {
		return nil, err
	}
	d.end(d.size > 0)
	return ino, nil
}

func (d *Draft) record(tx *namespace.Tx, at namespace.Place, spec namespace.NewFile,
	finish func(tx *namespace.Tx, fresh, old *namespace.Inode) error,
) (*namespace.Inode, error) {
	first := at
	old, err := tx.Lookup(d.who.Cred, at.Dir, at.Name)
	if err == nil {
		first.Name = rand.Text() // which lasts no longer than the transaction
	} else if !errors.Is(err, namespace.ErrNotFound) {
		return nil, err
	}
	ino, _, err := tx.Create(d.who.Cred, first.Dir, first.Name, spec)
	if err != nil {
		return nil, err
	}
	if ino.Intent != nil {
		ino.Size = d.size
		ino.Seal(tx.Now)
	}
	if err := finish(tx, ino, old); err != nil {
		return nil, err
	}
	if err := tx.Save(ino); err != nil {
		return nil, err
	}
	if old == nil {
		return ino, d.m.checkFileCount(tx, d.place.share)
	}
	if _, err := tx.Rename(d.who.Cred, first, at, d.m.clients.InUse); err != nil {
		return nil, err
	}
	return tx.Inode(ino.ID)
}

// Discard deletes the draft, unless it was published.
func (d *Draft) Discard() {
	d.gate.Lock()
	defer d.gate.Unlock()
	if !d.over {
		d.end(false)
	}
}

func (d *Draft) end(named bool) {
	d.over = true
	d.count(-d.size)
	if !named && d.backing.volume != nil {
		d.m.abandon(d.place.share, 0, d.backing.Object)
	}
}
