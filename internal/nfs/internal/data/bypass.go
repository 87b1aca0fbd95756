package data

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/bypass"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/tiers"
)

// openTo reports whether a layout for an actor may name the volume. A folder has no data server,
// so only a direct client on its host can use one, by a descriptor.
func (v *volume) openTo(who Actor) bool {
	return v.direct != nil || v.writable != nil && strings.HasPrefix(v.Spec.URL, "/") &&
		who.Host == v.Spec.Host && borrows(who)
}

// borrows reports whether an actor is a direct client on a host with volumes, and so may ask for descriptors.
func borrows(who Actor) bool {
	return who.Host != "" && who.Client != nil && strings.Contains(who.Client.Owner, bypass.OwnerPrefix)
}

// OnHostOf reports whether a volume can be read now, and is on an actor's own host.
func (m *Manager) OnHostOf(who Actor, id namespace.VolumeID) bool {
	v, err := m.reach(namespace.Copy{Volume: id})
	return err == nil && who.Host != "" && who.Host == v.Spec.Host && v.openTo(who)
}

// shedLent moves a file out of the objects that were lent for writing, before it gets another owner
// or a privilege: whoever kept such a descriptor could go on writing. It returns a later.Error until
// that is done. The caller holds the gate alone.
func (m *Manager) shedLent(f *file, changes namespace.Changes) error {
	ino, err := m.ns.Inode(f.id)
	if err != nil || !privileged(changes) && *changes.UID == ino.UID {
		return err
	}
	i := slices.IndexFunc(ino.Copies, func(c namespace.Copy) bool {
		_, err := m.reach(c)
		return c.Lent && !errors.Is(err, ErrLost)
	})
	if i < 0 {
		return nil
	}
	v, err := m.reach(ino.Copies[i])
	switch {
	case err != nil:
		return err
	case ino.Intent != nil && ino.Intent.Tainted:
		return m.relocate(f)
	case !m.hasPlace(f, ino, Actor{Host: v.Spec.Host}): // a tainted file could be neither written nor sealed
		return fmt.Errorf("no room to copy a file that was lent for writing: %w", tiers.ErrFull)
	case ino.Intent == nil:
		if err = m.openCopy(f, ino, liveCopy{ino.Copies[i], v}, Actor{}); err == nil {
			ino, err = m.ns.Inode(f.id)
		}
	}
	if err == nil {
		err = m.taint(ino)
	}
	if err != nil {
		return err
	}
	return m.relocate(f)
}

func privileged(changes namespace.Changes) bool {
	return changes.Mode != nil && (&namespace.Inode{Mode: *changes.Mode}).Privileged()
}
