package tiers

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/terracefs/terrace/internal/nfs3"
	"github.com/terracefs/terrace/internal/source"
)

// exportSource is an adopted export. It is known by its root handle.
type exportSource struct {
	*adopted
	e     *export
	facts atomic.Pointer[exportFacts]
}

// exportFacts is what holds for as long as one session does.
type exportFacts struct {
	session  *mounted
	fsid     uint64
	writable bool
	noACLs   bool
}

var _ source.Tree = (*exportSource)(nil)

func openExportSource(spec Spec, u *url.URL, _ Marker) (Volume, error) {
	v, err := openExport(spec, u, Marker{})
	if err != nil {
		return nil, err
	}
	s := &exportSource{e: v.(*export)}
	s.e.routes = nil // no marker could show that they all lead to it
	s.adopted = newAdopted(spec, s)
	return s, nil
}

func identityOf(m *mounted) string { return hex.EncodeToString([]byte(m.Root)) }

// checkRoot is checkMarker for a source.
func (e *export) checkRoot(ctx context.Context, m *mounted) error {
	_, err := m.GetAttr(ctx, m.Root)
	if e.identity != source.Anything && e.identity != identityOf(m) {
		err = errOtherRoot
	}
	if errors.Is(err, ErrWrongVolume) || isGone(err) {
		m.Close()
	}
	return err
}

func (s *exportSource) close() error { return s.e.Close() }

// Endpoint says where clients connect, as that of a Direct volume does.
func (s *exportSource) Endpoint() Endpoint { return s.e.Endpoint() }

func (s *exportSource) run(ctx context.Context, kind effect, fn func(*mounted) error) error {
	return sourceError(s.e.run(ctx, kind, fn))
}

