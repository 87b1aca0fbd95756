package data

import (
	"context"
	"errors"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/tiers"
)

// Read fills p from the nearest copy that answers, and reports whether it reached the file's end.
// It takes no lock: objects are never reused, so at worst it finds one gone and starts again.
func (m *Manager) Read(who Actor, id namespace.ID, p []byte, offset int64) (n int, eof bool, err error) {
	err = unraced(func() error {
		ino, err := m.ns.Inode(id)
		if err != nil {
			return err
		}
		if ino.Intent != nil {
			n, eof, err = m.readOpen(ino, p, offset)
			return err
		}
		n = int(min(int64(len(p)), max(ino.Size-offset, 0)))
		if eof = offset+int64(n) >= ino.Size; n == 0 {
			return nil
		}
		return m.readSealed(who, ino, p[:n], offset)
	})
	if err != nil {
		return 0, false, err
	}
	m.BytesRead.Add(int64(n))
	m.opts.Carried(who, int64(n), 0)
	return n, eof, nil
}

func (m *Manager) countWritten(who Actor, n int64) {
	m.BytesWritten.Add(n)
	m.opts.Carried(who, 0, n)
}

func (m *Manager) readSealed(who Actor, ino *namespace.Inode, p []byte, offset int64) error {
	sources, err := m.liveCopies(ino.Copies, who)
	for _, s := range sources {
		n, fault := m.readAt(s, p, offset, ino.Size)
		switch {
		case fault == nil && n == len(p):
			return nil
		case fault == nil, errors.Is(fault, tiers.ErrNotFound):
			return m.markDamaged(ino, s)
		case !later.Is(err): // a copy that may yet answer outweighs one that failed
			err = fault
		}
	}
	return err
}

func (m *Manager) readAt(s liveCopy, p []byte, offset, size int64) (n int, err error) {
	if s.Packed() {
		return m.readPacked(s, p, offset)
	}
	fetch := m.fetcher(s.volume, object(s.Copy))
	if s.volume.slow {
		return m.ahead.read(s.Object, size, fetch, p, offset)
	}
	return fetch(p, offset)
}

// readOpen believes the object, which may have grown past the size on record.
func (m *Manager) readOpen(ino *namespace.Inode, p []byte, offset int64) (n int, eof bool, err error) {
	v, err := m.reach(ino.Copies[0])
	if err == nil {
		n, err = m.readAt(liveCopy{ino.Copies[0], v}, p, offset, ino.Size)
	}
	if gone(err) {
		if now, _ := m.ns.Inode(ino.ID); now == nil || now.Copy(ino.Copies[0].Object) == nil {
			return 0, false, errRaced
		}
	}
	return n, n < len(p) || ino.Intent.Holder == 0 && offset+int64(n) >= ino.Size, err
}

// Verifier changes whenever writes that were not yet durable may have been lost.
type Verifier uint64

// verifier covers a restart of the mds, a restart of the volume, and a change of object.
func (m *Manager) verifier(object uint64, v tiers.Verifier) Verifier {
	return Verifier(uint64(m.ns.Boot())<<32 ^ uint64(v) ^ object*0x9e3779b97f4a7c15)
}

// Write writes through the mds, durably if sync is set.
func (m *Manager) Write(who Actor, id namespace.ID, p []byte, offset int64, sync bool) (verifier Verifier, err error) {
	if len(p) == 0 {
		return m.Commit(id)
	}
	if who.Client != nil {
		who.Client.WroteThrough.Store(true)
	}
	err = m.withTarget(id, writing{Actor: who}, func(t target) error {
		if err := m.mayWriteTo(t, offset+int64(len(p))); err != nil {
			return err
		}
		if !sync {
			m.note(func() { t.synced = 0 })
		}
		err := m.changing(t, offset, offset+int64(len(p)), func(ctx context.Context) error {
			v, err := t.volume.writable.WriteAt(ctx, object(t.Copy), p, offset, sync)
			verifier = m.verifier(t.Object, v)
			return err
		})
		if err != nil {
			return err
		}
		m.countWritten(who, int64(len(p)))
		return m.recordWrite(t, who, offset+int64(len(p)))
	})
	return verifier, err
}

// recordWrite also notes the mtime that the write gave the object. The seal would otherwise take that
// for a client's write, and move the file's times long after its close.
func (m *Manager) recordWrite(t target, who Actor, end int64) error {
	info, statErr := m.stat(t.volume, t.Copy)
	_, err := m.changeOpen(t.ino, func(tx *namespace.Tx, ino *namespace.Inode) error {
		if ino.Size = max(ino.Size, end); statErr == nil {
			ino.Size, ino.Intent.Seen = max(ino.Size, info.Size), max(ino.Intent.Seen, seen(info))
		}
		written(tx, ino, who)
		return nil
	})
	if err != nil {
		m.untrust(t.file)
	}
	return err
}

// untrust notes that an open file's object may differ from its record in a way that no client knows.
func (m *Manager) untrust(f *file) { m.note(func() { f.tracked, f.synced = false, 0 }) }

// written records that the mds has changed a file's bytes.
func written(tx *namespace.Tx, ino *namespace.Inode, who Actor) {
	if ino.Intent != nil {
		ino.Intent.Written = true
	}
	ino.Modify(tx.Now)
	if who.Cred.WriteDropsPrivileges(ino) {
		ino.DropPrivileges()
	}
}

// mutate changes an open file's object. A change that got no answer could land at any time, over
// newer bytes, so the file then carries on in a fresh object.
func (m *Manager) mutate(t target, change func(context.Context) error) error {
	if err := m.markProxied(t); err != nil {
		return err
	}
	err := m.call(t.volume, change)
	if err == nil {
		return nil
	}
	m.untrust(t.file) // it may have been done in part
	switch {
	case errors.Is(err, tiers.ErrInDoubt):
		if err := m.taint(t.ino); err != nil {
			return err
		}
	case errors.Is(err, tiers.ErrFull):
		return m.makeRoom(t)
	}
	return err
}

// Commit makes the writes that came through the mds durable.
func (m *Manager) Commit(id namespace.ID) (verifier Verifier, err error) {
	err = unraced(func() error {
		ino, err := m.ns.Inode(id)
		if err != nil {
			return err
		}
		// Sealing has synced the rest. If the object is not the one that was written, the verifier
		// differs and the client sends its writes again.
		verifier = m.verifier(0, 0)
		if len(ino.Copies) == 0 {
			return nil
		}
		v, err := m.reach(ino.Copies[0])
		if ino.Intent == nil && (err != nil || v.writable == nil) {
			return nil
		}
		if err != nil {
			return err
		}
		_, synced, err := m.sync(v, ino.Copies[0])
		if errors.Is(err, tiers.ErrNotFound) {
			return nil
		}
		verifier = m.verifier(ino.Copies[0].Object, synced)
		return err
	})
	return verifier, err
}

func (m *Manager) fetcher(v *volume, obj tiers.Object) fetchFunc {
	return func(p []byte, offset int64) (n int, err error) {
		err = m.call(v, func(ctx context.Context) error {
			n, err = tiers.ReadAt(ctx, v.Volume, obj, p, offset)
			return err
		})
		return n, err
	}
}
