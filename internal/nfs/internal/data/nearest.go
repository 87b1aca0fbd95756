package data

import (
	"cmp"
	"slices"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/tiers"
)

// home returns a volume on a host, the fastest that is not lost if there is one, or nil.
func (m *Manager) home(host string) *tiers.Member {
	m.mu.Lock()
	defer m.mu.Unlock()
	if all := m.opts.Volumes.All(); len(all) != len(m.homesOf) || len(all) > 0 && &all[0] != &m.homesOf[0] {
		m.homes, m.homesOf = make(map[string]*tiers.Member), all
		for _, member := range all {
			best := m.homes[member.Spec.Host]
			if member.Spec.Host != "" && member.Spec.Source == "" && (best == nil || best.Health().Lost || !member.Health().Lost && member.Spec.Tier.Rank() < best.Spec.Tier.Rank()) {
				m.homes[member.Spec.Host] = member
			}
		}
	}
	return m.homes[host]
}

func (m *Manager) homeID(host string) namespace.VolumeID {
	if home := m.home(host); home != nil {
		return namespace.VolumeID(home.ID)
	}
	return 0
}

// HasDirect reports whether a host has a volume that layouts can name.
func (m *Manager) HasDirect(host string) bool {
	v := m.volume(m.homeID(host))
	return v != nil && v.direct != nil
}

// liveCopy is a copy that can be used now.
type liveCopy struct {
	namespace.Copy
	volume *volume
}

// liveCopies returns the copies that can be used now, nearest to the actor first. If there is none,
// the error says whether to wait.
func (m *Manager) liveCopies(copies []namespace.Copy, who Actor) ([]liveCopy, error) {
	var found []liveCopy
	why := ErrLost
	for _, c := range copies {
		switch v, err := m.reach(c); {
		case err == nil:
			found = append(found, liveCopy{c, v})
		case later.Is(err):
			why = err
		}
	}
	if len(found) == 0 {
		return nil, why
	}
	home := m.home(who.Host)
	slices.SortFunc(found, func(a, b liveCopy) int {
		return cmp.Or(
			cmp.Compare(distance(home, a.volume), distance(home, b.volume)),
			cmp.Compare(a.volume.Spec.Tier.Rank(), b.volume.Spec.Tier.Rank()),
			cmp.Compare(who.tieBreak(a.Object), who.tieBreak(b.Object)),
		)
	})
	return found, nil
}

// distance ranks a volume as seen from a client's own: same host, rack, site, or none of those.
func distance(home *tiers.Member, v *volume) int {
	same := func(label string) bool {
		return home.Spec.Labels[label] != "" && home.Spec.Labels[label] == v.Spec.Labels[label]
	}
	switch {
	case home == nil || v.writable == nil:
		return 3
	case home.Spec.Host == v.Spec.Host:
		return 0
	case same("rack") && home.Spec.Labels["site"] == v.Spec.Labels["site"]:
		return 1
	case same("site"):
		return 2
	}
	return 3
}

// tieBreak orders equal copies differently for each client, since Linux always reads the first.
func (a Actor) tieBreak(object uint64) uint64 {
	if a.Client != nil {
		object ^= a.Client.ID * 0x9e3779b97f4a7c15
	}
	return (object ^ object>>31) * 0xbf58476d1ce4e5b9
}
