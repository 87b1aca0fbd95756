package plan

import (
	"errors"
	"slices"

	"github.com/terracefs/terrace/objectives"
)

// The errors of Place.
var (
	ErrFull        = errors.New("every reachable volume that takes writes is full")
	ErrUnreachable = errors.New("no volume that takes writes is reachable")
	ErrNoWritable  = errors.New("no volume takes writes: add a folder or an NFS export")
)

// Place chooses the Writable, Up volume for a new backing file of need bytes: the writer's own NVMe,
// or else the fastest tier. Different values of spreadKey spread over equal volumes by free space.
//
// Rather than fail, it uses a volume's reserve, and then a volume that the objectives prohibit:
// files must be written somewhere before they can be moved. It never returns a volume in avoid.
func (c *Cluster) Place(objs []*objectives.Objective, writerHost string, spreadKey uint64, need int64, avoid ...uint32) (uint32, error) {
	bans, own := c.bans(objs, File{Writer: writerHost}), c.writerPool(writerHost)
	for _, try := range [...]struct{ obey, keepReserve bool }{{true, true}, {true, false}, {false, true}, {false, false}} {
		suits := func(v *volume) bool {
			return v.Writable && v.fits(need) && (!try.keepReserve || v.fitsWell(need)) &&
				!slices.Contains(avoid, v.ID) && (!try.obey || bans.allow(v))
		}
		if v := pick(own.tiers, spreadKey, suits); v != nil {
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
	return 0, c.whyNoPlace(need)
}

func (c *Cluster) whyNoPlace(need int64) error {
	err := ErrNoWritable
	for _, v := range c.all.members {
		if v.Writable && v.State == Up && !v.fits(need) {
			return ErrFull
		}
		if v.Writable {
			err = ErrUnreachable
		}
	}
	return err
}
