package data

import (
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/tiers"
)

// readPacked reads a member of a pack. In S3, neighbours that are read together share requests.
func (m *Manager) readPacked(s liveCopy, p []byte, offset int64) (int, error) {
	member := m.fetcher(s.volume, object(s.Copy))
	if s.volume.writable != nil {
		return member(p, offset)
	}
	if offset < s.Length && m.ahead.inDemand(blockKey{s.Pack, (s.Offset + offset) / blockSize}, s.Object) {
		if size := m.packSize(s.Pack); size > 0 {
			whole := m.fetcher(s.volume, tiers.Object{ID: s.Pack})
			return m.ahead.read(s.Pack, size, whole, p[:min(int64(len(p)), s.Length-offset)], s.Offset+offset)
		}
	}
	return m.ahead.read(s.Object, s.Length, member, p, offset)
}

// packSize returns zero if it cannot tell, as when the pack has just become garbage.
func (m *Manager) packSize(id uint64) (size int64) {
	_ = m.ns.View(namespace.ID(id).Share(), func(v *namespace.View) error {
		pack, _ := v.Pack(id)
		size = pack.Size
		return nil
	})
	return size
}
