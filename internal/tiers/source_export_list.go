package tiers

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/terracefs/terrace/internal/nfs3"
	"github.com/terracefs/terrace/internal/source"
)

const (
	listingSize = 256 << 10
	// parallelDetails is how many entries of one page are asked about at once.
	parallelDetails = 32
	// detailTimeout keeps one entry that hangs from holding up its page.
	detailTimeout = 10 * time.Second
)

// ListFolder implements source.Tree.
func (s *exportSource) ListFolder(ctx context.Context, dir source.Entry, cursor string) (page source.Page, err error) {
	var from nfs3.Cursor
	if cursor != "" {
		if _, err := fmt.Sscan(cursor, &from.Cookie, &from.Verifier); err != nil {
			return page, fmt.Errorf("cursor %q: %w", cursor, err)
		}
	}
	err = s.withFile(ctx, dir.Handle, dir.Path, func(m *mounted, h nfs3.Handle) error {
		facts, err := s.factsOf(ctx, m)
		if err != nil {
			return err
		}
		found, next, eof, err := m.ReadDirPlus(ctx, h, from, min(listingSize, max(m.ReadSize, 8192)))
		if err != nil {
			return err
		}
		if slices.ContainsFunc(found, func(e nfs3.Entry) bool { return e.Name == "." && e.Type != 0 && e.FSID != facts.fsid }) {
			return errMounted
		}
		if page = (source.Page{}); !eof {
			page.Next = fmt.Sprint(next.Cookie, next.Verifier)
		}
		page.Entries, err = facts.describeAll(ctx, h, dir.Path, found)
		return err
	})
	return s.listed(ctx, dir.Path == "" && cursor == "" && page.Next == "", page, err)
}

// describeAll leaves out what has gone since it was listed. It fails only if the session or ctx has ended.
func (f *exportFacts) describeAll(ctx context.Context, dir nfs3.Handle, path string, found []nfs3.Entry) ([]source.Entry, error) {
	found = slices.DeleteFunc(found, func(e nfs3.Entry) bool { return e.Name == "." || e.Name == ".." })
	entries := make([]source.Entry, len(found))
	var group errgroup.Group
	group.SetLimit(parallelDetails)
	for i := range found {
		describe := func(ctx context.Context) error {
			entry, err := f.describe(ctx, dir, found[i])
			if err != nil {
				entry = source.Entry{Err: sourceError(err)}
			}
			entry.Name, entry.Path = found[i].Name, childPath(path, found[i].Name)
			if entries[i] = entry; f.session.Closed() {
				return err
			}
			return nil
		}
		if f.isWhole(found[i]) {
			_ = describe(ctx) // it makes no call
		} else {
			group.Go(func() error {
				ctx, cancel := context.WithTimeout(ctx, detailTimeout)
				defer cancel()
				return describe(ctx)
			})
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, context.Cause(ctx))
	}
	return slices.DeleteFunc(entries, func(e source.Entry) bool { return errors.Is(e.Err, fs.ErrNotExist) }), nil
}

// isWhole reports whether the listing has told all that can be known of an entry.
func (f *exportFacts) isWhole(e nfs3.Entry) bool {
	return e.Handle != "" && e.Type != 0 && source.Type(e.Type) != source.Symlink && f.noACLs && f.groupOnly(e.Attr) == 0
}

func (f *exportFacts) describe(ctx context.Context, dir nfs3.Handle, e nfs3.Entry) (_ source.Entry, err error) {
	if dir != "" && (e.Name == "" || strings.ContainsAny(e.Name, "/\x00")) {
		return source.Entry{}, errors.New("no file can have that name")
	}
	if e.Handle == "" {
		e.Handle, err = f.session.Lookup(ctx, dir, e.Name)
	}
	if err == nil && e.Type == 0 {
		e.Attr, err = f.session.GetAttr(ctx, e.Handle)
	}
	if err != nil {
		return source.Entry{}, err
	}
	entry := entryOf(e.Attr)
	entry.Handle, entry.Mounted = string(e.Handle), entry.Type == source.Dir && e.FSID != f.fsid
	switch {
	case entry.Type < source.Regular || entry.Type > source.FIFO:
		err = fmt.Errorf("unknown file type %d", e.Type)
	case entry.Type == source.Symlink:
		entry.Target, err = f.session.ReadLink(ctx, e.Handle)
	case !entry.Mounted:
		entry.ACL, err = f.acl(ctx, e)
	}
	return entry, err
}

// acl asks the server. If that does not tell, it tries out the one way in which taking a mode at its word
// widens access as a rule: with an ACL, the group's bits are only a limit, and the group may have less.
func (f *exportFacts) acl(ctx context.Context, e nfs3.Entry) (source.ACL, error) {
	if !f.noACLs {
		switch has, err := f.session.HasACL(ctx, e.Handle); {
		case has:
			return source.HasACL, err
		case !errors.Is(err, nfs3.ErrNoACLs):
			return source.NoACL, err
		}
	}
	want := f.groupOnly(e.Attr)
	if want == 0 {
		return source.UnknownACL, nil
	}
	member := uint32(source.Nobody - 1)
	if member == e.UID {
		member--
	}
	have, _, err := f.session.Access(nfs3.As(ctx, member, e.GID), e.Handle, want)
	if err == nil && have != want || errors.Is(err, nfs3.ErrAccess) {
		return source.HasACL, nil
	}
	return source.UnknownACL, err
}

// groupOnly returns the rights that a mode gives the group and not the others, as far as they can be tried out.
func (f *exportFacts) groupOnly(a nfs3.Attr) (rights nfs3.Rights) {
	bits, isDir := a.Mode>>3&^a.Mode, source.Type(a.Type) == source.Dir
	if bits&4 != 0 {
		rights |= nfs3.MayRead
	}
	if bits&2 != 0 && f.writable && (!isDir || a.Mode&0o010 != 0) {
		rights |= nfs3.MayModify
	}
	if bits&1 != 0 && isDir {
		rights |= nfs3.MayLookUp
	}
	return rights
}

func (s *exportSource) lookup(ctx context.Context, path string) (entry source.Entry, err error) {
	err = s.withFile(ctx, "", path, func(m *mounted, h nfs3.Handle) error {
		facts, err := s.factsOf(ctx, m)
		if err == nil {
			entry, err = facts.describe(ctx, "", nfs3.Entry{Handle: h})
		}
		return err
	})
	entry.Path, entry.Name = path, path[strings.LastIndexByte(path, '/')+1:]
	return entry, err
}
