package policies

import (
	"cmp"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
)

const (
	// smallBacklog is the most files that are counted anew for every caller.
	smallBacklog = 10_000
	// censusRest is how many times as long as a larger count took it is used for.
	censusRest = 50
)

// backlogCounts are the figures of a status that take a scan.
type backlogCounts struct{ blocked, scheduled, overdue int64 }

// census keeps dashboards and scrapers, which ask all the time, from scanning a large backlog all the time.
type census struct {
	mu     sync.Mutex // is held while counting, and guards the fields below
	counts backlogCounts
	until  time.Time
}

func (c *census) take(count func() (backlogCounts, error)) (backlogCounts, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	began := time.Now()
	if began.Before(c.until) {
		return c.counts, nil
	}
	counts, err := count()
	if err == nil && counts.blocked+counts.scheduled+counts.overdue > smallBacklog {
		c.counts, c.until = counts, time.Now().Add(censusRest*time.Since(began))
	}
	return counts, err
}

func (e *Engine) countBacklog() (counts backlogCounts, err error) {
	for _, share := range e.shares {
		for waiting, n := range map[line]*int64{blocked: &counts.blocked, cramped: &counts.blocked, scheduled: &counts.scheduled} {
			err = cmp.Or(err, e.ns.Each(share.ID, waiting.list, func(ids []namespace.ID) error {
				*n += int64(len(ids))
				return nil
			}))
		}
		err = cmp.Or(err, e.ns.View(share.ID, func(v *namespace.View) error {
			counts.overdue += v.CountExpired(namespace.Deadline, time.Now())
			return nil
		}))
	}
	return counts, err
}
