// Package mover makes the copies that the mds asks for. It keeps no state: whatever a dead mover
// leaves behind, the mds has on record and removes.
package mover

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/tiers"
)

// DefaultJobs is how many copies a mover makes at once unless told otherwise.
const DefaultJobs = 16

const (
	minRetry = 50 * time.Millisecond
	maxRetry = 2 * time.Second
)

// Options configures a Mover. Only Coordinator is required.
type Options struct {
	Coordinator job.Coordinator
	// Name is the host's name by default.
	Name string
	Jobs int
	// Recheck is the time between looks for local volumes: 30 s by default.
	Recheck time.Duration
	// Parting is how long a mover that is stopping tries to report its jobs: 2 s by default.
	Parting time.Duration
	// Open and OpenLocal are those of package tiers by default.
	Open      func(tiers.Spec, tiers.Marker) (tiers.Volume, error)
	OpenLocal func(tiers.Spec, tiers.Marker) (tiers.Volume, bool)
	Log       *slog.Logger
}

// Mover leases jobs and runs them.
type Mover struct {
	opts    Options
	host    string
	volumes volumes
	ledger  ledger
	slots   chan struct{} // holds a token for each job that may yet start
	turns   chan struct{} // holds one for each copy under way, in the whole Crew
	leases  chan time.Duration
}

// New returns a mover that has not yet started.
func New(opts Options) *Mover {
	host, _ := os.Hostname() // it is only a label
	opts.Name = cmp.Or(opts.Name, host, "mover")
	opts.Jobs = min(cmp.Or(opts.Jobs, DefaultJobs), job.MaxBatch)
	opts.Recheck = cmp.Or(opts.Recheck, 30*time.Second)
	opts.Parting = cmp.Or(opts.Parting, parting)
	opts.Log = cmp.Or(opts.Log, slog.Default())
	if opts.Open == nil {
		opts.Open = tiers.Open
	}
	if opts.OpenLocal == nil {
		opts.OpenLocal = tiers.OpenLocal
	}
	m := &Mover{
		opts: opts, host: host,
		volumes: volumes{open: opts.Open, openLocal: opts.OpenLocal},
		ledger:  ledger{tally: new(tally)},
		slots:   make(chan struct{}, opts.Jobs), turns: make(chan struct{}, opts.Jobs), leases: make(chan time.Duration, 1),
	}
	m.freeSlots(opts.Jobs)
	return m
}

// Run works until ctx ends, and waits out an mds that is down. It fails only if its token is refused.
func (m *Mover) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var work sync.WaitGroup
	defer m.volumes.close()
	parting, parted := outlive(ctx, m.opts.Parting)
	defer parted()
	defer m.leave(parting)
	defer work.Wait()
	defer cancel()
	work.Go(func() { m.beat(ctx) })

	var look survey
	for retry := minRetry; ; {
		err := m.lease(ctx, &look, &work)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, job.ErrDenied):
			return err
		case m.ledger.contact(err) && err != nil:
			m.opts.Log.Warn("cannot reach the mds; will keep trying", "error", err)
		}
		if err == nil {
			retry = minRetry
			continue
		}
		nap.Sleep(ctx, retry)
		retry = min(2*retry, maxRetry)
	}
}

// leave gives back the jobs of a grant that was on its way. If it fails, their leases lapse.
func (m *Mover) leave(ctx context.Context) {
	_, _ = m.opts.Coordinator.Heartbeat(ctx, job.Heartbeat{Mover: m.identity(), Leaving: true})
}

// survey says when the volumes were last looked at.
type survey struct {
	epoch uint64
	next  time.Time
}

// lease fills the free slots with jobs, and starts them.
func (m *Mover) lease(ctx context.Context, look *survey, work *sync.WaitGroup) error {
	free := m.takeSlots(ctx)
	defer func() { m.freeSlots(free) }()
	if ctx.Err() != nil {
		return nil
	}
	if time.Now().After(look.next) {
		all, err := m.opts.Coordinator.Volumes(ctx)
		if err != nil {
			return err
		}
		m.volumes.survey(all)
		look.next = time.Now().Add(m.opts.Recheck)
	}
	grant, err := m.opts.Coordinator.Lease(ctx, job.Request{Mover: m.identity(), Max: free, Epoch: look.epoch})
	if err != nil {
		return err
	}
	if grant.Epoch != look.epoch {
		*look = survey{epoch: grant.Epoch}
	}
	select {
	case m.leases <- grant.Lease:
	default:
	}
	for _, j := range grant.Jobs[:min(len(grant.Jobs), free)] {
		free--
		t := m.ledger.start(ctx, j, grant.Lease)
		work.Go(func() {
			defer m.freeSlots(1)
			m.run(ctx, t)
		})
	}
	return nil
}

// takeSlots waits for a free slot, and takes all that there are.
func (m *Mover) takeSlots(ctx context.Context) int {
	select {
	case <-m.slots:
	case <-ctx.Done():
		return 0
	}
	more := len(m.slots)
	for range more {
		<-m.slots
	}
	return 1 + more
}

func (m *Mover) freeSlots(n int) {
	for range n {
		m.slots <- struct{}{}
	}
}

func (m *Mover) identity() job.Mover {
	local, unreachable := m.volumes.names()
	return job.Mover{Name: m.opts.Name, Host: m.host, Local: local, Unreachable: unreachable}
}

// beat renews the leases several times in each, and stops the jobs that are no longer wanted.
func (m *Mover) beat(ctx context.Context) {
	const beatsPerLease = 5
	lease := time.Hour // until the first grant
	ticker := time.NewTicker(lease)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case granted := <-m.leases:
			if granted != lease && granted >= time.Millisecond {
				lease = granted
				ticker.Reset(min(lease/beatsPerLease, time.Second))
			}
		case <-ticker.C:
			m.renew(ctx, lease)
		}
	}
}

func (m *Mover) renew(ctx context.Context, lease time.Duration) {
	running := m.ledger.progress()
	if len(running) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, lease/2)
	defer cancel()
	if orders, err := m.opts.Coordinator.Heartbeat(ctx, job.Heartbeat{Mover: m.identity(), Jobs: running}); err == nil {
		m.ledger.renewed(running, orders.Stop, lease)
	}
}
