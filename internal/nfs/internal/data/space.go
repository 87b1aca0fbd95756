package data

import (
	"errors"
	"fmt"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/tiers"
)

// Space adds up the volumes that files are written to. One that is down has nothing free.
func (m *Manager) Space() (sum tiers.Space, err error) {
	for _, member := range m.opts.Volumes.All() {
		h := member.Health()
		if _, writable := member.Volume.(tiers.Writable); !writable || h.Lost {
			continue
		}
		if capacity := member.Spec.Capacity; capacity > 0 {
			used, err := m.usage(namespace.VolumeID(member.ID))
			if err != nil {
				return sum, err
			}
			h.Space = tiers.Space{Total: min(h.Space.Total, capacity), Free: min(h.Space.Free, max(capacity-used.Bytes-used.Slack-member.Others().Bytes, 0))}
		}
		if sum.Total += h.Space.Total; h.Up {
			sum.Free += h.Space.Free
		}
	}
	return sum, nil
}

func (m *Manager) usage(id namespace.VolumeID) (sum namespace.Usage, err error) {
	for _, share := range m.opts.Shares {
		err = errors.Join(err, m.ns.View(share, func(v *namespace.View) error {
			sum = sum.Plus(v.Usage(id))
			return nil
		}))
	}
	return sum, err
}

// How long a writer waits for garbage to be deleted from a full volume.
const garbageWait = 10 * time.Second

// makeRoom moves a file off a volume that has filled under it. Only the writes that need room wait.
// With nowhere to go it fails with tiers.ErrFull, unless deleting garbage may yet free some space.
func (m *Manager) makeRoom(t target) error {
	t.volume.Suspect()
	const headroom = 1 << 20
	room := max(t.room, headroom)
	var since time.Time
	m.note(func() {
		if t.troubled().full.IsZero() {
			t.trouble.full = time.Now()
		}
		since, t.trouble.room = t.trouble.full, room
	})
	if mv := m.moving(t.file, t.Object); mv != nil {
		return &later.Error{Why: "the file is being moved off a full volume", Ready: mv.done}
	}
	info, err := m.stat(t.volume, t.Copy)
	if err != nil {
		return err
	}
	if to, err := m.refuge(t.ino, t.volume, info.Size+room); err == nil {
		return m.startMove(t.file, t.ino, to)
	}
	if err := m.awaitGarbage(t.volume); err != nil && time.Since(since) < garbageWait {
		return err
	}
	return fmt.Errorf("volume %s: %w, and no other has room", t.volume.Spec.Name, tiers.ErrFull)
}

// awaitGarbage returns a later.Error if a full volume has garbage, which is deleted when its room is needed.
func (m *Manager) awaitGarbage(v *volume) error {
	if used, err := m.usage(v.id); err == nil && used.Garbage+v.Others().Garbage > 0 {
		return &later.Error{Why: "garbage is being deleted from volume " + v.Spec.Name}
	}
	return nil
}
