package nfs

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/nfs4"
	nc "github.com/terracefs/terrace/internal/nfs4client"
)

var whole = nc.Range{Kind: nfs4.LockWrite, Length: nfs4.ToEnd}

func lock(o file, owner string, r nc.Range) *nc.Compound {
	return with(o.at(), func(c *nc.Compound) { c.Lock(nc.LockArgs{Range: r, StateID: o.StateID, Owner: owner}) })
}

// The model keeps each owner's kind of lock for each byte.
func TestLocksMatchAModel(t *testing.T) {
	const owners, size = 3, 12
	c, runs := newFixture(t, setup{}).connect("a"), 0
	rapid.Check(t, func(t *rapid.T) {
		runs++
		o := c.open(fmt.Sprint(runs), nfs4.ShareBoth)
		var held [owners][size]uint32
		var sids [owners]nfs4.StateID
		for range 30 {
			who, kind := rapid.IntRange(0, owners-1).Draw(t, "owner"), rapid.Uint32Range(0, nfs4.LockWrite).Draw(t, "kind")
			first := rapid.IntRange(0, size-1).Draw(t, "first")
			end := rapid.IntRange(first+1, size).Draw(t, "end")
			r, compound := nc.Range{Kind: max(kind, nfs4.LockRead), Offset: uint64(first), Length: uint64(end - first)}, o.at()
			var sid *nfs4.StateID
			switch {
			case kind != 0:
				sid = compound.Lock(nc.LockArgs{Range: r, StateID: o.StateID, Owner: fmt.Sprint(who)})
			case sids[who] == nfs4.StateID{}:
				continue
			default:
				sid = compound.LockU(sids[who], r)
			}
			conflict := false
			for other := range owners {
				for _, theirs := range held[other][first:end] {
					conflict = conflict || other != who && min(kind, theirs) != 0 && max(kind, theirs) == nfs4.LockWrite
				}
			}
			if err := c.try(compound); errors.Is(err, nfs4.ErrDenied) != conflict || !conflict && err != nil {
				t.Fatalf("with %v held: %v", held, err)
			}
			for i := first; i < end && !conflict; i++ {
				held[who][i], sids[who] = kind, *sid
			}
		}
	})
}

func TestLockWaiterIsWoken(t *testing.T) {
	f, woken := newFixture(t, setup{}), make(chan string, 1)
	a, b := f.connect("a"), f.dial(nc.Config{Owner: "b", Callbacks: nc.Callbacks{
		NotifyLock: func(_ nc.Handle, owner string) nfs4.Status {
			woken <- owner
			return nfs4.OK
		},
	}}).ready()
	mine, theirs := a.open("f", nfs4.ShareBoth), b.open("f", nfs4.ShareBoth)
	a.do(lock(mine, "x", nc.Range{Kind: nfs4.LockRead, Offset: 10, Length: 5}))
	a.do(lock(mine, "x", nc.Range{Kind: nfs4.LockRead, Offset: 15, Length: nfs4.ToEnd}))

	wait := nc.Range{Kind: nfs4.LockWriteWait, Offset: 20, Length: 1}
	want := nc.Denied{Range: nc.Range{Kind: nfs4.LockRead, Offset: 10, Length: nfs4.ToEnd}, ClientID: a.session.Client.ClientID, Owner: "x"}
	if got, _ := nc.Denial(b.try(lock(theirs, "y", wait))); got != want {
		t.Errorf("denied by %+v, want %+v", got, want)
	}
	a.do(mine.at().Close(mine.StateID))
	if owner := <-woken; owner != "y" {
		t.Errorf("woke %q", owner)
	}
	b.do(lock(theirs, "y", wait))
	b.expect(lock(theirs, "y", nc.Range{Kind: nfs4.LockWrite, Offset: 2, Length: nfs4.ToEnd - 1}), nfs4.ErrInval)
	a.expect(lock(a.open("f", nfs4.ShareRead), "x", nc.Range{Kind: nfs4.LockWrite, Length: 1}), nfs4.ErrOpenMode)
}

// The table is called directly: it needs no files, and this many requests would be slow.
func TestOpensAndLocksAreBounded(t *testing.T) {
	f := newFixture(t, setup{lease: time.Hour})
	table := f.server.state
	open := func(c *state.Client, n int) (nfs4.StateID, error) {
		sid, _, err := table.Open(c, state.OpenRequest{File: namespace.ID(n), Access: nfs4.ShareRead})
		return sid, err
	}
	opener, locker := f.record(f.connect("opener")), f.record(f.connect("locker"))
	for n := range state.MaxOpens {
		_, err := open(opener, n)
		f.must(err)
	}
	_, err := open(opener, state.MaxOpens)
	f.want(err, nfs4.ErrNoSpc)

	for n := range state.MaxLocks + 1 {
		sid, err := open(locker, n)
		f.must(err)
		if _, err = table.Lock(locker, state.LockRequest{File: namespace.ID(n), StateID: sid, NewOwner: true}); n < state.MaxLocks {
			f.must(err)
		} else {
			f.want(err, nfs4.ErrNoSpc)
		}
	}
}
