package kv

import (
	"sync/atomic"

	"github.com/zeebo/xxh3"
)

// recent holds what readers have lately found, since a request reads the same few keys again and again.
type recent [4096]atomic.Pointer[found]

// found is a key's value in one state. It may point into that state's base.
type found struct {
	version uint64
	table   Table
	key     string
	value   []byte
}

// published is a state that is durable, and no longer changes.
type published struct {
	state
	version uint64
	recent  *recent
}

func (p *published) Get(table Table, key []byte) []byte {
	slot := &p.recent[(xxh3.Hash(key)+uint64(table))%uint64(len(p.recent))]
	f := slot.Load()
	if f == nil || f.version != p.version || f.table != table || f.key != string(key) {
		f = &found{p.version, table, string(key), p.state.Get(table, key)}
		slot.Store(f)
	}
	return f.value
}

// publish shows a state to readers.
func (b *Bolt) publish(s state) {
	b.version++
	b.state.Store(&published{s, b.version, &b.recent})
}
