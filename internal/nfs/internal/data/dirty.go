package data

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/terracefs/terrace/internal/nfs/internal/later"
)

const (
	// grain is what ranges are rounded to, which bounds their number by the file's size.
	grain = 4096
	// headway is how far writers may get ahead of a copy that is holding them back.
	headway = 1 << 20
)

// span is a range of bytes.
type span struct{ from, to int64 }

// changes is what has been done to an object: a truncation to floor, and then writes.
type changes struct {
	floor int64
	spans []span
}

var noChanges = changes{floor: math.MaxInt64}

func (c changes) bytes() (n int64) {
	for _, s := range c.spans {
		n += s.to - s.from
	}
	return n
}

func merged(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	out := spans[:0]
	for _, s := range spans {
		if last := len(out) - 1; last >= 0 && s.from <= out[last].to {
			out[last].to = max(out[last].to, s.to)
		} else {
			out = append(out, s)
		}
	}
	return out
}

// dirt collects the changes to an object that is being copied. A change is added after it is made,
// and taken before its range is read, so one that a read has missed is always in the next lot.
type dirt struct {
	mu sync.Mutex
	changes
	compactAt int
	// While writers are paced, each byte that they write must be earned by two that are copied.
	paced  bool
	credit int64
	earned chan struct{} // nil unless a writer is waiting
}

func (d *dirt) wrote(from, to int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	from, to = from/grain*grain, (to+grain-1)/grain*grain
	d.spans, d.credit = append(d.spans, span{from, to}), d.credit-(to-from)
	if len(d.spans) > d.compactAt {
		d.spans = merged(d.spans)
		d.compactAt = 2*len(d.spans) + 64
	}
}

func (d *dirt) truncated(size int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.floor = min(d.floor, size)
}

// pending returns how many bytes are waiting to be taken.
func (d *dirt) pending() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.spans = merged(d.spans)
	return d.bytes()
}

// take returns the changes so far. With pace, writers are held to half the speed of the copy from
// here on, so that each lot is about half of the one before.
func (d *dirt) take(pace bool) changes {
	d.mu.Lock()
	defer d.mu.Unlock()
	taken := changes{d.floor, merged(d.spans)}
	d.changes, d.paced, d.credit = noChanges, pace, headway
	d.wake()
	return taken
}

func (d *dirt) copied(n int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.credit += n / 2; d.credit > 0 {
		d.wake()
	}
}

func (d *dirt) wake() {
	if d.earned != nil {
		close(d.earned)
		d.earned = nil
	}
}

// admit returns a later.Error while writers are too far ahead.
func (d *dirt) admit() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.paced || d.credit > 0 {
		return nil
	}
	if d.earned == nil {
		d.earned = make(chan struct{})
	}
	return &later.Error{Why: "the file is being moved, and its copy must catch up", Ready: d.earned}
}
