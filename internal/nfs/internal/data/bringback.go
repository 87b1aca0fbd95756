package data

import (
	"errors"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/tiers"
)

// writerTicks is how long a copy that was brought back is kept for its writer.
const writerTicks = 60

// bringBack gives a sealed file that is only in S3, in packs, in a source or on closed volumes a copy that can be written.
func (m *Manager) bringBack(id namespace.ID, who Actor) error {
	ino, err := m.ns.Inode(id)
	if err != nil || ino.Intent != nil || len(ino.Copies) == 0 {
		return err
	}
	sources, err := m.liveCopies(ino.Copies, who)
	if err != nil {
		return err
	}
	p, err := m.placementOf(ino, who.Host)
	if err != nil {
		return err
	}
	c, sum, err := m.duplicate(sources[0], ino.Size, ino.Checksum, p)
	if errors.Is(err, tiers.ErrSource) && (errors.Is(err, tiers.ErrCorrupt) || errors.Is(err, tiers.ErrNotFound)) {
		return m.markDamaged(ino, sources[0])
	}
	if err != nil {
		return err
	}
	_, err = m.changeSealed(ino, func(tx *namespace.Tx, ino *namespace.Inode) error {
		ino.Copies, ino.Checksum = append(ino.Copies, c), sum
		// The objectives may forbid this copy. They get their say if the writer does not turn up.
		ino.MakeDue(tx.Now.Add(writerTicks * m.opts.Tick))
		return nil
	})
	if err != nil {
		m.abandon(p.share, m.opts.Settle, c.Object)
	}
	return err
}
