package policies

import (
	"sync"

	"github.com/terracefs/terrace/internal/namespace"
)

// landings tells previews of the copies that are committed while they run. A preview measures the room
// first and reads the files later, so it would take such a copy to need no room.
type landings struct {
	// mu is held for reading throughout each commit, so that a copy is either measured or told of.
	mu      sync.RWMutex
	watches map[*landed]bool
}

type landing struct {
	file   namespace.ID
	volume namespace.VolumeID
}

// landed has the copies that are newer than one measurement.
type landed struct{ copies sync.Map }

// take reports whether a copy is among them, once.
func (l *landed) take(file namespace.ID, volume namespace.VolumeID) bool {
	_, found := l.copies.LoadAndDelete(landing{file, volume})
	return found
}

// commit runs fn, which gives the files of some moves their copies.
func (ls *landings) commit(moves []*move, fn func() error) error {
	ls.mu.RLock()
	defer ls.mu.RUnlock()
	for l := range ls.watches {
		for _, m := range moves {
			if m.replaces == 0 {
				l.copies.Store(landing{m.file, m.target}, true)
			}
		}
	}
	return fn()
}

// watch measures between two commits, and collects those that follow until forget is called.
func (ls *landings) watch(vs *volumes) (*picture, *landed, error) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	now, err := vs.measure()
	if err != nil {
		return nil, nil, err
	}
	if ls.watches == nil {
		ls.watches = make(map[*landed]bool)
	}
	l := new(landed)
	ls.watches[l] = true
	return now, l, nil
}

func (ls *landings) forget(l *landed) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	delete(ls.watches, l)
}
