package data

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/tiers"
)

const poolWait = 2 * time.Second

func (m *Manager) reserve(share namespace.ShareID, v *volume, n int) (objects []uint64, err error) {
	err = m.ns.Update(share, func(tx *namespace.Tx) error {
		objects = tx.Reserve(v.id, n)
		return nil
	})
	return objects, err
}

// abandon queues reserved objects for deletion, once any attempt to create them has had time to
// settle. If it fails, the next start does so.
func (m *Manager) abandon(share namespace.ShareID, settle time.Duration, objects ...uint64) {
	_ = m.ns.Update(share, func(tx *namespace.Tx) error {
		for _, object := range objects {
			tx.Abandon(object, settle)
		}
		return nil
	})
}

// placement says what a volume is being chosen for.
type placement struct {
	share namespace.ShareID
	paths []string
	host  string
	need  int64
	avoid []namespace.VolumeID
}

// elsewhere returns a placement with room for need bytes, off one volume.
func (p placement) elsewhere(than namespace.VolumeID, need int64) placement {
	p.need, p.avoid = need, []namespace.VolumeID{than}
	return p
}

func (m *Manager) placementOf(ino *namespace.Inode, host string) (placement, error) {
	p := placement{share: ino.ID.Share(), host: host}
	return p, m.ns.View(p.share, func(v *namespace.View) error {
		now, err := v.Inode(ino.ID)
		if err == nil {
			p.paths, err = v.Paths(now)
		}
		return err
	})
}

// placementAt is placementOf for a file that has yet to be given a name. It returns the folder too.
func (m *Manager) placementAt(at namespace.Place, host string) (p placement, dir *namespace.Inode, err error) {
	p = placement{share: at.Dir.Share(), host: host}
	err = m.ns.View(p.share, func(v *namespace.View) (err error) {
		if dir, err = v.Inode(at.Dir); err == nil {
			p.paths, err = v.Paths(dir)
		}
		return err
	})
	for i := range p.paths {
		p.paths[i] += "/" + at.Name
	}
	return p, dir, err
}

// place chooses a volume. It takes one that is paused or draining only if the Placer has no other.
func (m *Manager) place(p placement) (*volume, error) {
	v, err := m.askPlacer(p)
	if err == nil && v.Health().Closed() {
		if open, err := m.placeOpen(p); err == nil {
			return open, nil
		}
	}
	return v, err
}

// placeOpen chooses a volume that is neither paused nor draining.
func (m *Manager) placeOpen(p placement) (*volume, error) {
	for {
		v, err := m.askPlacer(p)
		if err != nil || !v.Health().Closed() {
			return v, err
		}
		if slices.Contains(p.avoid, v.id) {
			return nil, fmt.Errorf("volume %s was chosen for writing, and takes no new data", v.Spec.Name)
		}
		p.avoid = append(slices.Clip(p.avoid), v.id)
	}
}

func (m *Manager) askPlacer(p placement) (*volume, error) {
	id, err := m.opts.Place(p.share, p.paths, p.host, p.need, p.avoid...)
	if errors.Is(err, tiers.ErrUnreachable) {
		return nil, &later.Error{Why: err.Error()}
	}
	if err != nil {
		return nil, err
	}
	if v := m.volume(id); v != nil && v.writable != nil {
		return v, nil
	}
	return nil, fmt.Errorf("volume %d was chosen for writing, and cannot be written", id)
}

// backing is an empty object from a pool.
type backing struct {
	liveCopy
	pool *pool
}

func (b backing) giveBack() { b.pool.giveBack(tiers.Backing{Object: object(b.Copy), Owner: b.Owner}) }

// takeBacking finds an empty object, passing over the volumes that cannot make one.
func (m *Manager) takeBacking(p placement) (backing, error) {
	var firstFault error
	for {
		v, err := m.place(p)
		if err != nil && firstFault != nil {
			err = firstFault
		}
		if err != nil {
			return backing{}, err
		}
		ctx, cancel := context.WithTimeout(m.ctx, poolWait)
		pool := m.pool(v, p.share)
		b, err := pool.take(ctx)
		slow := ctx.Err() != nil
		err = v.classify(ctx, err)
		cancel()
		if err == nil {
			c := namespace.Copy{Volume: v.id, Object: b.ID, Handle: b.Handle}
			if v.direct != nil {
				c.Owner = b.Owner
			}
			return backing{liveCopy{c, v}, pool}, nil
		}
		if slow { // which is no reason to put the file on another host for good
			return backing{}, err
		}
		if p.avoid = append(p.avoid, v.id); firstFault == nil {
			firstFault = err
		}
	}
}

// Create makes a regular file. With forWriting it starts out open, on its writer's host where
// possible. Should no volume have an object ready, the first write finds one or reports why not.
func (m *Manager) Create(who Actor, at namespace.Place, spec namespace.NewFile, forWriting bool) (*namespace.Inode, namespace.FolderChange, error) {
	var b backing
	if forWriting {
		p, _, err := m.placementAt(at, who.Host)
		if err != nil {
			return nil, namespace.FolderChange{}, err
		}
		if b, err = m.takeBacking(p); err == nil {
			spec.Backing, spec.Writer, spec.Proxied = &b.Copy, m.homeID(who.Host), b.volume.proxies(who)
			if b.volume.direct != nil { // its layout comes next, and so needs no transaction
				spec.Holder = holderOf(who.Client.Owner)
			}
		}
	}
	var ino *namespace.Inode
	var change namespace.FolderChange
	var f *file
	err := m.ns.Update(at.Dir.Share(), func(tx *namespace.Tx) (err error) {
		if ino, change, err = tx.Create(who.Cred, at.Dir, at.Name, spec); err != nil {
			return err
		}
		if err = m.checkFileCount(tx, at.Dir.Share()); err == nil && spec.Backing != nil {
			f = m.acquire(ino.ID) // before anyone can write to it
			m.note(func() { f.synced = b.Object })
		}
		return err
	})
	if f != nil {
		defer m.release(f)
	}
	switch {
	case spec.Backing == nil:
	case err != nil:
		b.giveBack()
	default:
		m.track(f, who)
	}
	return ino, change, err
}
