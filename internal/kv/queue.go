package kv

import (
	"runtime"
	"sync"
)

const maxBatch = 2048

type update struct {
	fn    func(Writer) error // nil asks a Bolt for its database to be made whole
	whole *base              // the answer to that, which the caller releases
	err   error
	done  sync.WaitGroup
}

// queue holds the updates that wait for a commit loop.
type queue struct {
	mu      sync.Mutex // guards the next two
	waiting []*update
	closed  bool
	arrived chan struct{} // signals that they have changed
}

func newQueue() queue { return queue{arrived: make(chan struct{}, 1)} }

// submit returns once the update is answered.
func (q *queue) submit(u *update) error {
	u.done.Add(1)
	q.mu.Lock()
	if q.closed {
		q.mu.Unlock()
		return ErrClosed
	}
	if q.waiting = append(q.waiting, u); len(q.waiting) == 1 {
		q.signal()
	}
	q.mu.Unlock()
	u.done.Wait()
	return u.err
}

func (q *queue) signal() {
	select {
	case q.arrived <- struct{}{}:
	default:
	}
}

// refuse turns away all later updates.
func (q *queue) refuse() {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	q.signal()
}

// take empties the queue, which goes on in the memory of spare.
func (q *queue) take(spare []*update) (waiting []*update, closed bool) {
	runtime.Gosched() // callers released by the last batch may be about to join
	q.mu.Lock()
	defer q.mu.Unlock()
	waiting, q.waiting = q.waiting, spare[:0]
	return waiting, q.closed
}

// answer releases a batch's callers. A failed update has waited for the commit too: its verdict may
// rest on a neighbour's change.
func answer(batch []*update, commit error) {
	for _, u := range batch {
		if commit != nil {
			u.err = commit
		}
		u.done.Done()
	}
}
