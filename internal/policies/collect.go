package policies

import (
	"context"
	"errors"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/source"
	"github.com/terracefs/terrace/internal/stored"
	"github.com/terracefs/terrace/internal/tiers"
)

const (
	// maxBusy bounds the objects of one volume that are between their recall and their removal from
	// the queue. Only so many that wait for clients can hold up the rest.
	maxBusy         = 1024
	parallelRemoves = 8
)

var errNotUp = errors.New("the volume is not up")

// collector deletes one volume's garbage. It acts only on the deletion queue, never on a listing.
type collector struct {
	e       *Engine
	member  *tiers.Member
	volume  namespace.VolumeID
	removes chan struct{} // holds a token for each removal under way
	done    chan removal

	busy map[uint64]int64 // sizes by object
	// Where each share's scans for old garbage and for empty objects have got to.
	old, empty map[namespace.ShareID]namespace.Garbage
	// shortfall is the bytes to free before their time.
	shortfall int64
}

type removal struct {
	namespace.Garbage
	err error
}

func newCollector(e *Engine, m *tiers.Member) *collector {
	return &collector{
		e: e, member: m, volume: namespace.VolumeID(m.ID),
		removes: make(chan struct{}, parallelRemoves), done: make(chan removal, maxBusy), busy: make(map[uint64]int64),
		old: make(map[namespace.ShareID]namespace.Garbage), empty: make(map[namespace.ShareID]namespace.Garbage),
	}
}

func (c *collector) run(ctx context.Context) {
	ticker := time.NewTicker(c.e.opts.Timing.Tick)
	defer ticker.Stop()
	for {
		var err error
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			err = c.measure()
		case first := <-c.done:
			err = c.record(first)
		}
		health := c.member.Health()
		if health.Removed { // whoever removed it deletes what is on its queue
			return
		}
		if err == nil && (health.Up || health.Lost) && len(c.busy) <= maxBusy-page {
			err = c.scan()
		}
		if err != nil && ctx.Err() == nil {
			c.e.log.Warn("cannot collect garbage; will try again", "volume", c.member.Spec.Name, "error", err)
			nap.Sleep(ctx, c.e.opts.Timing.backoff(4))
		}
	}
}

// measure works out whether the volume needs the room that its garbage holds.
func (c *collector) measure() error {
	usage, err := c.e.usage(c.volume)
	space := capped(c.member, c.member.Health().Space, usage[c.volume])
	incoming, _ := c.e.queue.load(c.volume)
	if c.shortfall = 0; err == nil && space.Total > 0 {
		others := c.member.Others()
		short := max(space.Total/20, space.Total-highWater(c.member.Spec, space.Total)) + incoming + others.Incoming - space.Free
		// Each group gives up its part, but only this one knows of its demand.
		demand := c.e.volumes.takeDemand(c.volume)
		c.shortfall = portion(short, usage[c.volume].Garbage, others.Garbage) + max(demand, others.Wanted)
		for _, size := range c.busy {
			c.shortfall -= size
		}
	}
	return err
}

func (c *collector) scan() error {
	now := time.Now()
	expired := now.Add(-c.e.opts.DeleteAfter)
	health := c.member.Health()
	if health.Lost || health.Draining {
		expired = now
	}
	if !health.Lost && c.e.opts.KeepSince != nil {
		// The queue's times are cut to milliseconds.
		if kept := c.e.opts.KeepSince().Add(-time.Millisecond); kept.Before(expired) {
			expired = kept
		}
	}
	for _, share := range c.e.shares {
		var errs [3]error
		var more bool
		if c.old[share.ID], more, errs[0] = c.take(share.ID, c.old[share.ID], expired, nil); !more {
			delete(c.old, share.ID) // the next lap finds what failed
		}
		errs[1] = c.takeEmpty(share.ID)
		if c.shortfall > 0 {
			_, _, errs[2] = c.take(share.ID, namespace.Garbage{}, now,
				func(namespace.Garbage) (bool, bool) { return c.shortfall > 0, c.shortfall > 0 })
		}
		if err := errors.Join(errs[:]...); err != nil {
			return err
		}
	}
	return nil
}

