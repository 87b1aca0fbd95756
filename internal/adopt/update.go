package adopt

import (
	"context"
	"errors"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/source"
)

// errOvertaken means that another scan of the entry came in between.
var errOvertaken = errors.New("it changed during the scan")

// replaces reports whether an entry is another file than the one that was seen under its key. A file that is
// saved by a rename over it is still the same, unless that parts it from its other names.
func (e *entry) replaces(was namespace.Sighting) bool {
	if e.seen.Type != was.Type || e.Type != source.Regular && e.seen.Data != was.Data {
		return true
	}
	return e.FileID != was.SourceID && (was.Linked || e.seen.Linked)
}

func (s *site) sighting(folder namespace.ID, key string) (was namespace.Sighting, known bool, err error) {
	err = s.ns.View(s.share, func(v *namespace.View) error {
		was, known = v.Sighting(folder, key)
		return nil
	})
	return was, known, err
}

// alter runs a change to what a sighting has become, once no client has a delegation of that.
func (s *site) alter(ctx context.Context, was namespace.Sighting, change func() error) error {
	if was.Type != namespace.Regular {
		return change()
	}
	return s.opts.Clients.Alter(ctx, was.File, change)
}

// follow takes up an entry that differs from what was seen in its place.
func (s *site) follow(ctx context.Context, f namespace.SourceFolder, e *entry) error {
	if s.tree != nil {
		if err := s.drop(ctx, f, e.twin(), replaced); err != nil {
			return err
		}
	}
	was, known, err := s.sighting(f.ID, e.key)
	if known && e.replaces(was) {
		was, err = namespace.Sighting{}, s.drop(ctx, f, e.key, replaced)
	}
	if err != nil {
		return err
	}
	return s.alter(ctx, was, func() error {
		return s.merge(f.ID, func(m *merge) error {
			switch now, known := m.tx.Sighting(f.ID, e.key); {
			case !known:
				return m.add(e)
			case now.File != was.File:
				return errOvertaken
			default:
				return m.update(e, m.latest(now, e.seen.Linked))
			}
		})
	})
}

// update brings a file up to date with its entry, as far as it has not been changed here.
func (m *merge) update(e *entry, was namespace.Sighting) error {
	ino, err := m.inode(was.File)
	if err != nil {
		return err
	}
	seen, name := e.seen, nameOf(e.key, was)
	seen.File, seen.Version, seen.Linked = was.File, was.Version, was.Linked || seen.Linked
	newData := seen.Data != was.Data
	switch {
	case ino == nil && !newData:
		m.remember(e, seen, name)
		return nil
	case ino == nil:
		m.notef(e.Path, report.NoteConflict, "it was deleted or replaced here, and changed in the source")
		return m.add(e)
	case seen.Whole == was.Whole:
		m.confirm(ino, e)
	case ino.Intent != nil && !ino.Intent.Written:
		m.note(skipNote(e.Path, errors.New("it has changed in the source, and is open for writing here; scan again later")))
		return nil
	case newData && !ino.SealedAt(was.Version):
		m.notef(e.Path, report.NoteConflict, "it was changed both here and in the source; %s", m.whereItGoes(e))
		return m.add(e)
	case newData && m.copyIn(ino) == nil && m.member.Health().TakeOver:
		// The old bytes may have been deleted there by now, and then whoever wrote these never saw them.
		m.notef(e.Path, report.NoteConflict, "it was written in the source after it had been moved away; %s", m.whereItGoes(e))
		return m.add(e)
	default:
		// A new ctime alone may hide new bytes. But a file that has left the source must not come to rest on it
		// again for so little: a take-over may be deleting it.
		if e.Type == source.Regular && ino.SealedAt(was.Version) && (newData || m.isOutdated(ino, e)) {
			ino.Supersede(m.copyOf(e), e.Size, m.tx.Now)
			seen.Version = ino.Version
		}
		e.seen.Version = seen.Version
		m.takeAttributes(ino, e, was)
	}
	m.remember(e, seen, name)
	return m.tx.Save(ino)
}

func (m *merge) isOutdated(ino *namespace.Inode, e *entry) bool {
	c := m.copyIn(ino)
	return c != nil && c.Origin.Stamp != e.Stamp
}

func (m *merge) whereItGoes(e *entry) string {
	switch {
	case m.dir == nil:
		return "the source's version stays only there"
	case m.isFree(e.Name):
		return "the source's version has its old name"
	}
	return "the source's version is " + m.conflictName(e.Name)
}

// confirm notes that an entry is as its file has it: under this name too, and not gone after all.
func (m *merge) confirm(ino *namespace.Inode, e *entry) {
	c := m.copyIn(ino)
	if c == nil || c.Origin.Stamp != e.Stamp {
		return
	}
	if c.Origin.AddLink(e.Path); m.mayHeal(ino) {
		if c.Origin.Path != e.Path {
			c.Origin.Forget(c.Origin.Path) // that may be the name which is gone
		}
		c.Damaged = false
		ino.MakeDue(m.tx.Now)
	}
}

// mayHeal reports whether a file's copy in the source is damaged, and no checksum can have shown that.
func (s *site) mayHeal(ino *namespace.Inode) bool {
	c := s.copyIn(ino)
	return c != nil && c.Damaged && ino.Checksum == 0
}

// takeAttributes takes over those that have changed in the source and not here. A mode that has changed on both
// sides allows what both allow.
func (m *merge) takeAttributes(ino *namespace.Inode, e *entry, was namespace.Sighting) {
	now, before := e.seen, *ino
	if ino.UID == was.UID {
		ino.UID = now.UID
	}
	if ino.GID == was.GID {
		ino.GID = now.GID
	}
	if ino.Mode == was.Mode {
		ino.Mode = now.Mode
	} else if now.Mode != was.Mode {
		ino.Mode &= now.Mode
	}
	// Nobody has granted setuid to a mixture of both sides.
	mixed := ino.Mode != now.Mode || ino.UID != now.UID || ino.GID != now.GID || ino.Version != now.Version
	if mixed && ino.Type == namespace.Regular {
		ino.DropPrivileges()
	}
	if now.Data != was.Data || m.tree != nil && ino.Mtime.Equal(was.Mtime) {
		ino.Mtime = now.Mtime
	}
	if e.ACL == source.HasACL && now.Mode != was.Mode {
		m.note(aclNote(e.Path))
	}
	if ino.Touch(m.tx.Now); ino.Type == namespace.Regular && ino.Intent == nil {
		ino.MakeDue(m.tx.Now)
	}
	if ino.Type != namespace.Dir || ino.Mode != before.Mode || ino.UID != before.UID || ino.GID != before.GID {
		m.record.Changed++
	}
}

// followRoot takes up the root's own attributes.
func (s *site) followRoot(ctx context.Context, f namespace.SourceFolder) error {
	e, err := s.lookup(ctx, "")
	if err != nil {
		return listError{err}
	}
	return s.merge(f.ID, func(m *merge) error {
		if was, _ := m.tx.Sighting(f.ID, rootKey); m.dir != nil && was.Whole != e.seen.Whole {
			m.takeAttributes(m.dir, &e, was)
			m.tx.SaveSighting(f.ID, rootKey, e.seen)
		}
		return nil
	})
}
