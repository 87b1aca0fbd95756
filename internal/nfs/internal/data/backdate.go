package data

import (
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/tiers"
)

// catchUpFor returns the catchUp that suits a file. A write is dated when the mds learns of it, so
// that all times come from one clock. Where no close is seen that may be a second later, which would
// make the file look newer than those written after it. The object's mtime is then used, as far as
// the mds's clock bears it out.
func (m *Manager) catchUpFor(id namespace.ID) func(*namespace.Tx, *namespace.Inode, tiers.Info, bool) {
	since, unseen := m.clients.UnseenWriter(id)
	if !unseen {
		return catchUp
	}
	return func(tx *namespace.Tx, ino *namespace.Inode, info tiers.Info, wrote bool) {
		before, earliest := ino.Mtime, since
		if !before.After(ino.Ctime) { // or else a client has set it in the future
			earliest = latest(since, before.Add(time.Nanosecond))
		}
		catchUp(tx, ino, info, wrote)
		if at := latest(info.Mtime, earliest); !ino.Mtime.Equal(before) && at.Before(ino.Mtime) {
			ino.Mtime = at
		}
	}
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
