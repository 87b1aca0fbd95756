package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/tiers"
)

// parallelMoves is how many of a volume's files do without layouts at a time.
const parallelMoves = 8

// Evacuate moves the files that are open on a volume to others, and returns once none is left. One
// that cannot be moved does not hold up the rest. Moves that have begun outlive the call.
func (m *Manager) Evacuate(ctx context.Context, volume namespace.VolumeID) error {
	if err := later.Retry(ctx, m.clients.AfterGrace); err != nil {
		return errors.Join(ctx.Err(), err)
	}
	for found := true; found; {
		found = false
		var group errgroup.Group
		group.SetLimit(parallelMoves)
		err := m.eachOpen(func(ino *namespace.Inode) error {
			if ino.Copies[0].Volume == volume {
				found = true
				group.Go(func() error { return m.evacuateFile(ctx, ino.ID, volume) })
			}
			return ctx.Err()
		})
		if err = cmp.Or(group.Wait(), err); err != nil {
			return err
		}
	}
	return nil
}

func (m *Manager) evacuateFile(ctx context.Context, id namespace.ID, volume namespace.VolumeID) error {
	f := m.acquire(id)
	defer m.release(f)
	switch err := later.Retry(ctx, func() error { return m.nudge(f, volume) }); {
	case err == nil, errors.Is(err, namespace.ErrStale):
		return nil
	case later.Is(err):
		return fmt.Errorf("%w: file %d is still open: %w", ctx.Err(), id.Serial(), err)
	default:
		return fmt.Errorf("moving open file %d: %w", id.Serial(), err)
	}
}

// nudge takes a file one step towards not being open on a volume. It returns a later.Error until it is not.
func (m *Manager) nudge(f *file, volume namespace.VolumeID) error {
	ino, err := m.ns.Inode(f.id)
	if err != nil || ino.Intent == nil || ino.Copies[0].Volume != volume {
		return err
	}
	v, err := m.reach(ino.Copies[0])
	switch {
	case m.volume(volume) == nil:
		return fmt.Errorf("volume %d is not configured", volume)
	case later.Is(err):
		return fmt.Errorf("%s: %w", m.volume(volume).Spec.Name, tiers.ErrUnreachable)
	case err != nil, !ino.Intent.Tainted && !m.clients.Writing(f.id):
		// A seal is cheaper than a move. It also brings to light the opens that a delegation hides.
		m.Idle(f.id)
		return &later.Error{Why: "it is being sealed"}
	}
	if mv := m.moving(f, ino.Copies[0].Object); mv != nil {
		return &later.Error{Why: "it is being moved", Ready: mv.done}
	}
	if fresh, err := m.Refresh(f.id); err == nil {
		ino.Size = fresh.Size
	}
	to, err := m.refuge(ino, v, ino.Size)
	switch {
	case later.Is(err): // which may take longer than the caller should go without an answer
		return fmt.Errorf("%w: %s", tiers.ErrUnreachable, err.Error())
	case err != nil:
		return err
	case ino.Intent.Tainted:
		return m.relocate(f)
	}
	return m.startMove(f, ino, to)
}

// refuge chooses another volume for an open file, with need bytes free.
func (m *Manager) refuge(ino *namespace.Inode, from *volume, need int64) (*volume, error) {
	p, err := m.placementOf(ino, from.Spec.Host)
	if err != nil {
		return nil, err
	}
	p = p.elsewhere(from.id, need)
	// If it is closed unwritten, the old version's copies count again, and two on one volume are only one.
	apart := p
	for _, c := range ino.Intent.Base.Copies {
		apart.avoid = append(slices.Clip(apart.avoid), c.Volume)
	}
	if v, err := m.placeOpen(apart); err == nil && !ino.Intent.Written {
		return v, nil
	}
	return m.placeOpen(p)
}
