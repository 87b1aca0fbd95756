package nfs4client

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
)

var defaultBack = nfs4.ChannelAttrs{MaxRequest: 4096, MaxReply: 4096, MaxOps: 2, Slots: 16}

// Session runs compounds in slots, each at most once (RFC 8881, section 2.10).
type Session struct {
	Created
	Client Exchanged

	free    chan *slot
	conns   []atomic.Pointer[Conn] // all but the first are nil until a slot needs them
	dialing sync.Mutex             // held to replace one
}

type slot struct {
	id, last uint32
	// unanswered counts the requests since the last one that the server is known to have seen.
	unanswered uint32
}

// Connect dials, introduces the client and starts a session. Before it takes any new state, a new
// client must send RECLAIM_COMPLETE.
func Connect(ctx context.Context, config Config) (*Session, error) {
	conn, err := Dial(ctx, config)
	if err != nil {
		return nil, err
	}
	s, err := conn.NewSession(ctx)
	if err != nil {
		conn.Close()
	}
	return s, err
}

// NewSession sends EXCHANGE_ID and CREATE_SESSION.
func (c *Conn) NewSession(ctx context.Context) (*Session, error) {
	var exchange, create Compound
	client := exchange.ExchangeID(c.config.Owner, c.config.Verifier, nfs4.ExchangeUsePNFSMDS)
	if err := c.Do(ctx, &exchange); err != nil {
		return nil, err
	}
	fore, flags := c.config.Fore, uint32(nfs4.SessionBackChannel)
	if c.config.NoBackChannel {
		flags = 0
	}
	created := create.CreateSession(client.ClientID, client.Sequence, flags, nfs4.ChannelAttrs{
		MaxRequest: cmp.Or(fore.MaxRequest, rpc.MaxRecord), MaxReply: cmp.Or(fore.MaxReply, rpc.MaxRecord),
		MaxCachedReply: cmp.Or(fore.MaxCachedReply, 8<<10), MaxOps: cmp.Or(fore.MaxOps, 64), Slots: cmp.Or(fore.Slots, 64),
	}, defaultBack)
	err := c.Do(ctx, &create)
	lost := errors.Is(err, rpc.ErrClosed)
	if lost { // the session may exist, and would keep the client from ever being destroyed
		err = resend(ctx, c.config, &create)
	}
	if err != nil {
		return nil, err
	}
	s := &Session{Created: *created, Client: *client, free: make(chan *slot, min(created.Fore.Slots, cmp.Or(fore.Slots, 64)))}
	s.conns = make([]atomic.Pointer[Conn], max(c.config.Connections, 1))
	s.conns[0].Store(c)
	for id := range cap(s.free) {
		s.free <- &slot{id: uint32(id)}
	}
	if lost {
		_ = s.Reconnect(ctx) // or else the first call does
	}
	return s, nil
}

// resend sends a compound on a connection of its own.
func resend(ctx context.Context, config Config, compound *Compound) error {
	conn, err := Dial(ctx, config)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Do(ctx, compound)
}

// Conn returns the first of the connections that the session now uses.
func (s *Session) Conn() *Conn { return s.conns[0].Load() }

func (s *Session) connOf(c *Compound) *atomic.Pointer[Conn] {
	return &s.conns[int(c.Sequenced.Slot)%len(s.conns)]
}

// Close drops the connections and tells the server nothing, as a client that dies.
func (s *Session) Close() {
	s.dialing.Lock()
	defer s.dialing.Unlock()
	for i := range s.conns {
		if conn := s.conns[i].Load(); conn != nil {
			conn.Close()
		}
	}
}

// Reconnect replaces the first connection if it has ended, and binds the back channel to the new one.
func (s *Session) Reconnect(ctx context.Context) error { return s.reconnect(ctx, &s.conns[0]) }

func (s *Session) reconnect(ctx context.Context, place *atomic.Pointer[Conn]) error {
	if old := place.Load(); old != nil && old.Err() == nil {
		return nil
	}
	s.dialing.Lock()
	defer s.dialing.Unlock()
	if old := place.Load(); old != nil && old.Err() == nil {
		return nil
	}
	conn, err := Dial(ctx, s.Conn().config)
	if err != nil {
		return err
	}
	if err := conn.Do(ctx, new(Compound).BindConnToSession(s.ID)); err != nil {
		conn.Close()
		return err
	}
	place.Store(conn)
	return nil
}

// Do sends a compound once, behind a SEQUENCE on a free slot.
func (s *Session) Do(ctx context.Context, c *Compound) error {
	return s.inSlot(ctx, c, s.Replay)
}

// Replay sends a compound on the slot and with the sequence number in its Sequenced field.
func (s *Session) Replay(ctx context.Context, c *Compound) error {
	head := Compound{ops: make([]operation, 0, 1+len(c.ops))}
	got := head.Sequence(s.ID, c.Sequenced.Slot, c.Sequenced.Sequence, c.CacheThis)
	err := cmp.Or(s.connOf(c).Load(), s.Conn()).send(ctx, c.Cred, append(head.ops, c.ops...))
	c.Sequenced.Flags = got.Flags
	return err
}

// inSlot holds a slot while send runs, and works out its next sequence number.
func (s *Session) inSlot(ctx context.Context, c *Compound, send func(context.Context, *Compound) error) error {
	var slot *slot
	select {
	case slot = <-s.free:
		defer func() { s.free <- slot }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for {
		c.Sequenced = Sequenced{Slot: slot.id, Sequence: slot.last + 1}
		err := send(ctx, c)
		refused, answered := errors.AsType[*OpError](err)
		switch {
		case err != nil && !answered: // it may have arrived, so its number is never used for another
			slot.last, slot.unanswered = slot.last+1, slot.unanswered+1
		case err == nil || refused.Op != nfs4.OpSequence && refused.Op != 0:
			slot.last, slot.unanswered = slot.last+1, 0
		case refused.Status == nfs4.ErrSeqMisordered && slot.unanswered > 0:
			slot.last, slot.unanswered = slot.last-1, slot.unanswered-1
			continue
		}
		return err
	}
}

// insist is Do, and after losing the connection sends the same request again on a new one, until
// the server answers it or no longer knows the session.
func (s *Session) insist(ctx context.Context, c *Compound) error {
	return s.inSlot(ctx, c, func(ctx context.Context, c *Compound) error {
		for wait := new(backoff); ; {
			err := s.reconnect(ctx, s.connOf(c))
			if errors.Is(err, nfs4.ErrBadSession) {
				return err
			}
			if err == nil {
				err = s.Replay(ctx, c)
				running := failedAt(err, nfs4.OpSequence) && errors.Is(err, nfs4.ErrDelay)
				if !running && !errors.Is(err, rpc.ErrClosed) {
					return err
				}
				c.inDoubt = true
			}
			if err := wait.pause(ctx, err); err != nil {
				return err
			}
		}
	})
}

func failedAt(err error, op nfs4.Op) bool {
	e, ok := errors.AsType[*OpError](err)
	return ok && e.Op == op
}
