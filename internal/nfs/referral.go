package nfs

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/terracefs/terrace/internal/door"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
)

// Another group's share is an absent file system (RFC 8881, section 11.3). A client may step into it,
// by name or by handle, but only to ask where it is.

// absentAttrs are the attributes that an absent file system has (section 11.4.1).
var absentAttrs = nfs4.NewBitmap(nfs4.AttrFSID, nfs4.AttrFSLocations, nfs4.AttrMountedOnFileID)

// absence is the error of entering another group's share.
type absence struct {
	*door.Elsewhere
	share *Share
}

func (a absence) Unwrap() error { return a.Elsewhere }

func (s *Share) absent() bool { return s.Elsewhere.IsValid() }

// orAbsent takes the outcome of a move, and makes an absent share that stopped it the current one.
func (c *compound) orAbsent(err error) error {
	if a, ok := errors.AsType[absence](err); ok {
		c.current = cursor{absent: a.share}
		return nil
	}
	return err
}

// absentSubject is subjectFor, and the subject's record, for the root of an absent share.
func (c *compound) absentSubject(share *Share, want nfs4.Bitmap) (*subject, nfs4.Bitmap, error) {
	s := &subject{Inode: &namespace.Inode{ID: share.ID.Root()}, server: c.Server, minor: c.minor}
	if !want.Has(nfs4.AttrFSLocations) {
		return s, want.And(absentAttrs), nfs4.ErrMoved
	}
	return s, want.And(absentAttrs), nil
}

// addAbsent lists an absent share (section 11.4.2), and reports whether it fitted.
func (l *listing) addAbsent(e namespace.Entry, share *Share) (bool, error) {
	s, attrs, moved := l.absentSubject(share, l.attrs)
	if moved != nil {
		s.readError = nfs4.ErrMoved
	}
	if l.attrs.Has(nfs4.AttrRdAttrError) {
		attrs = attrs.Or(nfs4.NewBitmap(nfs4.AttrRdAttrError))
	} else if moved != nil {
		return false, moved
	}
	return l.put(e, s, attrs), nil
}

// serverOwner differs between groups. Their client ids can be equal, and Linux takes two servers
// that agree in both for one.
func (s *Server) serverOwner() string {
	if s.opts.Group == "" {
		return s.ns.Cluster()
	}
	return s.ns.Cluster() + "/" + s.opts.Group
}

// locationOf spells a server as fs_locations does (section 11.16). Linux reads a port, but uses 2049.
func locationOf(a netip.AddrPort) string {
	if a.Port() == nfs4.Port {
		return a.Addr().Unmap().WithZone("").String()
	}
	return universal(a)
}

// universal spells an address as RFC 5665 does.
func universal(a netip.AddrPort) string {
	return fmt.Sprintf("%s.%d.%d", a.Addr().Unmap().WithZone(""), a.Port()>>8, a.Port()&0xff)
}
