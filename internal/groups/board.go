package groups

import (
	"encoding/json"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/tiers"
)

const (
	boardSetting = "groups/loads"
	saveEvery    = time.Minute
)

type loads = map[namespace.VolumeID]tiers.Load

// entry is what a group last reported.
type entry struct {
	Loads loads `json:"loads"`
	// Fresh is set, in a reply, if that was lately.
	Fresh bool `json:"fresh"`
	heard time.Time
}

// board has each group's load on the volumes. It is stored now and then, so that after a restart the bytes of
// a group that is down still count.
type board struct {
	peer
	saved time.Time

	mu      sync.Mutex // guards entries
	entries map[string]entry
}

func newBoard(opts Options, name string) *board {
	b := &board{peer: peer{opts, name}, entries: make(map[string]entry), saved: time.Now()}
	if value, _ := opts.Namespace.Setting(boardSetting); value != nil {
		_ = json.Unmarshal(value, &b.entries) // without it, they count from their next report
	}
	return b
}

func (b *board) post(group string, l loads) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.entries[group] = entry{Loads: l, heard: time.Now()}
}

// replace takes on main's entries.
func (b *board) replace(entries map[string]entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for group, e := range entries {
		if e.Fresh {
			e.heard = time.Now()
		}
		b.entries[group] = e
	}
}

func (b *board) read() map[string]entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	entries := make(map[string]entry, len(b.entries))
	for group, e := range b.entries {
		e.Fresh = time.Since(e.heard) < b.Patience/2
		entries[group] = e
	}
	return entries
}

// Weigh tells each volume the sum of the other groups' loads. The first call comes before any file is placed.
func (b *board) Weigh(volumes *tiers.Set) error {
	others, err := b.others()
	if err != nil {
		return err
	}
	entries := b.read()
	for _, m := range volumes.All() {
		var sum tiers.Load
		for group := range others {
			l := entries[group].Loads[namespace.VolumeID(m.ID)]
			if !entries[group].Fresh { // it may be down, and give up nothing, or only cut off, and at work
				l = tiers.Load{Bytes: l.Bytes + l.Garbage, Busy: 1}
			}
			sum = tiers.Load{
				Bytes: sum.Bytes + l.Bytes, Garbage: sum.Garbage + l.Garbage, Incoming: sum.Incoming + l.Incoming,
				Wanted: max(sum.Wanted, l.Wanted), Busy: sum.Busy + l.Busy,
			}
		}
		m.SetOthers(sum)
	}
	if len(others) > 0 && time.Since(b.saved) > saveEvery {
		b.save()
	}
	return nil
}

// save may fail: the groups report again.
func (b *board) save() {
	b.saved = time.Now()
	if value, err := json.Marshal(b.read()); err == nil {
		_ = b.Namespace.SetSetting(boardSetting, value)
	}
}
