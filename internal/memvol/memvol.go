// Package memvol is a volume in memory, for tests that crash the server or model its clients.
//
// It behaves as an NFSv3 export does: objects have handles and owners, clients write behind the
// server's back, and a crash loses what was not synced.
package memvol

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/tiers"
)

const (
	defaultCapacity = 1 << 40
	// maxObjectSize keeps a wild offset from taking all the memory.
	maxObjectSize = 1 << 30
)

// Volume is a tiers.Direct. Close does nothing, so one Volume can serve a server after its restart.
type Volume struct {
	reads atomic.Int64

	mu       sync.Mutex // guards the fields below
	objects  map[uint64]*object
	marked   bool
	down     bool
	capacity int64
	verifier tiers.Verifier
	clock    time.Time // the last mtime given out
	endpoint tiers.Endpoint
	hook     func(op string, id uint64) error
}

var _ tiers.Direct = (*Volume)(nil)

type object struct {
	handle   string
	owner    uint32 // zero after Put
	contents        // as reads see them
	synced   contents
}

type contents struct {
	data  []byte
	mtime time.Time
}

func (c contents) clone() contents { return contents{slices.Clone(c.data), c.mtime} }

func (o *object) sync() { o.synced = o.clone() }

func (o *object) info(id uint64) tiers.Info {
	return tiers.Info{Object: tiers.Object{ID: id, Handle: o.handle}, Size: int64(len(o.data)), Mtime: o.mtime}
}

// New returns an empty volume of 1 TiB with no marker.
func New() *Volume {
	return &Volume{
		objects:  make(map[uint64]*object),
		capacity: defaultCapacity,
		verifier: tiers.Verifier(rand.Uint64()),
		endpoint: tiers.Endpoint{
			Addresses: []netip.AddrPort{netip.MustParseAddrPort("127.0.20.49:2049")},
			ReadSize:  1 << 20, WriteSize: 1 << 20,
		},
	}
}

func (v *Volume) locked(fn func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	fn()
}

// Crash drops the writes that were not synced, and changes the verifier.
func (v *Volume) Crash() {
	v.locked(func() {
		v.verifier++
		for _, o := range v.objects {
			o.contents = o.synced.clone()
		}
	})
}

// SetDown makes every call, a client's too, fail with tiers.ErrUnreachable.
func (v *Volume) SetDown(down bool) { v.locked(func() { v.down = down }) }

// SetCapacity makes growth beyond n bytes, and creation once they are used, fail with tiers.ErrFull.
func (v *Volume) SetCapacity(n int64) { v.locked(func() { v.capacity = n }) }

// SetEndpoint sets what Endpoint returns. Nothing listens there.
func (v *Volume) SetEndpoint(e tiers.Endpoint) { v.locked(func() { v.endpoint = e }) }

// SetHook has fn called, under no lock, before each change and again with op+" done" once it is
// made. Its error is returned to the caller; the first call's also prevents the change. The ops
// are claim, put, create, write, sync, truncate, stamp, setowner and remove. Clients' calls
// have no hook.
func (v *Volume) SetHook(fn func(op string, id uint64) error) { v.locked(func() { v.hook = fn }) }

// Corrupt flips a bit of an object without a trace, or gives an empty one a byte. It reports
// whether there is such an object.
func (v *Volume) Corrupt(id uint64) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	o := v.objects[id]
	if o == nil {
		return false
	}
	for _, c := range [...]*contents{&o.contents, &o.synced} {
		if len(c.data) == 0 {
			c.data = []byte{0}
		}
		c.data[len(c.data)/2] ^= 1
	}
	return true
}

// IDs returns the ids of all objects in order, even while the volume is down.
func (v *Volume) IDs() []uint64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Sorted(maps.Keys(v.objects))
}

