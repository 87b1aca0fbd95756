package nfs

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/nfs4"
	nc "github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/xdr"
)

func mkdir(name string) *nc.Compound {
	return with(at("ai"), func(c *nc.Compound) { c.Create(nc.CreateArgs{Type: nc.Dir, Name: name}) })
}

func TestARequestRunsOnce(t *testing.T) {
	c := newFixture(t, setup{}).connect("a")
	cached := mkdir("cached")
	cached.CacheThis = true
	c.do(cached)
	c.session.Conn().Close()
	c.must(c.session.Reconnect(t.Context()))
	c.want(c.session.Replay(t.Context(), cached), nfs4.OK)
	c.want(c.session.Replay(t.Context(), cached.As(as(7))), nfs4.ErrSeqFalseRetry)

	uncached := mkdir("uncached")
	c.do(uncached)
	c.want(c.session.Replay(t.Context(), uncached), nfs4.ErrRetryUncachedRep)
	uncached.Sequenced.Sequence += 2
	c.want(c.session.Replay(t.Context(), uncached), nfs4.ErrSeqMisordered)
	uncached.Sequenced.Slot = c.session.Fore.Slots
	c.want(c.session.Replay(t.Context(), uncached), nfs4.ErrBadSlot)
	c.want(c.session.Conn().Do(t.Context(), at()), nfs4.ErrOpNotInSession)
}

func TestASlowRequestHoldsUpNoOther(t *testing.T) {
	volume := memvol.New()
	c := newFixture(t, setup{volume: volume}).connect("a")
	o := c.open("f", nfs4.ShareBoth)
	stuck, release, done := make(chan struct{}), make(chan struct{}), make(chan error)
	volume.SetHook(func(op string, _ uint64) error {
		if op == "write" {
			close(stuck)
			<-release
		}
		return nil
	})
	go func() {
		done <- c.try(with(o.at(), func(c *nc.Compound) { c.Write(o.StateID, 0, nfs4.FileSync, []byte("x")) }))
	}()
	<-stuck
	c.do(mkdir("meanwhile"))
	close(release)
	c.must(<-done)
}

func TestLimits(t *testing.T) {
	f := newFixture(t, setup{})
	c := f.dial(nc.Config{Owner: "a", Fore: nfs4.ChannelAttrs{
		MaxRequest: 1024, MaxReply: 1024, MaxCachedReply: 128, MaxOps: 1000, Slots: 1000,
	}}).ready()
	if got := c.session.Fore; got.MaxOps != state.MaxOps || got.Slots != 128 {
		t.Errorf("granted %+v", got)
	}
	many := new(nc.Compound)
	for range state.MaxOps {
		many.PutRootFH()
	}
	c.expect(many, nfs4.ErrTooManyOps)
	c.expect(at(strings.Repeat("x", 1024)), nfs4.ErrReqTooBig)
	c.expect(at("ai", strings.Repeat("x", 256)), nfs4.ErrNameTooLong)
	attrs := with(at("ai"), func(c *nc.Compound) { c.GetAttr() })
	attrs.CacheThis = true
	c.expect(attrs, nfs4.ErrRepTooBigToCache)

	var err error
	sessions := 1
	for ; err == nil && sessions <= state.MaxSessions; sessions++ {
		_, err = c.session.Conn().NewSession(t.Context())
	}
	if c.want(err, nfs4.ErrNoSpc); sessions != state.MaxSessions+1 {
		t.Errorf("session %d was refused", sessions)
	}
}

func TestMalformedOperations(t *testing.T) {
	c := newFixture(t, setup{}).connect("a")
	for op, run := range operations {
		if run == nil || noArguments[nfs4.Op(op)] || nfs4.Op(op) == nfs4.OpSequence || nfs4.Op(op) == nfs4.OpBindConnToSession {
			continue
		}
		if err := c.try(at("ai").Raw(nfs4.Op(op), nil, nil)); !strings.Contains(fmt.Sprint(err), nfs4.ErrBadXDR.Error()) {
			t.Errorf("operation %d with no arguments: %v", op, err)
		}
	}
	c.expect(at("ai").Raw(nfs4.OpLookup, func(w *xdr.Writer) { w.Uint32(1<<32 - 1) }, nil), nfs4.ErrBadXDR)
	c.expect(at("ai").Raw(nfs4.OpDelegPurge, func(w *xdr.Writer) { w.Uint64(0) }, nil), nfs4.ErrNotSupp)
	c.expect(nc.At("short"), nfs4.ErrBadHandle)
	c.expect(nc.At(nc.Handle(newFixture(t, setup{}).server.handle(pseudoRoot))), nfs4.ErrStale)
}

