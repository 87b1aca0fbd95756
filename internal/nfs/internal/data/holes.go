package data

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/xdr"
)

// Seek finds the next hole or data at or after an offset, and returns the file's size too. Only a
// folder knows its holes; elsewhere the whole file counts as data, as lseek(2) allows.
func (m *Manager) Seek(who Actor, id namespace.ID, offset int64, hole bool) (found, size int64, err error) {
	ino, err := m.Refresh(id)
	if err != nil || offset >= ino.Size {
		return offset, 0, err
	}
	if found = offset; hole {
		found = ino.Size
	}
	sources, _ := m.liveCopies(ino.Copies, who)
	for _, s := range sources {
		sparse, ok := s.volume.Volume.(tiers.Sparse)
		if !ok || s.Packed() {
			continue
		}
		var at int64
		err := m.call(s.volume, func(ctx context.Context) (err error) {
			at, err = sparse.Seek(ctx, object(s.Copy), offset, hole)
			return err
		})
		if errors.Is(err, io.EOF) {
			return ino.Size, ino.Size, nil
		}
		if err == nil {
			return min(at, ino.Size), ino.Size, nil
		}
	}
	return found, ino.Size, nil
}

// Allocate grows a file to hold a range. A folder reserves the space. NFSv3 has no way to, so on an
// export the call only checks that the space is free now.
func (m *Manager) Allocate(who Actor, id namespace.ID, offset, length int64) error {
	return m.resize(who, id, offset+length, length, func(ctx context.Context, t target, size int64) error {
		if sparse, ok := t.volume.Volume.(tiers.Sparse); ok {
			return sparse.Allocate(ctx, object(t.Copy), offset, length)
		}
		if offset+length <= size {
			return nil
		}
		if space := t.volume.Health().Space; space.Total > 0 && min(offset+length-size, length) > space.Free {
			return tiers.ErrFull
		}
		// Growing is a truncation, which would cut off whatever a client had appended just before.
		if err := m.interrupt(t.file, who, false); err != nil {
			return err
		}
		if t.ino.Intent.Holder == namespace.SeveralHolders {
			info, err := t.volume.Volume.Stat(ctx, object(t.Copy))
			if err != nil || offset+length <= info.Size {
				return err
			}
		}
		return t.volume.writable.Truncate(ctx, object(t.Copy), offset+length)
	})
}

// Deallocate makes a range read as zeros. A folder frees the space; an export cannot.
func (m *Manager) Deallocate(who Actor, id namespace.ID, offset, length int64) error {
	ino, err := m.Refresh(id)
	if err != nil || offset >= ino.Size {
		return err
	}
	return m.withTarget(id, writing{Actor: who, exclusive: true}, func(t target) error {
		if sparse, ok := t.volume.Volume.(tiers.Sparse); ok {
			err = m.changing(t, offset, offset+length, func(ctx context.Context) error { return sparse.Punch(ctx, object(t.Copy), offset, length) })
		} else {
			err = m.zero(t, offset, offset+length)
		}
		if err != nil {
			return err
		}
		t.attrs.Lock()
		defer t.attrs.Unlock()
		info, err := m.stat(t.volume, t.Copy)
		if err != nil {
			return err
		}
		_, err = m.changeOpen(t.ino, func(tx *namespace.Tx, ino *namespace.Inode) error {
			catchUp(tx, ino, info, false)
			t.settled(ino, who)
			written(tx, ino, who)
			return nil
		})
		return err
	})
}

// zero overwrites what is not already zero in a range, so that holes stay holes.
func (m *Manager) zero(t target, from, to int64) error {
	buf := xdr.GetBuffer(1 << 20)
	defer xdr.PutBuffer(buf)
	for from < to {
		n, err := m.readAt(t.liveCopy, buf[:min(int64(len(buf)), to-from)], from, 0)
		if err != nil || n == 0 {
			return err
		}
		if slices.ContainsFunc(buf[:n], func(b byte) bool { return b != 0 }) {
			clear(buf[:n])
			err := m.changing(t, from, from+int64(n), func(ctx context.Context) error {
				_, err := t.volume.writable.WriteAt(ctx, object(t.Copy), buf[:n], from, true)
				return err
			})
			if err != nil {
				return err
			}
		}
		from += int64(n)
	}
	return nil
}
