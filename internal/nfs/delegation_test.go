package nfs

import (
	"errors"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/nfs4"
	nc "github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/tiers"
)

// holder is a client that takes delegations as Linux 6.12 does, and leaves their return to the test.
type holder struct {
	client
	recalls chan nfs4.StateID
}

func (f *fixture) holder(callbacks nc.Callbacks) holder {
	recalls := make(chan nfs4.StateID, 100)
	callbacks.Recall = func(_ nc.Handle, sid nfs4.StateID) nfs4.Status {
		recalls <- sid
		return nfs4.OK
	}
	return holder{f.dial(nc.Config{Owner: "holder", Callbacks: callbacks}).ready(), recalls}
}

func toOpenXor(name string, access nfs4.Share) nc.OpenArgs {
	args := toOpen(name, access)
	args.Want = nfs4.WantOpenXorDelegation
	return args
}

// create makes "f" in one round trip, and returns it with the delegation as its stateid.
func (h holder) create(args nc.OpenArgs) (file, *nc.Layout) {
	h.t.Helper()
	compound := at("ai")
	opened, handle := compound.Open(args), compound.GetFH()
	layout := compound.LayoutGet(nfs4.CurrentStateID, nfs4.IOReadWrite)
	if h.do(compound); opened.Flags&nfs4.OpenNoStateID == 0 || opened.StateID != nfs4.AnonymousStateID {
		h.t.Fatalf("the delegation came with an open: %+v", opened)
	}
	opened.StateID = opened.DelegationID
	return file{*handle, *opened}, layout
}

func (c client) writeDirectly(layout *nc.Layout, text string) {
	c.t.Helper()
	m := layout.Mirrors[0]
	_, err := c.volume.(*memvol.Volume).ClientWrite(m.Handle, m.UID, m.GID, []byte(text), 0, true)
	c.must(err)
}

func (c client) stat(o file) *nc.Attrs {
	c.t.Helper()
	compound := o.at()
	attrs := compound.GetAttr()
	c.do(compound)
	return attrs
}

// claim turns an open under a delegation into a real one.
func claim(o file, access nfs4.Share) nc.OpenArgs {
	return nc.OpenArgs{Owner: "owner", Access: access, Want: nfs4.WantOpenXorDelegation, Claim: nfs4.ClaimDelegCurFH, Delegation: o.DelegationID}
}

func giveUp(o file, layout *nc.Layout) *nc.Compound {
	return with(o.at(), func(c *nc.Compound) { c.LayoutReturn(layout.StateID, nfs4.IOAny) }).DelegReturn(o.DelegationID)
}

// meanwhile sends a compound until it is no longer told to wait.
func (c client) meanwhile(build func() *nc.Compound) <-chan error {
	done := make(chan error, 1)
	go func() {
		err := error(nfs4.ErrDelay)
		for errors.Is(err, nfs4.ErrDelay) {
			err = c.try(build())
		}
		done <- err
	}()
	return done
}

func TestWhichOpensADelegationReplaces(t *testing.T) {
	f := newFixture(t, setup{})
	h, other := f.holder(nc.Callbacks{}), f.connect("other")
	existing := func(name string) {
		other.do(with(at("ai"), func(c *nc.Compound) { c.Open(toOpen(name, nfs4.ShareRead)) }).Close(nfs4.CurrentStateID))
	}
	written := func(name string) {
		o := other.open(name, nfs4.ShareWrite)
		other.do(with(o.at(), func(c *nc.Compound) { c.Write(o.StateID, 0, nfs4.FileSync, []byte("x")) }).Close(o.StateID))
		f.awaitSeal(name)
	}
	for name, c := range map[string]struct {
		before       func(name string)
		access, deny nfs4.Share
		alone        bool
	}{
		"read":      {existing, nfs4.ShareRead, 0, true},
		"write":     {written, nfs4.ShareWrite, 0, true},
		"no volume": {existing, nfs4.ShareWrite, 0, false},
		"create":    {func(string) {}, nfs4.ShareBoth, 0, true},
		"update":    {existing, nfs4.ShareBoth, 0, false},
		"deny":      {existing, nfs4.ShareRead, nfs4.ShareWrite, false},
		"reopen":    {func(name string) { h.open(name, nfs4.ShareRead) }, nfs4.ShareRead, 0, false},
		"contended": {func(name string) { other.open(name, nfs4.ShareRead) }, nfs4.ShareWrite, 0, false},
	} {
		c.before(name)
		args := toOpenXor(name, c.access)
		args.Deny = c.deny
		o, err := h.tryOpen(at("ai"), args)
		f.must(err)
		if alone := o.Flags&nfs4.OpenNoStateID != 0; alone != c.alone || (o.Delegation == nfs4.DelegateNone) != (name == "contended") {
			t.Errorf("%s: %+v", name, o.Opened)
		} else if !alone {
			h.do(o.at().Close(o.StateID))
		}
	}
}

