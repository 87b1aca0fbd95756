package adopt

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/terracefs/terrace/internal/keyname"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/source"
)

// reservedName is hidden by the status file that NFS shows in every folder.
const reservedName = ".terrace-status"

// errForgotten means that a folder, or its whole source, has left the record since it was read.
var errForgotten = errors.New("the folder is no longer adopted")

// merge is one transaction on one folder of a source.
type merge struct {
	*site
	tx     *namespace.Tx
	record namespace.Adoption
	folder namespace.SourceFolder
	// dir is nil if a user has deleted it.
	dir   *namespace.Inode
	notes []namespace.Note
	judge func(name string, ino *namespace.Inode)
}

func (s *site) merge(folder namespace.ID, fn func(*merge) error) error {
	var m merge
	err := s.ns.Update(s.share, func(tx *namespace.Tx) (err error) {
		tx.Spare()
		defer tx.Batch()()
		m = merge{site: s, tx: tx}
		var known bool
		if m.folder, known = tx.SourceFolder(s.volume, folder); !known {
			return errForgotten
		}
		m.record, _ = tx.Adoption(s.volume)
		if m.dir, err = m.inode(folder); err == nil {
			err = fn(&m)
		}
		if err == nil && m.dir != nil {
			err = tx.Save(m.dir)
		}
		tx.SaveAdoption(m.record)
		return err
	})
	if err != nil {
		return err
	}
	for _, n := range m.notes {
		s.log.Warn("adopt: "+n.Kind, "path", n.Path, "note", n.Text)
	}
	return nil
}

// inode returns nil for a file that has no name left.
func (m *merge) inode(id namespace.ID) (*namespace.Inode, error) {
	ino, err := m.tx.Inode(id)
	if errors.Is(err, namespace.ErrStale) || err == nil && ino.Links == 0 {
		return nil, nil
	}
	return ino, err
}

func (m *merge) note(notes ...namespace.Note) {
	for _, n := range notes {
		before := m.record.Notes
		if m.tx.AddNote(&m.record, n); m.record.Notes == before {
			continue
		}
		if m.notes = append(m.notes, n); n.Kind == report.NoteSkipped {
			m.record.Skipped++
		}
	}
}

func (m *merge) notef(path, kind, format string, args ...any) {
	m.note(namespace.Note{Path: path, Kind: kind, Text: fmt.Sprintf(format, args...)})
}

// remember records an entry as having become a file, under a name.
func (m *merge) remember(e *entry, seen namespace.Sighting, name string) {
	if seen.Name, seen.Mark = name, e.seen.Mark; name == e.key[1:] {
		seen.Name = ""
	}
	m.tx.SaveSighting(m.folder.ID, e.key, seen)
	if seen.Linked {
		m.tx.SaveLinkedSighting(m.volume, seen)
	}
}

func nameOf(key string, was namespace.Sighting) string { return cmp.Or(was.Name, key[1:]) }

// latest returns how a file was last seen under any of its names.
func (m *merge) latest(was namespace.Sighting, linked bool) namespace.Sighting {
	if linked || was.Linked {
		if shared, ok := m.tx.LinkedSighting(m.volume, was.SourceID); ok && shared.File == was.File {
			shared.Name = was.Name
			return shared
		}
	}
	return was
}

// add makes a file for an entry. It never replaces one.
func (m *merge) add(e *entry) error {
	if m.dir == nil {
		m.note(skipNote(e.Path, errors.New("its folder has been deleted here")))
		return nil
	}
	name, err := m.vacate(e)
	if err != nil {
		return err
	}
	if m.record.Added++; e.ACL == source.HasACL {
		m.note(aclNote(e.Path))
	}
	if linked, err := m.link(e, name); linked || err != nil {
		return err
	}
	ino := newInode(e, m.tx.NewID(), m.tx.Now)
	switch e.Type {
	case source.Regular:
		ino.Copies = []namespace.Copy{m.copyOf(e)}
		if m.record.Bytes += e.Size; m.judge == nil {
			m.judge = m.opts.Planner.Arrivals(&m.tx.View, m.dir)
		}
		m.judge(name, ino)
	case source.Dir:
		enlist(m.tx, &m.record, ino, e)
	}
	seen := e.seen
	seen.File, seen.Version = ino.ID, ino.Version
	m.remember(e, seen, name)
	return m.tx.Graft(m.dir, name, ino)
}

