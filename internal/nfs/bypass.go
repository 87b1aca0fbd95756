package nfs

import (
	"errors"
	"net/netip"

	"github.com/terracefs/terrace/internal/bypass"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/nfs4"
)

// Vouch tells a mover which object it may open for a process on its host. The process must be the
// user who holds a layout on that object, and must have the right to the file by its real identity.
func (s *Server) Vouch(q bypass.Question) bypass.Verdict {
	object, err := s.vouch(q)
	if err != nil {
		return bypass.Verdict{Refusal: err.Error()}
	}
	return bypass.Verdict{Object: object}
}

func (s *Server) vouch(q bypass.Question) (uint64, error) {
	if len(q.Request.Ticket) == len(bypass.Ticket{}) {
		return s.vouchForPack(q)
	}
	file, err := s.parseHandle(q.Request.Handle)
	if err != nil {
		return 0, err
	}
	l, err := s.state.HeldLayout(q.Request.ClientID, file.id, q.Request.Layout)
	if err != nil {
		return 0, err
	}
	ino, err := s.ns.Inode(file.id)
	if err == nil {
		err = s.permitCaller(q, l, ino)
	}
	if err != nil {
		return 0, err
	}
	for _, c := range l.Copies {
		if now := ino.Copy(c.Object); c.Volume == namespace.VolumeID(q.Volume) && now != nil && !now.Damaged && (now.Lent || !q.Request.Write) {
			return c.Object, nil
		}
	}
	return 0, errors.New("the layout names no current copy on this volume")
}

func (s *Server) permitCaller(q bypass.Question, l state.Layout, ino *namespace.Inode) error {
	share, want := s.shares[ino.ID.Share()], nfs4.ShareRead
	switch {
	case share == nil || l.Holder.Principal.UID != q.Caller.UID:
		return errors.New("the layout is another user's")
	case !q.Request.Write:
	case !l.Write || ino.Intent == nil || ino.Intent.Tainted || ino.Privileged():
		return errors.New("the layout does not allow writing now")
	default:
		want = nfs4.ShareWrite
	}
	as := compound{Server: s, access: shareAccess{share, share.callerCred(q.Caller, l.Holder.Addr)}}
	return as.mayUse(ino, want)
}

// callerCred is who a process is in the share, given the address of its client.
func (s *Share) callerCred(who bypass.Caller, from netip.Addr) namespace.Cred {
	cred := namespace.Cred{UID: who.UID, GID: who.GID, Groups: who.Groups}
	if s.squashes(from) {
		return squash(cred)
	}
	return cred
}
