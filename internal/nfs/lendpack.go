package nfs

import (
	"encoding/binary"
	"errors"

	"github.com/terracefs/terrace/internal/bypass"
	"github.com/terracefs/terrace/internal/namespace"
)

// ticket shows that a client has been let into a pack's share. It is sealed like a handle, and
// inverted so that neither passes for the other.
func (s *Server) ticket(pack, client uint64) (t bypass.Ticket) {
	binary.BigEndian.PutUint64(t[:], ^pack)
	binary.BigEndian.PutUint64(t[8:], ^client)
	s.handles.Encrypt(t[:], t[:])
	return t
}

// vouchForPack returns the pack of a ticket, if the process may read all that is in it.
func (s *Server) vouchForPack(q bypass.Question) (uint64, error) {
	var plain bypass.Ticket
	s.handles.Decrypt(plain[:], q.Request.Ticket)
	id, client := ^binary.BigEndian.Uint64(plain[:]), ^binary.BigEndian.Uint64(plain[8:])
	holder, live := s.state.IdentityOf(client)
	share := s.shares[namespace.ID(id).Share()]
	switch {
	case !live || client != q.Request.ClientID || share == nil || holder.Principal.UID != q.Caller.UID:
		return 0, errors.New("the ticket is not this user's")
	case q.Request.Write:
		return 0, errors.New("a pack is never written")
	}
	return id, s.ns.View(share.ID, func(v *namespace.View) error {
		switch pack, found := v.Pack(id); {
		case !found || pack.Volume != namespace.VolumeID(q.Volume):
			return errors.New("the pack is not on this volume")
		case !mayReadPack(v, share.callerCred(q.Caller, holder.Addr), pack):
			return errors.New("the pack holds a file that this user may not read")
		}
		return nil
	})
}

// mayReadPack reports whether a user may read every member of a pack, and its path in the header.
// Nothing records in which folder a dead member was, so only its owner is trusted with it.
func mayReadPack(v *namespace.View, cred namespace.Cred, pack namespace.Pack) bool {
	if cred.UID == 0 {
		return true
	}
	if pack.Mixed || !cred.May(&namespace.Inode{UID: pack.UID, GID: pack.GID, Mode: pack.Mode}, namespace.Read) {
		return false
	}
	owner := cred.UID == pack.UID
	way := ways{view: v, cred: cred, want: namespace.Execute, open: make(map[namespace.ID]bool)}
	if !owner {
		way.want |= namespace.Read // or the name may be a secret
	}
	var current int64
	for _, id := range v.FilesIn(pack.ID) {
		ino, err := v.Inode(id)
		if err != nil {
			return false
		}
		for _, c := range ino.Copies {
			if c.Pack != pack.ID || ino.Links == 0 {
				continue
			}
			if current++; !way.leadsTo(ino.Parent) {
				return false
			}
		}
	}
	return owner || current == pack.Written.Count
}

// ways finds the folders to which a user has some access all the way from the share's root.
type ways struct {
	view *namespace.View
	cred namespace.Cred
	want namespace.Access
	open map[namespace.ID]bool
}

func (w ways) leadsTo(id namespace.ID) bool {
	for !w.open[id] {
		dir, err := w.view.Inode(id)
		if err != nil || !w.cred.May(dir, w.want) {
			clear(w.open) // those below it were marked too soon
			return false
		}
		if w.open[id] = true; id != id.Share().Root() {
			id = dir.Parent
		}
	}
	return true
}