// Clone returns a deep copy, with the same handles and unsynced writes, but with no hook.
func (v *Volume) Clone() *Volume {
	v.mu.Lock()
	defer v.mu.Unlock()
	c := &Volume{
		objects: make(map[uint64]*object, len(v.objects)),
		marked:  v.marked, down: v.down, capacity: v.capacity, verifier: v.verifier, clock: v.clock, endpoint: v.endpoint,
	}
	for id, o := range v.objects {
		c.objects[id] = &object{handle: o.handle, owner: o.owner, contents: o.clone(), synced: o.synced.clone()}
	}
	return c
}

// reach runs fn under the lock, if the volume answers.
func (v *Volume) reach(ctx context.Context, fn func() error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.down {
		return fmt.Errorf("memvol: %w", tiers.ErrUnreachable)
	}
	return fn()
}

// enter is reach for a volume that must have its marker.
func (v *Volume) enter(ctx context.Context, fn func() error) error {
	return v.reach(ctx, func() error {
		if !v.marked {
			return fmt.Errorf("memvol: %w: it has no marker", tiers.ErrWrongVolume)
		}
		return fn()
	})
}

func (v *Volume) with(ctx context.Context, id uint64, fn func(*object) error) error {
	return v.enter(ctx, func() error {
		if o := v.objects[id]; o != nil {
			return fn(o)
		}
		return fmt.Errorf("memvol: %016x: %w", id, tiers.ErrNotFound)
	})
}

// step puts the hook around a change.
func (v *Volume) step(op string, id uint64, change func() error) error {
	if err := v.callHook(op, id); err != nil {
		return err
	}
	if err := change(); err != nil {
		return err
	}
	return v.callHook(op+" done", id)
}

func (v *Volume) callHook(op string, id uint64) error {
	v.mu.Lock()
	hook := v.hook
	v.mu.Unlock()
	if hook == nil {
		return nil
	}
	return hook(op, id)
}

// tick returns an mtime later than any before it.
func (v *Volume) tick() time.Time {
	if now := time.Now().Round(0); now.After(v.clock) {
		v.clock = now
	} else {
		v.clock = v.clock.Add(time.Nanosecond)
	}
	return v.clock
}

func (v *Volume) free() int64 {
	free := v.capacity
	for _, o := range v.objects {
		free -= int64(len(o.data))
	}
	return max(free, 0)
}

// checkRoom says whether an object may go from one size to another.
func (v *Volume) checkRoom(from, to int64) error {
	switch {
	case to < 0:
		return fmt.Errorf("memvol: negative size %d", to)
	case to > from && (to > maxObjectSize || to-from > v.free()):
		return fmt.Errorf("memvol: %w", tiers.ErrFull)
	}
	return nil
}

func (v *Volume) resize(o *object, size int64) error {
	old := int64(len(o.data))
	if err := v.checkRoom(old, size); err != nil {
		return err
	}
	o.data = append(o.data[:min(old, size)], make([]byte, max(size-old, 0))...)
	o.mtime = v.tick()
	return nil
}

func (v *Volume) write(o *object, p []byte, offset int64, sync bool) error {
	end := offset + int64(len(p))
	if offset < 0 || end < 0 {
		return fmt.Errorf("memvol: bad offset %d", offset)
	}
	if len(p) == 0 {
		return nil
	}
	if err := v.resize(o, max(int64(len(o.data)), end)); err != nil {
		return err
	}
	copy(o.data[offset:], p)
	if sync { // only this write: a server need not sync the earlier ones with it
		grown := max(end-int64(len(o.synced.data)), 0)
		o.synced = contents{append(o.synced.data, make([]byte, grown)...), o.mtime}
		copy(o.synced.data[offset:], p)
	}
	return nil
}

// slice returns up to length bytes from an offset, uncopied.
func (o *object) slice(offset, length int64) ([]byte, error) {
	if offset < 0 || length < 0 {
		return nil, fmt.Errorf("memvol: negative offset or length (%d, %d)", offset, length)
	}
	rest := o.data[min(offset, int64(len(o.data))):]
	return rest[:min(length, int64(len(rest)))], nil
}