// enlist puts a folder in line for its first scan.
func enlist(tx *namespace.Tx, record *namespace.Adoption, dir *namespace.Inode, e *entry) {
	dir.Unscanned = true
	record.Folders, record.Unscanned, record.Ended = record.Folders+1, record.Unscanned+1, time.Time{}
	tx.SaveSourceFolder(record.Volume, namespace.SourceFolder{ID: dir.ID, Path: e.Path, Handle: e.Handle})
}

func newInode(e *entry, id namespace.ID, now time.Time) *namespace.Inode {
	ino := &namespace.Inode{
		ID: id, Type: e.seen.Type, Mode: e.seen.Mode, UID: e.UID, GID: e.GID, Atime: cmp.Or(e.Atime, now), Ctime: e.Ctime,
		Contents: namespace.Contents{Mtime: cmp.Or(e.Mtime, now)},
	}
	if e.Ctime.Unix() <= 0 || e.Ctime.After(now) {
		ino.Ctime = now
	}
	switch e.Type {
	case source.Regular:
		ino.Size, ino.Version, ino.Used, ino.Due = e.Size, 1, now, now
	case source.Symlink:
		ino.Target, ino.Size = e.Target, int64(len(e.Target))
	case source.BlockDevice, source.CharDevice:
		ino.Device = e.Device
	}
	return ino
}

func (m *merge) copyOf(e *entry) namespace.Copy {
	return m.tx.AdoptedCopy(m.volume, e.Handle, namespace.Origin{Path: e.Path, Stamp: e.Stamp})
}

// copyIn returns the copy of a file's current version that lies in the source, or nil.
func (s *site) copyIn(ino *namespace.Inode) *namespace.Copy {
	for i, c := range ino.Copies {
		if c.Volume == s.volume {
			return &ino.Copies[i]
		}
	}
	return nil
}

// link gives a further name to the file that another name of the entry has become, if there is one.
func (m *merge) link(e *entry, name string) (bool, error) {
	if !e.seen.Linked {
		return false, nil
	}
	// The data tells a file from an earlier one that had its inode number.
	shared, ok := m.tx.LinkedSighting(m.volume, e.FileID)
	if !ok || shared.Data != e.seen.Data {
		return false, nil
	}
	ino, err := m.inode(shared.File)
	if ino == nil || ino.Links >= namespace.MaxLinks {
		return false, err
	}
	switch c := m.copyIn(ino); {
	case c != nil && c.Damaged:
		return false, nil
	case c == nil && shared.Whole != e.seen.Whole: // a take-over may have freed the number
		return false, nil
	case c != nil:
		c.Origin.AddLink(e.Path)
	}
	m.remember(e, shared, name)
	return true, m.tx.Graft(m.dir, name, ino)
}

func (m *merge) isFree(name string) bool {
	return len(name) <= namespace.MaxName && name != reservedName && m.tx.Occupant(m.dir.ID, name) == 0
}

// vacate returns a free name for an entry, which is its own if that can be.
func (m *merge) vacate(e *entry) (string, error) {
	if m.isFree(e.Name) {
		return e.Name, nil
	}
	twin, hasTwin := m.tx.Sighting(m.folder.ID, e.twin())
	if beside := keyname.Beside(e.key[1:]); m.bucket != nil && hasTwin && m.tx.Occupant(m.dir.ID, e.Name) == twin.File && m.isFree(beside) {
		if e.Type != source.Dir {
			return beside, nil
		}
		twin.Name = beside
		m.tx.SaveSighting(m.folder.ID, e.twin(), twin)
		return e.Name, m.tx.Regraft(m.dir, e.Name, beside)
	}
	name := m.conflictName(e.Name)
	m.notef(e.Path, report.NoteConflict, "its name is taken here by another version; the source's is %q", name)
	return name, nil
}

func (m *merge) conflictName(name string) string {
	for n, suffix := 2, ".conflict"; ; n, suffix = n+1, ".conflict"+strconv.Itoa(n) {
		if other := name[:min(len(name), namespace.MaxName-len(suffix))] + suffix; m.isFree(other) {
			return other
		}
	}
}