func TestAFileWithNoLayoutKeepsItsOpen(t *testing.T) {
	f := newFixture(t, setup{volume: struct{ tiers.Writable }{memvol.New()}})
	h := f.holder(nc.Callbacks{})
	for _, access := range []nfs4.Share{nfs4.ShareWrite, nfs4.ShareRead} {
		o, err := h.tryOpen(at("ai"), toOpenXor("f", access))
		if f.must(err); o.Flags&nfs4.OpenNoStateID != 0 || o.Delegation == nfs4.DelegateNone {
			t.Fatalf("access %d: %+v", access, o.Opened)
		}
		if access == nfs4.ShareWrite {
			h.do(with(o.at(), func(c *nc.Compound) { c.Write(o.StateID, 0, nfs4.FileSync, []byte("x")) }))
		}
		h.do(o.at().Close(o.StateID))
		h.do(o.at().DelegReturn(o.DelegationID))
		f.awaitSeal("f")
	}
}

func TestFileWithNoCloseIsSealed(t *testing.T) {
	f := newFixture(t, setup{lease: time.Hour, tick: 50 * time.Millisecond})
	h := f.holder(nc.Callbacks{})
	o, layout := h.create(toOpenXor("f", nfs4.ShareWrite))
	h.writeDirectly(layout, "direct")
	if sid := <-h.recalls; sid != o.DelegationID {
		t.Fatalf("%v was recalled", sid)
	}
	h.do(giveUp(o, layout))
	if ino := f.awaitSeal("f"); ino.Size != 6 {
		t.Errorf("sealed at %d bytes", ino.Size)
	}
}

// The holder may be asking for another of its mounts, which has none of the first one's cache.
func TestWritesWithNoCommitAreSeen(t *testing.T) {
	f := newFixture(t, setup{lease: time.Hour, tick: time.Hour})
	h := f.holder(nc.Callbacks{})
	o, layout := h.create(toOpenXor("f", nfs4.ShareWrite))
	h.writeDirectly(layout, "one")
	if size := h.stat(o).Size; size != 3 {
		t.Errorf("the holder sees %d bytes", size)
	}
	h.writeDirectly(layout, "three")
	other := f.connect("other")
	opened := other.meanwhile(func() *nc.Compound {
		return with(at("ai"), func(c *nc.Compound) { c.Open(toOpen("f", nfs4.ShareRead)) })
	})
	h.do(o.at().DelegReturn(<-h.recalls))
	f.must(<-opened)
	seen := other.stat(o)
	h.do(with(o.at(), func(c *nc.Compound) { c.LayoutCommit(layout.StateID, 5) }))
	if after := other.stat(o); seen.Size != 5 || after.Change != seen.Change || !after.Mtime.Equal(seen.Mtime) {
		t.Errorf("the reader saw %+v, and after the late LAYOUTCOMMIT %+v", seen, after)
	}
}

func TestLateCommitsKeepTheOrderOfWrites(t *testing.T) {
	h := newFixture(t, setup{tick: time.Hour}).holder(nc.Callbacks{})
	first, firstLayout := h.create(toOpenXor("first", nfs4.ShareWrite))
	created := h.stat(first).Mtime
	h.writeDirectly(firstLayout, "1")
	second, secondLayout := h.create(toOpenXor("second", nfs4.ShareWrite))
	h.writeDirectly(secondLayout, "2")
	h.do(with(second.at(), func(c *nc.Compound) { c.LayoutCommit(secondLayout.StateID, 1) }))
	h.do(with(first.at(), func(c *nc.Compound) { c.LayoutCommit(firstLayout.StateID, 1) }))
	if a, b := h.stat(first).Mtime, h.stat(second).Mtime; !created.Before(a) || !a.Before(b) {
		t.Errorf("created at %v, written at %v, and the next file at %v", created, a, b)
	}
}

