package state

import (
	"context"
	"fmt"
	"slices"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/xdr"
)

const maxLockWaiters = 1024 // per file; the rest poll

// Range is a lock on the bytes from First to Last, both included.
type Range struct {
	First, Last uint64
	Write       bool
}

func (r Range) overlaps(o Range) bool { return r.First <= o.Last && o.First <= r.Last }

func (r Range) touches(o Range) bool {
	return r.overlaps(o) || r.Last < o.First && r.Last+1 == o.First || o.Last < r.First && o.Last+1 == r.First
}

// locker is one lock owner's hold on one file.
type locker struct {
	holding
	owner string
	open  *open
}

type heldLock struct {
	Range
	by *locker
}

type lockWaiter struct {
	client *Client
	owner  string
}

// DeniedError describes the lock that is in the way.
type DeniedError struct {
	Range
	ClientID uint64
	Owner    string
}

func (e *DeniedError) Error() string {
	return fmt.Sprintf("bytes %d to %d are locked", e.First, e.Last)
}

// LockRequest holds the arguments of LOCK.
type LockRequest struct {
	File namespace.ID
	Range
	// StateID is the open's if NewOwner is set, and otherwise the lock owner's.
	StateID  nfs4.StateID
	NewOwner bool
	Owner    string
	Reclaim  bool
	Wait     bool
}

// Lock takes a byte-range lock, with POSIX's merging and splitting (RFC 8881, section 18.10).
func (t *Table) Lock(c *Client, req LockRequest) (nfs4.StateID, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l, err := t.lockerFor(c, req)
	if err == nil {
		err = t.admit(c, req.Reclaim)
	}
	if err != nil {
		return nfs4.StateID{}, err
	}
	f := l.open.file
	if req.Write && !l.open.writes() || !req.Write && l.open.access&nfs4.ShareRead == 0 {
		return nfs4.StateID{}, nfs4.ErrOpenMode
	}
	if denied := f.lockInTheWay(c, l.owner, req.Range); denied != nil {
		if req.Reclaim {
			return nfs4.StateID{}, nfs4.ErrReclaimConflict
		}
		if w := (lockWaiter{c, l.owner}); req.Wait && len(f.waiters) < maxLockWaiters && !slices.Contains(f.waiters, w) {
			f.waiters = append(f.waiters, w)
		}
		return nfs4.StateID{}, denied
	}
	if c.locks >= MaxLocks || l.client == nil && c.opens >= MaxOpens {
		return nfs4.StateID{}, nfs4.ErrNoSpc
	}
	if l.client == nil {
		t.hold(c, f, l)
		l.open.lockers = append(l.open.lockers, l)
		c.opens++
	}
	t.setRange(l, req.Range, true)
	return l.advance(), nil
}

// lockerFor finds a request's lock owner, or returns a new one that holds no stateid yet.
func (t *Table) lockerFor(c *Client, req LockRequest) (*locker, error) {
	if !req.NewOwner {
		return lookup[*locker](t, c, req.File, req.StateID)
	}
	o, err := lookup[*open](t, c, req.File, req.StateID)
	if err != nil {
		return nil, err
	}
	for _, l := range o.lockers {
		if l.owner == req.Owner {
			return l, nil
		}
	}
	return &locker{owner: req.Owner, open: o}, nil
}

// TestLock reports a lock that is in the way of a range (section 18.11).
func (t *Table) TestLock(c *Client, id namespace.ID, owner string, r Range) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.files[id]
	if err := t.admit(c, false); err != nil || f == nil {
		return err
	}
	// The holder of a delegation keeps its locks to itself.
	if err := t.recallDelegations(f, c, r.Write); err != nil {
		return err
	}
	return f.lockInTheWay(c, owner, r)
}

// Unlock frees a range (section 18.12).
func (t *Table) Unlock(c *Client, id namespace.ID, sid nfs4.StateID, r Range) (nfs4.StateID, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l, err := lookup[*locker](t, c, id, sid)
	if err != nil {
		return sid, err
	}
	if c.locks >= 2*MaxLocks && slices.ContainsFunc(l.file.locks, func(h heldLock) bool {
		return h.of(c, l.owner) && h.First < r.First && h.Last > r.Last
	}) {
		return sid, nfs4.ErrNoSpc // splitting a lock makes one more
	}
	t.setRange(l, r, false)
	return l.advance(), nil
}

// of reports whether a lock is an owner's. One owner may reach a file through several opens.
func (h heldLock) of(c *Client, owner string) bool { return h.by.client == c && h.by.owner == owner }

func (f *file) lockInTheWay(c *Client, owner string, r Range) error {
	for _, h := range f.locks {
		if !h.of(c, owner) && h.overlaps(r) && (h.Write || r.Write) {
			return &DeniedError{h.Range, h.by.client.ID, h.by.owner}
		}
	}
	return nil
}

// setRange replaces whatever the owner holds in a range with a lock, or with nothing.
func (t *Table) setRange(l *locker, r Range, lock bool) {
	f := l.file
	locks := make([]heldLock, 0, len(f.locks)+2)
	merged, freed := r, false
	for _, h := range f.locks {
		mine := h.of(l.client, l.owner)
		switch {
		case mine && lock && h.Write == r.Write && h.touches(r):
			merged.First, merged.Last = min(merged.First, h.First), max(merged.Last, h.Last)
		case mine && h.overlaps(r):
			freed = true
			if h.First < r.First {
				locks = append(locks, heldLock{Range{h.First, r.First - 1, h.Write}, h.by})
			}
			if h.Last > r.Last {
				locks = append(locks, heldLock{Range{r.Last + 1, h.Last, h.Write}, h.by})
			}
		default:
			locks = append(locks, h)
		}
	}
	if lock {
		locks = append(locks, heldLock{merged, l})
	}
	l.client.locks += len(locks) - len(f.locks)
	if f.locks = locks; freed {
		t.wakeWaiters(f)
	}
}

func (l *locker) holdsLocks() bool {
	return slices.ContainsFunc(l.file.locks, func(h heldLock) bool { return h.by == l })
}

func (t *Table) dropLocker(l *locker) {
	f, before := l.file, len(l.file.locks)
	f.locks = slices.DeleteFunc(f.locks, func(h heldLock) bool { return h.by == l })
	if freed := before - len(f.locks); freed > 0 {
		l.client.locks -= freed
		t.wakeWaiters(f)
	}
	l.open.lockers = remove(l.open.lockers, l)
	delete(l.client.states, l.id.Serial)
	l.client.opens--
}

// wakeWaiters tells those who were denied a lock to try again (section 20.11). Otherwise Linux
// polls, up to 30 seconds apart.
func (t *Table) wakeWaiters(f *file) {
	for _, waiter := range f.waiters {
		t.spawn(func() {
			ctx, cancel := context.WithTimeout(t.ctx, t.opts.Lease)
			defer cancel()
			_ = t.call(ctx, waiter.client, callback{op: nfs4.CBNotifyLock, args: func(w *xdr.Writer) {
				w.Opaque(t.opts.Handle(f.id))
				w.Uint64(waiter.client.ID)
				w.String(waiter.owner)
			}})
		})
	}
	f.waiters = nil
}