// takeEmpty starts to remove the objects that hold nothing worth keeping, abandoned targets among them.
func (c *collector) takeEmpty(share namespace.ShareID) error {
	var news []namespace.Garbage
	err := c.e.ns.View(share, func(v *namespace.View) error {
		news = v.Garbage(c.volume, c.empty[share], time.Now(), 1)
		return nil
	})
	if err != nil || news == nil {
		return err
	}
	// This scan never turns back, so it must keep behind the transactions that are under way.
	settled, err := c.e.ns.Barrier()
	if err == nil {
		c.empty[share], _, err = c.take(share, c.empty[share], settled.Add(-time.Millisecond),
			func(g namespace.Garbage) (bool, bool) { return g.Size == 0, true })
	}
	return err
}

// take starts to remove the garbage after a place in the queue and up to a time, or as much of it as
// pick wants. It returns where it stopped, and whether that was short of the end.
func (c *collector) take(share namespace.ShareID, after namespace.Garbage, by time.Time,
	pick func(namespace.Garbage) (wanted, goOn bool),
) (last namespace.Garbage, more bool, err error) {
	for {
		var found []namespace.Garbage
		err := c.e.ns.View(share, func(v *namespace.View) error {
			found = v.Garbage(c.volume, after, by, page)
			return nil
		})
		for _, g := range found {
			wanted, goOn := true, true
			if pick != nil {
				wanted, goOn = pick(g)
			}
			if !goOn || len(c.busy) == maxBusy {
				return after, true, nil
			}
			if _, busy := c.busy[g.Object]; wanted && !busy {
				c.start(g)
			}
			after = g
		}
		if err != nil || len(found) < page {
			return after, false, err
		}
	}
}

func (c *collector) start(g namespace.Garbage) {
	c.busy[g.Object] = g.Size
	c.shortfall -= g.Size
	c.e.spawn(func(ctx context.Context) {
		err := c.remove(ctx, g)
		if err != nil {
			nap.Sleep(ctx, c.e.opts.Timing.backoff(4))
		}
		c.done <- removal{g, err}
	})
}

func (c *collector) remove(ctx context.Context, g namespace.Garbage) error {
	if g.File != 0 {
		if err := c.e.recalls.Recall(ctx, g.File); err != nil {
			return err
		}
	}
	c.removes <- struct{}{}
	defer func() { <-c.removes }()
	if health := c.member.Health(); health.Lost && !health.Removed {
		return nil // only the record is left
	} else if !health.Up {
		return errNotUp
	}
	ctx, cancel := context.WithTimeout(ctx, volumeTimeout)
	defer cancel()
	err := stored.Remove(ctx, c.member.Volume, g)
	if errors.Is(err, source.ErrLeft) {
		c.e.log.Warn("a newer version is still in a source; run `mds adopt` again", "error", err)
		return nil
	}
	return err
}

// record takes the objects that have been removed off the queue. A crash before that only has them
// removed again.
func (c *collector) record(first removal) error {
	ended := []removal{first}
	for range len(c.done) {
		ended = append(ended, <-c.done)
	}
	removed := make(map[namespace.ShareID][]namespace.Garbage)
	var failure error
	for _, r := range ended {
		delete(c.busy, r.Object)
		if share := namespace.ID(r.Object).Share(); r.err == nil {
			removed[share] = append(removed[share], r.Garbage)
		} else {
			failure = r.err
			delete(c.empty, share)
		}
	}
	if failure != nil && !errors.Is(failure, errNotUp) && c.e.ctx.Err() == nil {
		c.e.log.Warn("cannot delete an object; will try again", "volume", c.member.Spec.Name, "error", failure)
	}
	if space := c.member.Health().Space; failure != nil || space.Total-space.Free > highWater(c.member.Spec, space.Total)/2 {
		c.member.Suspect() // fresh numbers keep the next shortfall from counting these bytes again
	}
	for share, garbage := range removed {
		err := c.e.ns.Update(share, func(tx *namespace.Tx) error {
			for _, g := range garbage {
				tx.Collected(g)
			}
			return nil
		})
		if err != nil {
			clear(c.empty)
			return err
		}
	}
	return nil
}
