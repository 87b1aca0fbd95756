package nfs

import (
	"cmp"
	"slices"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
)

// Cookies up to here are the protocol's own.
const reservedCookies = 2

func shareCookie(id namespace.ShareID) uint64 { return reservedCookies + uint64(id) }

// readDir lists the current folder from a cookie (RFC 8881, section 18.23). Cookies never go out of
// date, so the verifier is not used.
func (c *compound) readDir() error {
	cookie, _, _, maxCount, want := c.r.Uint64(), c.r.Uint64(), c.r.Uint32(), c.r.Uint32(), nfs4.ReadBitmap(c.r)
	dir, err := c.inode()
	switch {
	case err != nil:
		return err
	case dir.Type != namespace.Dir:
		return nfs4.ErrNotDir
	case cookie > 0 && cookie <= reservedCookies:
		return nfs4.ErrBadCookie
	case !c.cred().May(dir, namespace.Read):
		return nfs4.ErrAccess
	}
	s, attrs, err := c.subjectFor(want)
	if err != nil {
		return err
	}
	if !c.cred().May(dir, namespace.Execute) { // names may be read, but not what they lead to
		attrs = attrs.And(nfs4.NewBitmap(nfs4.AttrType, nfs4.AttrFileID, nfs4.AttrMountedOnFileID, nfs4.AttrRdAttrError))
	}
	room, tooBig := c.room()
	if int64(maxCount) <= int64(room) {
		room, tooBig = int(maxCount), nfs4.ErrTooSmall
	}
	page := listing{compound: c, subject: s, attrs: attrs, end: c.w.Len() + room, tooBig: tooBig}
	if dir.ID == pseudoRoot {
		return page.write(func() error { return page.addShares(cookie) })
	}
	err = c.ns.View(dir.ID.Share(), func(v *namespace.View) error {
		return page.write(func() error { return v.List(dir.ID, cookie, page.add) })
	})
	if err == nil && page.more {
		c.expect(nextPage{dir.ID, page.last, page.count})
	}
	return err
}

// addShares lists the shares that the caller's address may use.
func (l *listing) addShares(after uint64) error {
	var entries []namespace.Entry
	for _, share := range l.opts.Shares {
		if shareCookie(share.ID) > after && share.admits(l.call.Conn.Remote().Addr()) {
			entries = append(entries, namespace.Entry{Name: share.Name, File: share.ID.Root(), Cookie: shareCookie(share.ID)})
		}
	}
	slices.SortFunc(entries, func(a, b namespace.Entry) int { return cmp.Compare(a.Cookie, b.Cookie) })
	for _, e := range entries {
		if fitted, err := l.addShare(e); !fitted {
			return err
		}
	}
	return nil
}

func (l *listing) addShare(e namespace.Entry) (fitted bool, err error) {
	if share := l.referrals[e.File.Share()]; share != nil {
		return l.addAbsent(e, share)
	}
	root, err := l.ns.Inode(e.File)
	return err == nil && l.add(e, root), err
}

// listing is one page of a folder.
type listing struct {
	*compound
	subject *subject
	attrs   nfs4.Bitmap
	end     int // the length that the reply may reach
	tooBig  error

	count int    // of the entries that were written
	last  uint64 // their last cookie
	more  bool   // others did not fit
}

// trailer is the size of what follows the last entry.
const trailer = 8

// write encodes the page. Its entries are those that fill gives to add.
func (l *listing) write(fill func() error) error {
	l.w.Uint64(0)
	if err := fill(); err != nil {
		return err
	}
	if l.w.Len()+trailer > l.end || l.more && l.count == 0 {
		return l.tooBig
	}
	l.w.Bool(false)
	l.w.Bool(!l.more)
	return nil
}

// mayBeOutdated reports whether the size or times on record may be behind what some client knows.
func (c *compound) mayBeOutdated(file *namespace.Inode) bool {
	return c.data.Lags(file) || c.opts.DelegateTimes && c.state.TimesAreElsewhere(c.client, file.ID)
}

// add reports whether the entry fitted.
func (l *listing) add(e namespace.Entry, file *namespace.Inode) bool {
	l.subject.Inode = file
	// Leaving out what may be out of date makes the client ask for it, if it cares. Given the handle,
	// Linux would take the rest for newer than a GETATTR under way, and drop the size which that brings.
	attrs := l.attrs
	if l.mayBeOutdated(file) {
		attrs = attrs.Without(contentAttrs).Without(nfs4.NewBitmap(nfs4.AttrFileHandle))
	}
	return l.put(e, l.subject, attrs)
}

func (l *listing) put(e namespace.Entry, s *subject, attrs nfs4.Bitmap) bool {
	start := l.w.Len()
	l.w.Bool(true)
	l.w.Uint64(e.Cookie)
	l.w.String(e.Name)
	s.write(l.w, attrs)
	if l.more = l.w.Len()+trailer > l.end; l.more {
		l.w.Truncate(start)
		return false
	}
	l.count, l.last = l.count+1, e.Cookie
	return true
}
