package mover

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/report"
)

// Others lists the servers of the other groups, by name.
type Others func(context.Context) (map[string]job.Coordinator, error)

// Crew works for every group, with a Mover for each. They take turns, so that together they make no
// more copies at once than one would, and a group that has stopped answering holds up no other.
type Crew struct {
	first  *Mover
	others Others

	mu      sync.Mutex // guards members
	members map[string]*member
}

type member struct {
	*Mover
	stop    context.CancelFunc
	stopped chan struct{}
}

// NewCrew returns a crew for the Coordinator of opts, and for the others that it names.
func NewCrew(opts Options, others Others) *Crew {
	return &Crew{first: New(opts), others: others, members: make(map[string]*member)}
}

// Run works until ctx ends. It fails only if the first server refuses its token.
func (c *Crew) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var work sync.WaitGroup
	defer work.Wait()
	defer cancel()
	work.Go(func() {
		for pause := time.Duration(0); nap.Sleep(ctx, pause); {
			servers, err := c.others(ctx)
			if pause = c.first.opts.Recheck; err != nil { // the first mover reports it
				pause = min(pause, maxRetry)
				continue
			}
			c.muster(ctx, servers, &work)
		}
	})
	return c.first.Run(ctx)
}

// muster has one mover running for each server. One whose token was refused starts again: a new
// token takes a moment to reach every group.
func (c *Crew) muster(ctx context.Context, servers map[string]job.Coordinator, work *sync.WaitGroup) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, m := range c.members {
		select {
		case <-m.stopped:
		default:
			if servers[name] == m.opts.Coordinator {
				continue
			}
		}
		m.stop()
		delete(c.members, name)
	}
	for name, server := range servers {
		if c.members[name] != nil {
			continue
		}
		opts := c.first.opts
		opts.Coordinator, opts.Log = server, opts.Log.With("group", name)
		ctx, stop := context.WithCancel(ctx)
		m := &member{New(opts), stop, make(chan struct{})}
		m.turns, m.ledger.tally, c.members[name] = c.first.turns, c.first.ledger.tally, m
		work.Go(func() {
			defer close(m.stopped)
			if err := m.Run(ctx); err != nil {
				m.ledger.contact(err)
				opts.Log.Warn("not working for this group; will try again", "error", err)
			}
		})
	}
}

func (c *Crew) rest() (movers []*Mover) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(c.members)) {
		movers = append(movers, c.members[name].Mover)
	}
	return movers
}

// Status returns the totals over all groups.
func (c *Crew) Status() report.MoverStatus {
	status := c.first.Status()
	for _, m := range c.rest() {
		more := m.Status()
		status.Running, status.Error = status.Running+more.Running, cmp.Or(status.Error, more.Error)
	}
	return status
}

// Jobs returns the running jobs, and then those that ended lately, newest first.
func (c *Crew) Jobs() []report.Job {
	jobs := []report.Job{}
	for _, m := range c.rest() {
		jobs = append(jobs, m.ledger.describe()...)
	}
	return append(jobs, c.first.Jobs()...)
}
