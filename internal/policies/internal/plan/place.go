package plan

import (
	"errors"
	"slices"

	"github.com/terracefs/terrace/internal/objectives"
)

// The errors of Place.
var (
	ErrFull        = errors.New("every reachable volume that takes writes is full")
	ErrUnreachable = errors.New("no volume that takes writes is reachable")
	ErrNoWritable  = errors.New("no volume takes writes: add a folder or an NFS export")
)

// Place chooses the Writable, Up volume for a new backing file: the writer's own NVMe,
// or else the fastest tier. Different values of spreadKey spread over equal volumes by free space.
//
// Rather than fail, it uses a volume's reserve, and then a volume that the objectives prohibit:
// files must be written somewhere before they can be moved. It never returns a volume that is in
// avoid, closed, or outside the file's share. Only the file's Size, Writer and Share matter.
func (c *Cluster) Place(objs []*objectives.Objective, f File, spreadKey uint64, avoid ...uint32) (uint32, error) {
	bans, own := c.bans(objs, f), c.writerPool(f.Writer)
	usable := func(v *volume) bool { return v.Writable && v.open() && !bans.bar(v) }
	for _, try := range [...]struct{ obey, keepReserve bool }{{true, true}, {true, false}, {false, true}, {false, false}} {
		suits := func(v *volume) bool {
			return v.fits(f.Size) && (!try.keepReserve || v.fitsWell(f.Size)) &&
				!slices.Contains(avoid, v.ID) && usable(v) && (!try.obey || bans.allow(v))
		}
		if v := nextDrive(own.members, suits); v != nil {
			return v.ID, nil
		}
		others := c.all
		if try.obey {
			others = c.candidates(bans)
		}
		if v := pick(others.tiers, spreadKey, suits); v != nil {
			return v.ID, nil
		}
	}
	return 0, c.whyNoPlace(f.Size, usable)
}

// nextDrive takes a host's drives in turn, each as often as its free space warrants. Chance would
// leave some idle while the host's ranks write one shard each.
func nextDrive(drives []*volume, suits func(*volume) bool) (best *volume) {
	room := func(v *volume) int64 { return v.free.Load() / (v.placed.Load() + 1) }
	for _, v := range drives {
		if v.State == Up && (best == nil || room(v) > room(best)) && suits(v) {
			best = v
		}
	}
	if best != nil {
		best.placed.Add(1)
	}
	return best
}

func (c *Cluster) whyNoPlace(need int64, usable func(*volume) bool) error {
	err := ErrNoWritable
	for _, v := range c.all.members {
		if usable(v) && v.State == Up && !v.fits(need) {
			return ErrFull
		}
		if usable(v) || v.Writable && v.Paused {
			err = ErrUnreachable
		}
	}
	return err
}
