package data

import (
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/state"
)

const (
	troubleMemory = 30 * time.Second
	// A client that has failed this often in a row with a file's layouts gets none for a while.
	// The mds then meets the fault itself, and can answer with an error. The client never would.
	maxFailures = 3
)

// trouble is what has lately gone wrong with a file's objects. Manager.mu guards it.
type trouble struct {
	last     time.Time
	failures map[*state.Client]int       // layouts in a row that came back after a fault
	faulted  map[*state.Client]bool      // of the layout now held
	suspects map[namespace.VolumeID]bool // check the copy there before naming it again
	// reportedFull is set until the next write layout is asked for. Full is when that was first met.
	reportedFull bool
	full         time.Time
	room         int64 // that the file needs to grow, once it has filled its volume
	abandoned    bool  // writers were told to drop their calls in flight
}

func (t *trouble) stale() bool { return !t.abandoned && time.Since(t.last) > troubleMemory }

func (f *file) troubled() *trouble {
	if f.trouble == nil {
		f.trouble = &trouble{
			failures: make(map[*state.Client]int), faulted: make(map[*state.Client]bool), suspects: make(map[namespace.VolumeID]bool),
		}
	}
	f.trouble.last = time.Now()
	return f.trouble
}

// Fault is an error that a client met on a volume.
type Fault struct {
	Volume            namespace.VolumeID
	Full, Unreachable bool
}

// Report takes in the faults that a client has met with a layout, and whether it has now returned
// that. A report changes no record. It only makes the next grant look for itself.
func (m *Manager) Report(c *state.Client, id namespace.ID, faults []Fault, returned bool) {
	m.detour(c, faults)
	f := m.acquire(id)
	defer m.release(f)
	var dropped bool // whether it may have dropped writes that are still on their way
	if slices.ContainsFunc(faults, func(f Fault) bool { return f.Unreachable }) {
		ino, err := m.ns.Inode(id)
		dropped = err == nil && ino.Intent != nil && ino.Intent.Holder != 0
	}
	m.note(func() {
		for _, fault := range faults {
			t := f.troubled()
			t.faulted[c], t.abandoned = true, t.abandoned || dropped
			if member := m.opts.Volumes.Get(uint32(fault.Volume)); member != nil {
				member.Suspect()
				t.suspects[fault.Volume], t.reportedFull = true, t.reportedFull || fault.Full
			}
		}
		// Linux sends its errors ahead, and then returns the layout as if all had gone well.
		if t := f.trouble; t != nil && returned {
			if t.failures[c]++; !t.faulted[c] {
				delete(t.failures, c)
			}
			delete(t.faulted, c)
		}
	})
}

// failing reports whether a client should do without a layout on a file for now.
func (m *Manager) failing(f *file, c *state.Client) (failing bool) {
	m.note(func() { failing = f.trouble != nil && !f.trouble.stale() && f.trouble.failures[c] >= maxFailures })
	return failing
}

// takeSuspicion reports, once, whether a client has had trouble with a file's copy on a volume.
func (m *Manager) takeSuspicion(f *file, volume namespace.VolumeID) (suspect bool) {
	m.note(func() {
		if f.trouble != nil {
			suspect = f.trouble.suspects[volume]
			delete(f.trouble.suspects, volume)
		}
	})
	return suspect
}

// takeFull reports, once, whether a client has found a file's volume full.
func (m *Manager) takeFull(f *file) (full bool) {
	m.note(func() {
		if f.trouble != nil {
			full, f.trouble.reportedFull = f.trouble.reportedFull, false
		}
	})
	return full
}