func TestHiddenOpenKeepsItsLockAndItsShare(t *testing.T) {
	f := newFixture(t, setup{lease: time.Hour, tick: time.Hour})
	h, other := f.holder(nc.Callbacks{}), f.connect("other")
	o, layout := h.create(toOpenXor("f", nfs4.ShareBoth))
	args := toOpen("f", nfs4.ShareRead)
	args.Deny = nfs4.ShareWrite
	opened := other.meanwhile(func() *nc.Compound { return with(at("ai"), func(c *nc.Compound) { c.Open(args) }) })
	<-h.recalls
	claimed, err := h.tryOpen(o.at(), claim(o, nfs4.ShareBoth))
	f.must(err)
	whole := nc.Range{Kind: nfs4.LockWrite, Length: nfs4.ToEnd}
	h.do(with(o.at(), func(c *nc.Compound) { c.Lock(nc.LockArgs{Range: whole, StateID: claimed.StateID, Owner: "locker"}) }))
	h.do(o.at().DelegReturn(o.DelegationID))

	f.want(<-opened, nfs4.ErrShareDenied)
	other.expect(o.at().LockT(whole, "other"), nfs4.ErrDenied)
	h.do(with(o.at(), func(c *nc.Compound) { c.LayoutCommit(layout.StateID, 0) }))
}

func TestHiddenOpenOutlastsAChmod(t *testing.T) {
	f := newFixture(t, setup{tick: time.Hour})
	h := f.holder(nc.Callbacks{})
	chmod := func(o file, mode uint32) {
		h.do(with(o.at(), func(c *nc.Compound) { c.SetAttr(nfs4.AnonymousStateID, nc.NewAttrs{Mode: &mode}) }))
	}
	made := h.open("f", nfs4.ShareRead)
	chmod(made, 0o666)
	h.do(made.at().Close(made.StateID))
	o, err := h.tryOpen(at("ai").As(as(5)), toOpenXor("f", nfs4.ShareWrite))
	f.must(err)
	chmod(o, 0o600)

	_, err = h.tryOpen(o.at().As(as(6)), claim(o, nfs4.ShareWrite))
	f.want(err, nfs4.ErrAccess)
	_, err = h.tryOpen(o.at().As(as(5)), claim(o, nfs4.ShareBoth))
	f.want(err, nfs4.ErrAccess)
	_, err = h.tryOpen(o.at().As(as(5)), claim(o, nfs4.ShareWrite))
	f.must(err)
}

func TestWriteDelegationGivesNoRightToRead(t *testing.T) {
	f := newFixture(t, setup{tick: time.Hour})
	h := f.holder(nc.Callbacks{})
	made := h.open("f", nfs4.ShareRead)
	h.do(with(made.at(), func(c *nc.Compound) { c.SetAttr(nfs4.AnonymousStateID, nc.NewAttrs{Mode: new(uint32(0o622))}) }))
	h.do(made.at().Close(made.StateID))
	o, err := h.tryOpen(at("ai").As(as(5)), toOpenXor("f", nfs4.ShareWrite))
	f.must(err)
	f.want(h.try(with(o.at().As(as(5)), func(c *nc.Compound) { c.Read(o.DelegationID, 0, 1) })), nfs4.ErrAccess)
}

func TestHiddenOpenIsReclaimed(t *testing.T) {
	f := newFixture(t, setup{tick: time.Hour})
	h := f.holder(nc.Callbacks{})
	o, layout := h.create(toOpenXor("f", nfs4.ShareWrite))
	h.writeDirectly(layout, "before")
	f.restart()

	c := f.dial(nc.Config{Owner: "holder"})
	again, err := c.tryOpen(o.at(), nc.OpenArgs{
		Owner: "owner", Access: nfs4.ShareWrite, Want: nfs4.WantOpenXorDelegation, Claim: nfs4.ClaimPrevious, Reclaimed: nfs4.DelegateWrite,
	})
	if f.must(err); again.Delegation != nfs4.DelegateWrite {
		t.Errorf("reclaimed %+v", again.Opened)
	}
	c.ready().do(o.at().Close(again.StateID).DelegReturn(again.DelegationID))
	if ino := f.awaitSeal("f"); ino.Size != 6 {
		t.Errorf("sealed at %d bytes", ino.Size)
	}
}

func TestLayoutThatOutstaysItsDelegationIsRecalled(t *testing.T) {
	f, recalls := newFixture(t, setup{lease: time.Hour, tick: 50 * time.Millisecond}), make(chan nfs4.StateID, 100)
	h := f.holder(nc.Callbacks{LayoutRecall: func(_ nc.Handle, sid nfs4.StateID, _ nfs4.IOMode) nfs4.Status {
		recalls <- sid
		return nfs4.OK
	}})
	o, layout := h.create(toOpenXor("f", nfs4.ShareWrite))
	h.writeDirectly(layout, "direct")
	h.do(o.at().DelegReturn(<-h.recalls))
	h.do(with(o.at(), func(c *nc.Compound) { c.LayoutReturn(<-recalls, nfs4.IOAny) }))
	if ino := f.awaitSeal("f"); ino.Size != 6 {
		t.Errorf("sealed at %d bytes", ino.Size)
	}
}
