package tiers

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/terracefs/terrace/internal/nap"
)

const (
	minStock        = 8
	maxStock        = 1024
	parallelCreates = 16
	sharedCreates   = 256 // on a folder, where they share their syncs
	minPoolBackoff  = 100 * time.Millisecond
	maxPoolBackoff  = 5 * time.Second
)

var errPoolClosed = errors.New("the pool of backing files is closed")

// OwnerRange is the uids, and equal gids, reserved for backing files. Count is at least 3.
type OwnerRange struct{ First, Count uint32 }

// DefaultOwners lies above the ids that directories and containers usually hand out.
var DefaultOwners = OwnerRange{2_000_000_000, 100_000_000}

// Reader returns a uid that owns nothing, for read layouts.
func (r OwnerRange) Reader() uint32 { return r.First }

// Fresh returns a random owner that is neither Reader nor old.
func (r OwnerRange) Fresh(old uint32) uint32 {
	for {
		if owner := r.First + 1 + rand.Uint32N(max(r.Count, 3)-1); owner != old {
			return owner
		}
	}
}

// Backing is an empty object, ready to hold a file.
type Backing struct {
	Object
	Owner uint32
}

// PoolOptions configures a Pool.
type PoolOptions struct {
	// Member's volume must be Writable.
	Member *Member
	// Owners is DefaultOwners if zero.
	Owners OwnerRange
	// Reserve durably records n new ids, before their objects are created.
	Reserve func(n int) ([]uint64, error)
	// Abandon is given the ids whose creation failed. Their objects may exist.
	Abandon func(ids []uint64)
}

// Pool keeps backing files ready on one volume, so that creating a file does not wait for it.
type Pool struct {
	opts   PoolOptions
	ctx    context.Context
	cancel context.CancelFunc
	filler sync.WaitGroup
	low    chan struct{} // wakes the filler

	mu      sync.Mutex // guards the fields below
	ready   []Backing
	stock   int           // how many to keep ready
	ranDry  bool          // demand has outrun the stock since the last refill began
	err     error         // why the last refill failed, until the next begins
	arrived chan struct{} // closed when ready grows or err is set
}

// NewPool starts filling a pool, whenever its member is Up.
func NewPool(opts PoolOptions) *Pool {
	if opts.Owners == (OwnerRange{}) {
		opts.Owners = DefaultOwners
	}
	p := &Pool{opts: opts, stock: minStock, low: make(chan struct{}, 1), arrived: make(chan struct{})}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	if v, ok := opts.Member.Volume.(Writable); ok {
		p.filler.Go(func() { p.keepStocked(v) })
	} else {
		p.err = fmt.Errorf("volume %s cannot hold files that are being written", opts.Member.Spec.Name)
	}
	return p
}

// Take returns a backing file: at once if there is one in stock, or else the next to be made.
// If none can be made it fails with the cause, such as ErrFull or ErrUnreachable.
func (p *Pool) Take(ctx context.Context) (Backing, error) {
	for p.ctx.Err() == nil {
		state := p.opts.Member.state.Load()
		b, arrived, err := p.pop(state.Health)
		if arrived == nil {
			return b, err
		}
		select {
		case <-arrived:
		case <-state.changed:
		case <-p.ctx.Done():
		case <-ctx.Done():
			return Backing{}, context.Cause(ctx)
		}
	}
	return Backing{}, errPoolClosed
}

// pop returns a backing file, a channel to wait on, or an error.
func (p *Pool) pop(h Health) (Backing, <-chan struct{}, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	name := p.opts.Member.Spec.Name
	switch {
	case h.Lost:
		return Backing{}, nil, fmt.Errorf("volume %s: %w: it was declared lost", name, ErrUnreachable)
	case errors.Is(h.Err, ErrUnreachable), errors.Is(h.Err, ErrFull):
		return Backing{}, nil, h.Err
	case h.Err != nil:
		return Backing{}, nil, fmt.Errorf("%w: %w", ErrUnreachable, h.Err)
	case len(p.ready) > 0:
		b := p.ready[0]
		p.ready = p.ready[1:]
		p.ranDry = p.ranDry || len(p.ready) == 0
		if len(p.ready) <= p.stock/2 {
			nap.Wake(p.low)
		}
		return b, nil, nil
	case p.err != nil:
		return Backing{}, nil, p.err
	}
	return Backing{}, p.arrived, nil
}

// Return puts back a backing file that no client has learnt of and nothing has written.
func (p *Pool) Return(b Backing) {
	p.announce(func() { p.ready = append(p.ready, b) })
}

// Close stops the filling. What is in stock stays on the volume, as Reserve recorded it.
func (p *Pool) Close() {
	p.cancel()
	p.filler.Wait()
}

// announce makes a change and wakes the callers of Take.
func (p *Pool) announce(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	close(p.arrived)
	p.arrived = make(chan struct{})
}

func (p *Pool) keepStocked(v Writable) {
	var backoff time.Duration
	for p.ctx.Err() == nil {
		state := p.opts.Member.state.Load()
		n := p.shortfall()
		if n == 0 || !state.Up {
			select {
			case <-p.low:
			case <-state.changed:
			case <-p.ctx.Done():
			}
			continue
		}
		if backoff > 0 {
			n = min(n, minStock) // each failure costs its ids
		}
		err := p.refill(v, n)
		if err == nil {
			backoff = 0
			continue
		}
		p.announce(func() { p.err = err })
		p.opts.Member.Suspect()
		backoff = min(max(2*backoff, minPoolBackoff), maxPoolBackoff)
		nap.Until(p.ctx, backoff, state.changed)
	}
}

// shortfall begins a refill. It waits until half the stock is gone, so that one Reserve serves many.
func (p *Pool) shortfall() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ranDry {
		p.stock = min(2*p.stock, maxStock)
	}
	p.ranDry, p.err = false, nil
	if len(p.ready) > p.stock/2 {
		return 0
	}
	return p.stock - len(p.ready)
}

func (p *Pool) refill(v Writable, n int) error {
	ids, err := p.opts.Reserve(n)
	if err != nil {
		return fmt.Errorf("volume %s: reserving backing files: %w", p.opts.Member.Spec.Name, err)
	}
	made := make([]bool, len(ids))
	group, healthy := errgroup.WithContext(p.ctx)
	if _, local := v.(*folder); local {
		group.SetLimit(sharedCreates)
	} else {
		group.SetLimit(parallelCreates)
	}
	for i, id := range ids {
		group.Go(func() error {
			if err := healthy.Err(); err != nil {
				return err
			}
			// Not under healthy: a neighbour's failure must not leave this one in doubt.
			owner := p.opts.Owners.Fresh(0)
			obj, err := v.Create(p.ctx, id, owner)
			if made[i] = err == nil; made[i] {
				p.Return(Backing{obj, owner})
			}
			return err
		})
	}
	err = group.Wait()
	var failed []uint64
	for i, id := range ids {
		if !made[i] {
			failed = append(failed, id)
		}
	}
	if len(failed) > 0 && p.opts.Abandon != nil {
		p.opts.Abandon(failed)
	}
	return err
}
