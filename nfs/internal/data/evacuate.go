package data

import (
	"context"

	"github.com/terracefs/terrace/namespace"
	"github.com/terracefs/terrace/nfs/internal/later"
)

// Evacuate moves the files that are open on a volume to others, and returns once none is left.
func (m *Manager) Evacuate(ctx context.Context, volume namespace.VolumeID) error {
	return later.Retry(ctx, func() error {
		if err := m.clients.AfterGrace(); err != nil {
			return err
		}
		return m.eachOpen(func(ino *namespace.Inode) error {
			if ino.Copies[0].Volume != volume {
				return nil
			}
			p, err := m.placementOf(ino, "")
			if err == nil {
				_, err = m.place(p.elsewhere(volume, ino.Size))
			}
			if err != nil {
				return err
			}
			f := m.acquire(ino.ID)
			defer m.release(f)
			m.note(func() { f.troubled().room = 1 })
			if err := m.taint(ino); err != nil {
				return err
			}
			return m.relocate(f)
		})
	})
}
