package adopt

import (
	"context"
	"errors"
	"slices"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
)

// fate is how an entry has left the source.
type fate int

const (
	removed  fate = iota
	replaced      // by one of another kind, which needs its name
)

// keysOf returns some keys of a folder's sightings that pass a test, and the last that it looked at. That is
// empty at the end.
func (s *site) keysOf(folder namespace.ID, after string, wanted func(string, namespace.Sighting) bool) (keys []string, last string, err error) {
	err = s.ns.View(s.share, func(v *namespace.View) error {
		n := 0
		for key, was := range v.Sightings(folder, after) {
			if wanted(key, was) {
				keys = append(keys, key)
			}
			if n++; n == batchSize {
				last = key
				break
			}
		}
		return nil
	})
	return keys, last, err
}

// sweep drops what a whole listing has lacked. A listing can miss an entry of a folder that changes, so each is
// asked for by name as well.
func (sc *scan) sweep(ctx context.Context) error {
	for after := ""; ; {
		keys, last, err := sc.keysOf(sc.folder.ID, after, func(key string, was namespace.Sighting) bool {
			return !sc.seen[key] && was.Mark != sc.mark && !sc.settings.Load().excludes(sc.pathOf(sc.folder, key))
		})
		if err == nil && len(keys) > 0 {
			err = sc.dropAll(ctx, keys)
		}
		if after = last; err != nil || last == "" {
			return err
		}
	}
}

func (sc *scan) dropAll(ctx context.Context, keys []string) error {
	if filled, err := sc.probe(ctx); err != nil {
		return listError{err}
	} else if !filled {
		return nil
	}
	return inParallel(keys, func(key string) error {
		if sc.pace(ctx, 1); !sc.lacks(ctx, sc.pathOf(sc.folder, key), key[:1] == folderKey) {
			return ctx.Err()
		}
		return sc.drop(ctx, sc.folder, key, removed)
	})
}

// drop takes up that the entry with a key, if there was one, has left the source with all that was below it.
func (s *site) drop(ctx context.Context, f namespace.SourceFolder, key string, how fate) error {
	was, known, err := s.sighting(f.ID, key)
	if !known {
		return err
	}
	if was.Type == namespace.Dir {
		if err := s.dropBelow(ctx, namespace.SourceFolder{ID: was.File, Path: s.pathOf(f, key)}, how); err != nil {
			return err
		}
	}
	return s.alter(ctx, was, func() error {
		return s.merge(f.ID, func(m *merge) error {
			switch now, _ := m.tx.Sighting(f.ID, key); {
			case now.File != was.File:
				return nil
			case was.Type == namespace.Dir:
				return m.dropFolder(key, now, how)
			default:
				return m.dropFile(key, m.latest(now, false), how)
			}
		})
	})
}

func (s *site) dropBelow(ctx context.Context, f namespace.SourceFolder, how fate) error {
	for after := ""; ; {
		keys, last, err := s.keysOf(f.ID, after, func(string, namespace.Sighting) bool { return true })
		drop := func(key string) error { return s.drop(ctx, f, key, how) }
		// Folders sort first. They go one at a time, or the goroutines would multiply with each level.
		files, _ := slices.BinarySearch(keys, fileKey)
		for _, key := range keys[:files] {
			if err == nil {
				err = drop(key)
			}
		}
		if err == nil {
			err = inParallel(keys[files:], drop)
		}
		if after = last; err != nil || last == "" {
			return errors.Join(err, ctx.Err())
		}
	}
}

// mayPrune reports whether a file still has the name that it was given, and should lose it. A source that is
// being drained is on its way out, and clearing it must not cost the symlinks and empty folders that came from it.
func (m *merge) mayPrune(key string, was namespace.Sighting, how fate) bool {
	return m.dir != nil && m.tx.Occupant(m.dir.ID, nameOf(key, was)) == was.File &&
		(was.Type == namespace.Regular || how == replaced || !m.member.Health().Draining)
}

func (m *merge) prune(key string, was namespace.Sighting) error {
	err := m.tx.Prune(m.dir, nameOf(key, was), m.opts.Clients.InUse)
	if errors.Is(err, namespace.ErrNotEmpty) {
		return nil
	}
	m.record.Removed++
	return err
}

func (m *merge) dropFolder(key string, was namespace.Sighting, how fate) error {
	for range m.tx.Sightings(was.File, "") {
		return nil // it has come back meanwhile, or a folder in it stays
	}
	for range m.tx.Entries(was.File, 0) {
		if how == removed { // it stays for the files of Terrace's own, and is the same folder if it comes back
			return nil
		}
		break
	}
	if f, _ := m.tx.SourceFolder(m.volume, was.File); f.Pass == m.record.Pass {
		m.record.Listed--
	}
	m.record.Folders--
	m.tx.ForgetSourceFolder(m.volume, was.File)
	m.tx.ForgetSighting(m.folder.ID, key)
	dir, err := m.inode(was.File)
	if dir == nil {
		return err
	}
	if err := m.tx.Finish(&m.record, dir); err != nil || !m.mayPrune(key, was, how) {
		return err
	}
	return m.prune(key, was)
}

// dropFile removes a file only while it rests on the source. One that was written or moved away is Terrace's own.
func (m *merge) dropFile(key string, was namespace.Sighting, how fate) error {
	m.tx.ForgetSighting(m.folder.ID, key)
	ino, err := m.inode(was.File)
	if ino != nil && ino.Type == namespace.Regular && (!ino.SealedAt(was.Version) || m.copyIn(ino) == nil) {
		return nil
	}
	if ino != nil && m.mayPrune(key, was, how) {
		if err = m.prune(key, was); err == nil {
			ino, err = m.inode(was.File)
		}
	}
	if ino == nil {
		if shared, _ := m.tx.LinkedSighting(m.volume, was.SourceID); shared.File == was.File {
			m.tx.ForgetLinkedSighting(m.volume, was.SourceID)
		}
		return err
	}
	if ino.Type != namespace.Regular {
		return nil
	}
	switch c := m.copyIn(ino); {
	case c.Origin.Forget(m.pathOf(m.folder, key)):
	case ino.Size == 0 && !was.Linked:
		ino.Drop(c.Object)
	case !m.hasOtherCopy(ino) && !was.Linked:
		m.notef(m.pathOf(m.folder, key), report.NoteLost, "it was renamed here and removed in the source, which had its only copy")
		fallthrough
	default:
		ino.MarkDamaged(c.Object, m.tx.Now)
	}
	return m.tx.Save(ino)
}

func (s *site) hasOtherCopy(ino *namespace.Inode) bool {
	return slices.ContainsFunc(ino.Copies, func(c namespace.Copy) bool { return c.Volume != s.volume && !c.Damaged })
}
