package data

import (
	"strings"

	"github.com/terracefs/terrace/internal/bypass"
	"github.com/terracefs/terrace/namespace"
)

// openTo reports whether a layout for an actor may name the volume. A folder has no data server,
// so only a direct client on its host can use one, by a descriptor.
func (v *volume) openTo(who Actor) bool {
	return v.direct != nil || v.writable != nil && strings.HasPrefix(v.Spec.URL, "/") &&
		who.Host != "" && who.Host == v.Spec.Host && who.Client != nil && strings.Contains(who.Client.Owner, bypass.OwnerPrefix)
}

// OnHostOf reports whether a volume can be read now, and is on an actor's own host.
func (m *Manager) OnHostOf(who Actor, id namespace.VolumeID) bool {
	v, err := m.reach(namespace.Copy{Volume: id})
	return err == nil && who.Host != "" && who.Host == v.Spec.Host && v.openTo(who)
}
