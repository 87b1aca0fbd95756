package state

import (
	"crypto/rand"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
)

// The most that a session is granted, and the least that it can work with.
const (
	MaxOps         = 64
	maxSlots       = 128
	maxBackSlots   = 16
	maxCachedReply = 8 << 10
	minMessage     = 88 // an RPC header and a lone SEQUENCE
)

// Session is a client's ordered channel of requests, and the way back to it.
type Session struct {
	ID     nfs4.SessionID
	Client *Client
	Fore   nfs4.ChannelAttrs

	waiting atomic.Int32 // requests that hold a slot while they wait for something
	conns   []*rpc.Conn  // guarded by Table.mu
	back    backChannel

	mu    sync.Mutex
	slots []slot
}

// SessionRequest holds the arguments of CREATE_SESSION.
type SessionRequest struct {
	ClientID    uint64
	Sequence    uint32
	Principal   Principal
	Origin      string
	Minor       uint32
	Fore, Back  nfs4.ChannelAttrs
	Conn        *rpc.Conn
	BackChannel bool // on Conn
	Callback    Callback
}

// Created is the outcome of CREATE_SESSION.
type Created struct {
	ID          nfs4.SessionID
	Fore, Back  nfs4.ChannelAttrs
	BackChannel bool
}

// CreateSession makes a session, and confirms its client (RFC 8881, section 18.36).
func (t *Table) CreateSession(req SessionRequest) (Created, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.clients[req.ClientID]
	switch {
	case c == nil || c.Origin != req.Origin:
		return Created{}, nfs4.ErrStaleClientID
	case !c.confirmed && c.Principal != req.Principal:
		return Created{}, nfs4.ErrClidInUse
	case req.Sequence == c.sequence && c.lastSession != nil:
		return *c.lastSession, nil
	case req.Sequence != c.sequence+1:
		return Created{}, nfs4.ErrSeqMisordered
	case min(req.Fore.MaxRequest, req.Fore.MaxReply, req.Back.MaxRequest, req.Back.MaxReply) < minMessage,
		req.Fore.Slots == 0, req.Fore.MaxOps == 0:
		return Created{}, nfs4.ErrTooSmall
	case len(c.sessions) >= MaxSessions:
		return Created{}, nfs4.ErrNoSpc
	}
	if old := t.confirmed[c.Owner]; old != nil && old != c {
		if !old.expired && old.Addr != c.Addr {
			t.opts.Log.Warn("a client came back from another address; two hosts with one name would evict each other",
				"client", c.Owner, "was", old.Addr, "now", c.Addr)
			c.displaced = displacement{old.Addr, time.Now()}
		}
		t.expire(old, "it restarted")
		return Created{}, &later.Error{Why: "the client's earlier state is being released", Ready: old.gone}
	}
	if !c.confirmed {
		delete(t.unconfirmed, c.Owner)
		c.confirmed, t.confirmed[c.Owner] = true, c
	}
	s := newSession(c, req)
	t.sessions[s.ID], c.sessions = s, append(c.sessions, s)
	c.sequence, c.lastSession = req.Sequence, &Created{s.ID, s.Fore, req.Back, req.BackChannel}
	c.lastSession.Back.Slots = uint32(cap(s.back.slots))
	c.renew()
	return *c.lastSession, nil
}

func newSession(c *Client, req SessionRequest) *Session {
	s := &Session{Client: c, Fore: nfs4.ChannelAttrs{
		MaxRequest:     min(req.Fore.MaxRequest, rpc.MaxRecord),
		MaxReply:       min(req.Fore.MaxReply, rpc.MaxRecord),
		MaxCachedReply: min(req.Fore.MaxCachedReply, maxCachedReply),
		MaxOps:         min(req.Fore.MaxOps, MaxOps),
		Slots:          min(req.Fore.Slots, maxSlots),
	}}
	_, _ = rand.Read(s.ID[:])
	s.slots = make([]slot, s.Fore.Slots)
	s.back = backChannel{Callback: req.Callback, minor: req.Minor, slots: make(chan *backSlot, min(req.Back.Slots, maxBackSlots))}
	for i := range cap(s.back.slots) {
		s.back.slots <- &backSlot{id: uint32(i), next: 1}
	}
	s.bind(req.Conn, req.BackChannel)
	return s
}

func (s *Session) bind(conn *rpc.Conn, back bool) {
	if !slices.Contains(s.conns, conn) {
		s.conns = append(slices.DeleteFunc(s.conns, func(c *rpc.Conn) bool { return c.Err() != nil }), conn)
	}
	if back {
		s.back.bind(conn)
	}
}

// BindConn adds a connection to a session, for callbacks too if back is set (section 18.34).
func (t *Table) BindConn(id nfs4.SessionID, conn *rpc.Conn, back bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.sessions[id]
	if s == nil {
		return nfs4.ErrBadSession
	}
	s.bind(conn, back)
	return nil
}

// DestroySession ends a session, on a connection that it has used (section 18.37).
func (t *Table) DestroySession(id nfs4.SessionID, conn *rpc.Conn) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.sessions[id]
	switch {
	case s == nil:
		return nfs4.ErrBadSession
	case !slices.Contains(s.conns, conn):
		return nfs4.ErrConnNotBoundToSession
	}
	delete(t.sessions, id)
	s.Client.sessions = remove(s.Client.sessions, s)
	return nil
}

// Session finds the session of a request, and returns the flags that its client must hear of.
// As no client asks for state protection, the request's connection is bound implicitly.
func (t *Table) Session(id nfs4.SessionID, conn *rpc.Conn) (s *Session, flags uint32, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s = t.sessions[id]; s == nil {
		return nil, 0, nfs4.ErrBadSession
	}
	s.bind(conn, false)
	if s.back.conn != nil && s.Client.callbackSession() == nil {
		flags |= nfs4.SeqCallbackPathDown
	}
	if s.back.faulty {
		flags |= nfs4.SeqBackchannelFault
	}
	if s.Client.revoked > 0 {
		flags |= nfs4.SeqRecallableRevoked
	}
	return s, flags, nil
}

// MayWait lets a request keep its slot while it waits, unless a quarter of the slots already do:
// one stuck file must not stall the client's others. The caller calls done when it stops waiting.
func (s *Session) MayWait() (done func(), ok bool) {
	done = func() { s.waiting.Add(-1) }
	return done, s.waiting.Add(1) <= max(int32(len(s.slots)/4), 1)
}
