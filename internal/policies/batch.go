package policies

import (
	"errors"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/stored"
)

// batch is one transaction's evaluations.
type batch struct {
	loop     *loop
	tx       *namespace.Tx
	seen     map[namespace.ID]bool
	findings map[namespace.ID]*finding
	// packedExports reports whether the share has a pack on any export.
	packedExports func() bool

	// What follows once the transaction is durable.
	checks  []*check
	recalls []namespace.ID
}

func (b *batch) followUp() {
	survey := new(stored.Survey)
	for _, c := range b.checks {
		b.loop.e.startCheck(c, survey)
	}
	for _, id := range b.recalls {
		b.loop.e.recallSoon(id)
	}
	nap.Wake(b.loop.e.surveys.wake)
}

// evaluate does what can be done for a file now, and decides when it is next due.
func (b *batch) evaluate(id namespace.ID) error {
	if b.seen[id] || b.loop.isUnreadable(id) {
		return nil
	}
	b.seen[id] = true
	e := b.loop.e
	for _, m := range e.queue.withdraw(id) {
		b.loop.debit(m, -1)
	}
	leaving := e.evictor.take(id)
	ino, err := b.tx.Inode(id)
	if errors.Is(err, namespace.ErrStale) {
		e.queue.forgive(id)
		return nil
	}
	var paths []string
	if err == nil {
		paths, err = b.tx.Paths(ino)
	}
	if err != nil {
		return &fileError{id, err}
	}
	b.trimOlderVersions(ino)
	switch {
	case ino.Type == namespace.Dir && len(paths) > 0:
		b.enterFolder(ino, e.roots[id.Share()]+paths[0])
	case ino.Type != namespace.Regular || ino.Intent != nil || len(paths) == 0:
		ino.Due, ino.Alarm = time.Time{}, time.Time{} // sealing makes it due again
	default:
		paths = e.fullPaths(id.Share(), paths)
		f := evaluation{batch: b, e: e, ino: ino, path: paths[0], noticed: soonest(b.tx.Now, ino.Due, ino.Alarm), leaving: leaving}
		f.match(paths)
		ino.Due = f.run()
	}
	if err := b.tx.Save(ino); err != nil {
		return &fileError{id, err}
	}
	return nil
}

// trimOlderVersions takes an old version's copies off the volumes that are lost or draining, if it has another.
func (b *batch) trimOlderVersions(ino *namespace.Inode) {
	e := b.loop.e
	leaves := func(c namespace.Copy) bool { return e.isRetiring(c.Volume) }
	stays := func(c namespace.Copy) bool { return !c.Damaged && e.isUp(c.Volume) && !leaves(c) }
	for version := range ino.Versions() {
		if version != &ino.Contents && slices.ContainsFunc(version.Copies, stays) {
			version.Copies = slices.DeleteFunc(version.Copies, leaves)
		}
	}
}