var noArguments = map[nfs4.Op]bool{
	nfs4.OpGetFH: true, nfs4.OpLookupP: true, nfs4.OpPutPubFH: true, nfs4.OpPutRootFH: true,
	nfs4.OpReadLink: true, nfs4.OpRestoreFH: true, nfs4.OpSaveFH: true,
}

func (c client) reclaim(o file) (file, error) {
	return c.tryOpen(o.at(), nc.OpenArgs{Owner: "owner", Access: nfs4.ShareBoth, Claim: nfs4.ClaimPrevious})
}

func TestGraceEndsWhenAllHaveReclaimed(t *testing.T) {
	f := newFixture(t, setup{lease: time.Hour})
	if f.server.Stats().Grace {
		t.Error("there is a grace period with no client to wait for")
	}
	a := f.connect("a")
	f.connect("b")
	o := a.open("f", nfs4.ShareBoth)
	a.write(o, 0, "kept")
	a.do(lock(o, "x", whole))
	a.do(with(at("ai"), func(c *nc.Compound) { c.Remove("f") }))

	f.restart()
	f.restart() // a grace period that is cut short forgets nobody
	_, err := f.dial(nc.Config{Owner: "stranger"}).reclaim(o)
	f.want(err, nfs4.ErrNoGrace)
	a = f.dial(nc.Config{Owner: "a"})
	a.expect(o.at().Close(o.StateID), nfs4.ErrBadStateID)
	o, err = a.reclaim(o)
	f.must(err)
	a.do(with(o.at(), func(c *nc.Compound) { c.Lock(nc.LockArgs{Range: whole, StateID: o.StateID, Owner: "x", Reclaim: true}) }))
	_, err = a.ready().tryOpen(at("ai"), toOpen("new", nfs4.ShareBoth))
	f.want(err, nfs4.ErrGrace)

	b := f.connect("b")
	b.open("new", nfs4.ShareBoth)
	b.expect(o.at().LockT(whole, "y"), nfs4.ErrDenied)
	a.wantText(o, "kept")
}

func TestClientThatMissedGraceCannotReclaimLater(t *testing.T) {
	f := newFixture(t, setup{lease: time.Second})
	o := f.connect("a").open("f", nfs4.ShareBoth)
	f.restart()
	testenv.Eventually(t, "grace to end", func() bool { return !f.server.Stats().Grace })
	f.lease = time.Hour
	f.restart()
	f.connect("b")
	f.restart()
	_, err := f.dial(nc.Config{Owner: "a"}).reclaim(o)
	f.want(err, nfs4.ErrNoGrace)
}

func TestStateEndsWithItsClient(t *testing.T) {
	for name, test := range map[string]struct {
		lease time.Duration
		end   func(*fixture)
	}{
		"silence": {2 * time.Second, func(*fixture) {}},
		"restart": {time.Hour, func(f *fixture) { f.dial(nc.Config{Owner: "a", Verifier: 2}) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, setup{lease: test.lease})
			a := f.dial(nc.Config{Owner: "a", Verifier: 1}).ready()
			o := a.open("f", nfs4.ShareBoth)
			a.do(lock(o, "x", whole))
			test.end(f)
			b := f.connect("b")
			testenv.Eventually(t, "the lock to be freed", func() bool { return b.try(o.at().LockT(whole, "y")) == nil })
			a.expect(at(), nfs4.ErrBadSession)
		})
	}
}

func TestGraceRefusesAtFirstAndThenHolds(t *testing.T) {
	f := newFixture(t, setup{lease: time.Hour})
	f.connect("a")
	f.connect("b")
	f.restart()
	a := f.connect("a")
	for _, held := range []bool{false, false, true} {
		if err := f.server.state.Admit(f.record(a), false); later.Is(err) != held || !held && !errors.Is(err, nfs4.ErrGrace) {
			t.Errorf("got %v, want it held: %v", err, held)
		}
	}
}

// record returns the server's record of a client.
func (f *fixture) record(c client) *state.Client {
	session, _, err := f.server.state.Session(c.session.ID, c.session.Conn().Conn)
	f.must(err)
	return session.Client
}
