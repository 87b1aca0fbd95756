package nfs

import (
	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/nfs4"
)

// delegate offers a delegation, if the client takes them and nobody else needs the file.
func (c *compound) delegate(a *openArgs, o *opening, open nfs4.StateID) state.Offer {
	req := state.DelegateRequest{Opener: state.Opener{UID: c.cred().UID, Access: a.access}, Write: a.writes(), Reclaim: a.reclaim()}
	switch {
	case a.reclaim():
		req.Write = a.reclaimed == nfs4.DelegateWrite || a.reclaimed == nfs4.DelegateWriteTimes
		if a.reclaimed == nfs4.DelegateNone || a.reclaimed == nfs4.DelegateNoneExt || req.Write && !a.writes() {
			return state.Offer{}
		}
	case a.want >= nfs4.WantNone, o.written, a.want == nfs4.WantRead && a.writes(), a.delegated(),
		c.data.LagsBehindOthers(o.ino, c.client): // sealing may yet change its attributes
		return state.Offer{}
	case (a.writes() || o.ino.Size > 0) && a.xor && !c.data.Reachable(c.actor(), o.ino):
		// Linux asks for a layout at each I/O until it has one. With no open to ask by during a recall, it starts
		// to recover its state, which deadlocks with handing in a lock that it took under the delegation.
	case a.xor && (a.access != nfs4.ShareBoth || o.created):
		// With no open, a write delegation lasts under a second. A file that is opened for update, as a
		// database is, gains more from keeping it than from saving a CLOSE.
		req.Replaces = open
	}
	// Only an owner may set times. A reader has none to keep, since reading does not change atime.
	req.Times = c.opts.DelegateTimes && a.times && req.Write && req.UID == o.ino.UID
	return c.state.Delegate(c.request, o.ino, req)
}

// writeDelegation encodes an open_delegation4.
func (c *compound) writeDelegation(a *openArgs, d state.Offer) {
	const limitBySize = 1
	if d.Kind == nfs4.DelegateNone {
		c.writeNoDelegation(a.want)
		return
	}
	c.w.Uint32(uint32(d.Kind))
	d.StateID.Write(c.w)
	c.w.Bool(false)                  // not recalled
	if d.Kind != nfs4.DelegateRead { // a space limit of zero makes the client flush on close
		c.w.Uint32(limitBySize)
		c.w.Uint64(0)
	}
	c.w.Fixed(make([]byte, 16)) // an ACE that allows nothing, so each user's rights are asked for
}

func (c *compound) writeNoDelegation(want uint32) {
	const notWanted, contention, cancelled = 0, 1, 7
	if want == 0 {
		c.w.Uint32(uint32(nfs4.DelegateNone))
		return
	}
	c.w.Uint32(uint32(nfs4.DelegateNoneExt))
	switch want {
	case nfs4.WantNone:
		c.w.Uint32(notWanted)
	case nfs4.WantCancel:
		c.w.Uint32(cancelled)
	default:
		c.w.Uint32(contention)
		c.w.Bool(false) // none will be pushed later
	}
}

// delegReturn takes a delegation back (RFC 8881, section 18.6).
func (c *compound) delegReturn() error {
	sid := c.readStateID()
	id, err := c.file()
	if err != nil {
		return err
	}
	return c.state.ReturnDelegation(c.client, id, sid)
}
