package data

import (
	"context"
	"errors"
	"slices"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/nfs/internal/state"
)

// Fence deals with a layout that never came back. Tainting stops every write and the seal until the
// volume has confirmed a new owner and the file has a fresh object: see relocate. What a reader was
// told of gets a new owner at once, where the volume is up; where it is not, a reader can do no harm
// that would justify stopping the file's writers.
func (m *Manager) Fence(_ context.Context, id namespace.ID, l state.Layout) error {
	f := m.acquire(id)
	defer m.release(f)
	_, err := m.ns.Change(id, func(_ *namespace.Tx, ino *namespace.Inode) error {
		for version := range ino.Versions() {
			for _, named := range l.Copies {
				if c := version.Copy(named.Object); c != nil {
					c.Owner = 0
				}
			}
		}
		if l.Write && ino.Intent != nil && slices.ContainsFunc(l.Copies, func(c namespace.Copy) bool { return ino.Copy(c.Object) != nil }) {
			ino.Intent.Tainted = true
		}
		return nil
	})
	if err != nil && !errors.Is(err, namespace.ErrStale) {
		return err
	}
	if l.Write {
		m.note(func() { f.tracked = false })
		m.Idle(id)
	}
	for _, c := range l.Copies {
		if err := m.disown(c); err != nil && !gone(err) && !later.Is(err) {
			m.opts.Log.Warn("cannot change the owner of an object", "file", id, "object", c.Object, "error", err)
		}
	}
	return nil
}

// disown gives an object an owner that no client knows.
func (m *Manager) disown(c namespace.Copy) error {
	v, err := m.reach(c)
	if err != nil || v.direct == nil {
		return err
	}
	c.Owner = m.opts.Owners.Fresh(c.Owner)
	_, err = m.own(v, &c)
	return err
}

// FenceMissing taints the files that some clients could write before the restart.
func (m *Manager) FenceMissing(owners []string) error {
	missing := map[uint64]bool{namespace.SeveralHolders: true}
	for _, owner := range owners {
		missing[holderOf(owner)] = true
	}
	return m.eachOpen(func(ino *namespace.Inode) error {
		if !missing[ino.Intent.Holder] {
			return nil
		}
		return m.taint(ino)
	})
}

// taint records that a stray write may land on an open file's object.
func (m *Manager) taint(was *namespace.Inode) error {
	_, err := m.changeOpen(was, func(_ *namespace.Tx, ino *namespace.Inode) error {
		ino.Intent.Tainted = true
		return nil
	})
	if errors.Is(err, errRaced) {
		return nil
	}
	return err
}

// interrupt asks back other clients' write layouts, or with all set every layout, and keeps new
// ones off. A writer drops its calls in flight when it hears of this.
func (m *Manager) interrupt(f *file, who Actor, all bool) error {
	interrupted := false
	err := m.clients.RecallLayouts(f.id, true, func(l state.Layout) bool {
		interrupted = interrupted || l.Write && l.Holder != who.Client
		return all || l.Write && l.Holder != who.Client
	})
	if interrupted {
		m.note(func() { f.troubled().abandoned = true })
		// shutOut will spoil the caller's own layout too, and Linux can take half a minute over a refused write.
		err = m.clients.RecallLayouts(f.id, true, func(l state.Layout) bool { return l.Write })
	}
	return err
}

func (m *Manager) abandoned(f *file) (abandoned bool) {
	m.note(func() { abandoned = f.trouble != nil && f.trouble.abandoned })
	return abandoned
}

// shutOut gives an open file's object a new owner if its writers have dropped calls in flight: one
// of those could still be on its way. It updates ino. The caller holds the attrs lock.
func (m *Manager) shutOut(f *file, ino *namespace.Inode) error {
	if ino.Intent == nil || !m.abandoned(f) {
		return nil
	}
	v, err := m.reach(ino.Copies[0])
	s := liveCopy{ino.Copies[0], v}
	if s.Owner = 0; err == nil {
		_, err = m.reown(ino, &s)
	}
	if err == nil {
		ino.Copies[0] = s.Copy
	} else if !gone(err) {
		return err
	}
	m.note(func() { f.troubled().abandoned = false })
	return nil
}

// reown makes sure that a copy's object has the owner on record, or a fresh one, and returns its
// size. After a crash half way, clients are refused and say so, which brings the file back here.
func (m *Manager) reown(ino *namespace.Inode, s *liveCopy) (int64, error) {
	info, err := m.own(s.volume, &s.Copy)
	if err != nil {
		return 0, err
	}
	_, err = m.ns.Change(ino.ID, func(_ *namespace.Tx, ino *namespace.Inode) error {
		c := ino.Copy(s.Object)
		if c == nil {
			return errRaced
		}
		c.Owner, c.Handle = s.Owner, s.Handle
		return nil
	})
	return info.Size, err
}

// Recall returns once no client can use an object that a file no longer names. It also asks back
// the layouts of readers who now have a copy on their own host.
func (m *Manager) Recall(ctx context.Context, id namespace.ID) error {
	f := m.acquire(id)
	defer m.release(f)
	return later.Retry(ctx, func() error {
		// A grant that read the record before it changed finishes first.
		f.gate.Lock()
		ino, err := m.ns.Inode(id)
		f.gate.Unlock()
		if errors.Is(err, namespace.ErrStale) {
			ino, err = &namespace.Inode{ID: id}, nil
		}
		if err != nil {
			return err
		}
		m.recallDistant(ino)
		return m.recallOthers(ino)
	})
}

func (m *Manager) recallDistant(ino *namespace.Inode) {
	local := make(map[string][]uint64) // objects by host
	for _, c := range ino.Copies {
		if v, err := m.reach(c); err == nil && v.direct != nil && !c.Packed() {
			local[v.Spec.Host] = append(local[v.Spec.Host], c.Object)
		}
	}
	_ = m.clients.RecallLayouts(ino.ID, false, func(l state.Layout) bool {
		near := local[l.Holder.Host()]
		return len(near) > 0 && !slices.Contains(near, l.Copies[0].Object)
	})
}
