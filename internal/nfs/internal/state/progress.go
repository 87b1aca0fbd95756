package state

import (
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
)

// maxDevices bounds what a layout remembers of its client's reports.
const maxDevices = 16

// Progress is the bytes that a client has read and written on one device.
type Progress struct {
	Device        [16]byte
	Read, Written uint64
}

// progress is what a client has said of one device, and when.
type progress struct {
	Progress
	at time.Time
}

// NoteProgress takes the running totals that a client reports for a layout. It returns how far they have risen,
// and since when: nothing, if the client does not hold the layout.
func (t *Table) NoteProgress(c *Client, id namespace.ID, sid nfs4.StateID, totals Progress) (rise Progress, since time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l, err := t.findLayout(c, id, sid)
	if err != nil {
		return rise, since
	}
	i := slices.IndexFunc(l.progress, func(p progress) bool { return p.Device == totals.Device })
	if i < 0 {
		if i = len(l.progress); i == maxDevices {
			return rise, since
		}
		l.progress = append(l.progress, progress{at: l.counted})
	}
	before := l.progress[i]
	if totals.Read < before.Read || totals.Written < before.Written { // the client has begun to count anew
		before = progress{at: l.counted}
	}
	now := time.Now()
	l.progress[i] = progress{totals, now}
	return Progress{totals.Device, totals.Read - before.Read, totals.Written - before.Written}, before.at
}
