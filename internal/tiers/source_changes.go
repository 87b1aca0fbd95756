package tiers

import (
	"context"
	"sync"
	"time"
)

const (
	// changeWait is how long a reader waits for a change to be taken up, before it is told to try later.
	changeWait = time.Second
	// changeTimeout bounds the taking up, and is how long it is not repeated for.
	changeTimeout = 30 * time.Second
	maxChanges    = 4096
)

// changes tells whoever keeps the namespace in step with a source of the files that are found changed.
type changes struct {
	mu     sync.Mutex
	takeUp func(ctx context.Context, path string, object uint64)
	told   map[uint64]chan struct{} // by object; closed when takeUp has returned
}

// OnChange implements source.Source.
func (a *adopted) OnChange(fn func(ctx context.Context, path string, object uint64)) {
	a.changes.mu.Lock()
	defer a.changes.mu.Unlock()
	a.changes.takeUp = fn
}

// report returns true once there is nothing to wait for.
func (c *changes) report(ctx context.Context, obj Object) bool {
	done := c.tell(obj)
	if done == nil {
		return true
	}
	timer := time.NewTimer(changeWait)
	defer timer.Stop()
	select {
	case <-done:
		return true
	case <-timer.C:
	case <-ctx.Done():
	}
	return false
}

// tell returns nil if nobody listens, or if so much has changed that it is left to the next scan.
func (c *changes) tell(obj Object) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if done := c.told[obj.ID]; done != nil || c.takeUp == nil || len(c.told) == maxChanges {
		return done
	}
	if c.told == nil {
		c.told = make(map[uint64]chan struct{})
	}
	done, takeUp := make(chan struct{}), c.takeUp
	c.told[obj.ID] = done
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), changeTimeout)
		defer cancel()
		takeUp(ctx, obj.Origin.Path, obj.ID)
		close(done)
		time.AfterFunc(changeTimeout, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			delete(c.told, obj.ID)
		})
	}()
	return done
}
