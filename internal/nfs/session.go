package nfs

import (
	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

// exchangeID introduces a client (RFC 8881, section 18.35).
func (c *compound) exchangeID() error {
	// Referrals, migration, binding to principals, the three pNFS roles, and an update.
	const knownFlags = 0x1 | 0x2 | 0x100 | 0x70000 | nfs4.ExchangeUpdate
	who := state.Identity{
		Verifier: c.r.Uint64(), Owner: c.r.String(nfs4.MaxOpaque), Principal: c.principal(), Addr: c.call.Conn.Remote().Addr(),
		Origin: c.origin(),
	}
	flags := c.r.Uint32()
	switch c.r.Enum(2) { // both kinds of state protection rest on RPCSEC_GSS
	case 1:
		return nfs4.ErrInval
	case 2:
		return nfs4.ErrEncrAlgUnsupp
	}
	if c.r.Count(1) == 1 { // the implementation's domain, name and date
		c.r.Opaque(nfs4.MaxOpaque)
		c.r.Opaque(nfs4.MaxOpaque)
		nfs4.ReadTime(c.r)
	}
	if err := c.decoded(); err != nil {
		return err
	}
	if flags&^knownFlags != 0 {
		return nfs4.ErrInval
	}
	if !c.admitted() { // a stranger must not hold up the grace period, or take over a client's name
		return nfs4.ErrAccess
	}
	who.Host = c.locator(who.Addr, who.Owner)
	got, err := c.state.Exchange(who, flags&nfs4.ExchangeUpdate != 0)
	if err != nil {
		return err
	}
	if flags = nfs4.ExchangeUsePNFSMDS; got.Confirmed {
		flags |= nfs4.ExchangeConfirmed
	}
	if len(c.referrals) > 0 {
		flags |= nfs4.ExchangeReferrals
	}
	c.w.Uint64(got.ClientID)
	c.w.Uint32(got.Sequence)
	c.w.Uint32(flags)
	c.w.Uint32(0) // no state protection
	// The server's owner and scope. Clients reclaim nothing from a server whose scope has changed.
	// All groups have one scope, as their handles and fsids mean the same.
	c.w.Uint64(0)
	c.w.String(c.serverOwner())
	c.w.String(c.ns.Cluster())
	writeImplementation(c.w)
	return nil
}

// createSession starts a session (section 18.36).
func (c *compound) createSession() error {
	const knownFlags = 7
	req := state.SessionRequest{
		ClientID: c.r.Uint64(), Sequence: c.r.Uint32(), Principal: c.principal(), Minor: c.minor, Conn: c.call.Conn,
		Origin: c.origin(),
	}
	flags := c.r.Uint32()
	req.Fore, req.Back, req.Callback = nfs4.ReadChannelAttrs(c.r), nfs4.ReadChannelAttrs(c.r), readCallback(c.r)
	if err := c.decoded(); err != nil {
		return err
	}
	if flags&^knownFlags != 0 {
		return nfs4.ErrInval
	}
	req.BackChannel = flags&nfs4.SessionBackChannel != 0
	got, err := c.state.CreateSession(req)
	if err != nil {
		return err
	}
	if flags = 0; got.BackChannel {
		flags = nfs4.SessionBackChannel
	}
	c.w.Fixed(got.ID[:])
	c.w.Uint32(req.Sequence)
	c.w.Uint32(flags)
	got.Fore.Write(c.w)
	got.Back.Write(c.w)
	return nil
}

// readCallback decodes a callback program, and picks the first credential that the server can use.
func readCallback(r *xdr.Reader) state.Callback {
	const rpcsecGSS, maxChoices = 6, 16
	cb := state.Callback{Program: r.Uint32()}
	var usable []rpc.Cred
	for range r.Count(maxChoices) {
		switch rpc.Flavor(r.Uint32()) {
		case rpc.AuthNone:
			usable = append(usable, rpc.Cred{})
		case rpc.AuthSys:
			usable = append(usable, rpc.ReadAuthSys(r))
		case rpcsecGSS:
			r.Uint32()
			r.Opaque(nfs4.MaxOpaque)
			r.Opaque(nfs4.MaxOpaque)
		default:
			r.Fail(xdr.ErrValue)
		}
	}
	if len(usable) > 0 {
		cb.Cred = usable[0]
	}
	return cb
}

// backchannelCtl changes how the client is called (section 18.33).
func (c *compound) backchannelCtl() error {
	cb := readCallback(c.r)
	if err := c.decoded(); err != nil {
		return err
	}
	c.state.SetCallback(c.request.Session, cb)
	return nil
}

// bindConnToSession adds this connection to a session (section 18.34).
func (c *compound) bindConnToSession() error {
	const fore, back, both, backOrBoth = 1, 2, 3, 7
	id, direction := nfs4.ReadSessionID(c.r), c.r.Uint32()
	c.r.Bool() // RDMA
	if direction == backOrBoth {
		direction = both
	}
	switch err := c.decoded(); {
	case err != nil:
		return err
	case direction != fore && direction != back && direction != both:
		return nfs4.ErrInval
	}
	c.w.Fixed(id[:])
	c.w.Uint32(direction)
	c.w.Bool(false)
	return c.state.BindConn(id, c.call.Conn, direction != fore)
}

// destroySession ends a session (section 18.37).
func (c *compound) destroySession() error {
	id := nfs4.ReadSessionID(c.r)
	switch err := c.decoded(); {
	case err != nil:
		return err
	case c.client != nil && c.request.Session.ID == id && c.index != c.count-1:
		return nfs4.ErrNotOnlyOp
	}
	return c.state.DestroySession(id, c.call.Conn)
}

// destroyClientID forgets a client (section 18.50).
func (c *compound) destroyClientID() error {
	id := c.r.Uint64()
	if err := c.decoded(); err != nil {
		return err
	}
	return c.state.DestroyClient(id, c.origin())
}

// sequence puts the request in a slot of its session, or answers it from there (section 18.46).
func (c *compound) sequence() error {
	const resultSize = 36
	id := nfs4.ReadSessionID(c.r)
	req := state.Request{Sequence: c.r.Uint32(), Slot: c.r.Uint32()}
	c.r.Uint32() // the highest slot in use
	cacheThis := c.r.Bool()
	if err := c.decoded(); err != nil {
		return err
	}
	session, flags, err := c.state.Session(id, c.call.Conn)
	if err != nil {
		return err
	}
	switch limits := session.Fore; {
	case c.count > int(limits.MaxOps):
		return nfs4.ErrTooManyOps
	case c.call.Size > int(limits.MaxRequest):
		return nfs4.ErrReqTooBig
	case c.w.Len()-recordMark+resultSize > int(limits.MaxReply):
		return nfs4.ErrRepTooBig
	case cacheThis && c.w.Len()-recordMark+resultSize > int(limits.MaxCachedReply):
		return nfs4.ErrRepTooBigToCache
	}
	req.Session = session
	if c.replay, c.uncached, err = req.Begin(c.principal()); err != nil {
		return err
	}
	if !c.uncached {
		c.request, c.client, c.cacheThis = req, session.Client, cacheThis
	}
	c.w.Fixed(id[:])
	for _, word := range [...]uint32{req.Sequence, req.Slot, session.Fore.Slots - 1, session.Fore.Slots - 1, flags} {
		c.w.Uint32(word)
	}
	return nil
}

// reclaimComplete ends a client's reclaiming (section 18.51).
func (c *compound) reclaimComplete() error {
	if oneFileSystem := c.r.Bool(); oneFileSystem { // only a migration would need that
		_, err := c.file()
		return err
	}
	if err := c.decoded(); err != nil {
		return err
	}
	return c.state.ReclaimComplete(c.client)
}

// testStateID says which stateids are still good (section 18.48).
func (c *compound) testStateID() error {
	const maxStateIDs = 1024
	n := c.r.Count(maxStateIDs)
	c.w.Uint32(uint32(n))
	for range n {
		status := nfs4.OK
		if err := c.state.TestStateID(c.client, nfs4.ReadStateID(c.r)); err != nil {
			status = c.status(nfs4.OpTestStateID, err)
		}
		c.w.Uint32(uint32(status))
	}
	return c.decoded()
}

// freeStateID forgets a stateid that holds nothing (section 18.38).
func (c *compound) freeStateID() error {
	sid := c.readStateID()
	if err := c.decoded(); err != nil {
		return err
	}
	return c.state.FreeStateID(c.client, sid)
}