func sourceError(err error) error {
	switch {
	case errors.Is(err, ErrUnreachable):
	case isGone(err), errors.Is(err, nfs3.ErrNotDir):
		return fmt.Errorf("%w (%s)", fs.ErrNotExist, err.Error())
	case errors.Is(err, nfs3.ErrNotRun), errors.Is(err, nfs3.ErrNoReply):
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return err
}

func (s *exportSource) root(ctx context.Context) (identity string, empty bool, err error) {
	err = s.run(ctx, repeatable, func(m *mounted) error {
		if err := s.e.checkRoot(ctx, m); err != nil {
			return err
		}
		identity, empty = identityOf(m), true
		for at, eof := (nfs3.Cursor{}), false; empty && !eof; {
			entries, next, end, err := m.ReadDirPlus(ctx, m.Root, at, 4096)
			if err != nil {
				return err
			}
			at, eof, empty = next, end, !slices.ContainsFunc(entries, func(e nfs3.Entry) bool { return source.IsContent(e.Name) })
		}
		return nil
	})
	if errors.Is(err, fs.ErrNotExist) {
		err = unreachable(err)
	}
	return identity, empty, err
}

func (s *exportSource) factsOf(ctx context.Context, m *mounted) (*exportFacts, error) {
	if facts := s.facts.Load(); facts != nil && facts.session == m {
		return facts, nil
	}
	rights, root, err := m.Access(ctx, m.Root, nfs3.MayModify)
	if err != nil {
		return nil, err
	}
	facts := &exportFacts{session: m, fsid: root.FSID, writable: rights != 0}
	_, err = m.HasACL(ctx, m.Root)
	if facts.noACLs = errors.Is(err, nfs3.ErrNoACLs); err != nil && !facts.noACLs {
		return nil, err
	}
	s.facts.Store(facts)
	return facts, nil
}

// walk finds a path's handle. A server looks up nothing in a symlink.
func walk(ctx context.Context, m *mounted, path string) (h nfs3.Handle, err error) {
	names, err := splitPath(path)
	for h = m.Root; err == nil && len(names) > 0; names = names[1:] {
		h, err = m.Lookup(ctx, h, names[0])
	}
	return h, err
}

func splitPath(path string) ([]string, error) {
	if path == "" {
		return nil, nil
	}
	names := strings.Split(path, "/")
	if slices.ContainsFunc(names, func(name string) bool { return name == "" || name == "." || name == ".." }) {
		return nil, fmt.Errorf("%q is not a path in a source", path)
	}
	return names, nil
}

// withFile runs fn on a file by its handle, and by its path if that is missing or stale.
func (s *exportSource) withFile(ctx context.Context, handle, path string, fn func(*mounted, nfs3.Handle) error) error {
	return s.run(ctx, repeatable, func(m *mounted) error {
		if handle != "" {
			if err := fn(m, nfs3.Handle(handle)); !isGone(err) {
				return err
			}
		}
		h, err := walk(ctx, m, path)
		if err != nil {
			return err
		}
		return fn(m, h)
	})
}

func entryOf(a nfs3.Attr) source.Entry {
	e := source.Entry{
		Type: source.Type(a.Type), Mode: a.Mode, UID: a.UID, GID: a.GID, Size: a.Size,
		Atime: a.Atime, Mtime: a.Mtime, Ctime: a.Ctime, Links: a.Links, FileID: a.FileID,
	}
	if e.Stamp = treeStamp(&e); e.Type == source.BlockDevice || e.Type == source.CharDevice {
		e.Device = a.Device
	}
	return e
}

func (s *exportSource) stat(ctx context.Context, obj Object) (info Info, err error) {
	err = s.withFile(ctx, obj.Handle, obj.Origin.Path, func(m *mounted, h nfs3.Handle) error {
		attr, err := m.GetAttr(ctx, h)
		if err == nil {
			info, err = checkStamp(obj, entryOf(attr))
		}
		return err
	})
	return info, err
}

func (s *exportSource) get(ctx context.Context, obj Object, offset, length int64) (io.ReadCloser, error) {
	return s.e.readAhead(ctx, s.read, obj, offset, length)
}

// read checks the attributes that follow each READ. A write moves the ctime before it changes a byte.
func (s *exportSource) read(ctx context.Context, obj Object, p []byte, offset int64) (_ Object, n int, err error) {
	err = s.withFile(ctx, obj.Handle, obj.Origin.Path, func(m *mounted, h nfs3.Handle) error {
		var attr nfs3.Attr
		var failure error
		if n, attr, failure = m.ReadWithAttr(ctx, h, p, offset); isGone(failure) || errors.Is(failure, nfs3.ErrNoReply) {
			return failure
		}
		if obj.Handle = string(h); attr.Type == 0 { // also after a failure, such as that to read a folder
			var err error
			if attr, err = m.GetAttr(ctx, h); err != nil {
				return err
			}
		}
		if _, err := checkStamp(obj, entryOf(attr)); err != nil {
			return err
		}
		return failure
	})
	return obj, n, err
}

func (s *exportSource) unlink(ctx context.Context, path, stamp string) error {
	return s.run(ctx, changing, func(m *mounted) error {
		i := strings.LastIndexByte(path, '/')
		dir, err := walk(ctx, m, path[:max(i, 0)])
		if err != nil {
			return err
		}
		h, err := m.Lookup(ctx, dir, path[i+1:])
		if err != nil {
			return err
		}
		attr, err := m.GetAttr(ctx, h)
		if err != nil {
			return err
		}
		if entryOf(attr).Stamp != stamp {
			return errChanged
		}
		return m.Remove(ctx, dir, path[i+1:])
	})
}

// MayDelete refuses an export that is read-only for this machine.
func (s *exportSource) MayDelete(ctx context.Context) error {
	return s.wrap(s.run(ctx, repeatable, func(m *mounted) error {
		rights, _, err := m.Access(ctx, m.Root, nfs3.MayModify)
		if err == nil && rights == 0 {
			err = errors.New("the export needs rw and no_root_squash for this machine")
		}
		return err
	}))
}

// Expose returns a copy's handle if a layout may name it: if the server lets source.Nobody read the file as
// anyone may, and not write it. Otherwise it returns "".
func (s *exportSource) Expose(ctx context.Context, obj Object) (handle string, err error) {
	const otherRead, otherWrite = 0o004, 0o002
	err = s.withFile(ctx, obj.Handle, obj.Origin.Path, func(m *mounted, h nfs3.Handle) error {
		rights, attr, err := m.Access(nfs3.As(ctx, source.Nobody, source.Nobody), h, nfs3.MayRead|nfs3.MayModify|nfs3.MayExtend)
		if err == nil {
			_, err = checkStamp(obj, entryOf(attr))
		}
		// An owner could change the mode.
		if err == nil && rights == nfs3.MayRead && attr.Mode&(otherRead|otherWrite) == otherRead && attr.UID != source.Nobody {
			handle = string(h)
		}
		return err
	})
	return handle, s.explain(ctx, obj, err)
}
