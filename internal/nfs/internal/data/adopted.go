package data

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/tiers"
)

// detourTime is how long a client that has failed to read a source does so through the mds.
const detourTime = 10 * time.Minute

// mayExpose reports whether a layout for an actor could name an adopted copy. A source cannot be fenced, and
// all users of a host share its layouts, so the file must be one that anyone may read.
func (m *Manager) mayExpose(ino *namespace.Inode, s liveCopy, who Actor) (may bool) {
	const otherRead = 0o004
	if s.volume.export == nil || ino.Mode&otherRead == 0 || ino.Size == 0 || who.Client == nil {
		return false
	}
	m.note(func() { may = !time.Now().Before(s.volume.detours[who.Client.ID]) })
	return may
}

// expose is vouch for an adopted copy. It asks the source each time, since it will not see the reads.
func (m *Manager) expose(ino *namespace.Inode, s *liveCopy) error {
	err := m.call(s.volume, func(ctx context.Context) (err error) {
		s.Handle, err = s.volume.export.Expose(ctx, object(s.Copy))
		return err
	})
	switch {
	case errors.Is(err, tiers.ErrNotFound):
		return m.markDamaged(ino, *s)
	case err == nil && s.Handle == "":
		return ErrNoLayoutNow
	}
	return err
}

// detour keeps a client off a source that has failed it: an old NAS may well not be exported to every host.
func (m *Manager) detour(c *state.Client, faults []Fault) {
	for _, fault := range faults {
		v := m.volume(fault.Volume)
		if v == nil || v.export == nil {
			continue
		}
		m.note(func() {
			maps.DeleteFunc(v.detours, func(_ uint64, until time.Time) bool { return time.Now().After(until) })
			v.detours[c.ID] = time.Now().Add(detourTime)
		})
	}
}
