package nfs

import (
	"errors"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/nfs4"
	nc "github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/testenv"
)

func write(h nc.Handle, sid nfs4.StateID) *nc.Compound {
	return with(nc.At(h), func(c *nc.Compound) { c.Write(sid, 0, nfs4.FileSync, []byte("x")) })
}

func getAttr(c *nc.Compound) *nc.Compound { return with(c, func(c *nc.Compound) { c.GetAttr() }) }

func TestShareReservations(t *testing.T) {
	f := newFixture(t, setup{})
	a, b := f.connect("a"), f.connect("b")
	args := toOpen("f", nfs4.ShareRead)
	args.Deny = nfs4.ShareWrite
	o, err := a.tryOpen(at("ai"), args)
	f.must(err)

	_, err = b.tryOpen(at("ai"), toOpen("f", nfs4.ShareWrite))
	f.want(err, nfs4.ErrShareDenied)
	b.expect(write(o.Handle, nfs4.AnonymousStateID), nfs4.ErrLocked)
	b.expect(write(o.Handle, o.StateID), nfs4.ErrBadStateID)
	a.expect(write(o.Handle, o.StateID), nfs4.ErrOpenMode)

	a.do(with(o.at(), func(c *nc.Compound) { c.OpenDowngrade(o.StateID, nfs4.ShareRead, 0) }))
	a.expect(o.at().Close(o.StateID), nfs4.ErrOldStateID)
	b.open("f", nfs4.ShareWrite)
}

func TestExclusiveCreateKnowsItsOwnFile(t *testing.T) {
	c := newFixture(t, setup{}).connect("a")
	args := toOpen("f", nfs4.ShareBoth)
	args.How, args.Verifier = nfs4.CreateExclusive41, 7
	first, err := c.tryOpen(at("ai"), args)
	c.must(err)
	if again, err := c.tryOpen(at("ai"), args); err != nil || again.Handle != first.Handle {
		t.Errorf("the same create again: %v", err)
	}
	_, err = c.tryOpen(at("ai").As(as(5)), args)
	c.want(err, nfs4.ErrExist)
	args.Verifier++
	_, err = c.tryOpen(at("ai"), args)
	c.want(err, nfs4.ErrExist)
}

func TestOpenFileOutlivesItsName(t *testing.T) {
	f := newFixture(t, setup{})
	a := f.connect("a")
	o := a.open("f", nfs4.ShareBoth)
	f.connect("b").do(with(at("ai"), func(c *nc.Compound) { c.Remove("f") }))
	a.write(o, 0, "still here")
	a.wantText(o, "still here")
	a.do(o.at().Close(o.StateID))
	testenv.Eventually(t, "the file to go", func() bool { return errors.Is(a.try(getAttr(o.at())), nfs4.ErrStale) })
}

// delegated returns a client that holds a delegation on the file "f", and its recalls.
func (f *fixture) delegated(access nfs4.Share, callbacks nc.Callbacks) (client, file, <-chan nfs4.StateID) {
	f.t.Helper()
	recalls := make(chan nfs4.StateID, 100)
	callbacks.Recall = func(_ nc.Handle, sid nfs4.StateID) nfs4.Status {
		recalls <- sid
		return nfs4.OK
	}
	c, args := f.dial(nc.Config{Owner: "holder", Callbacks: callbacks}).ready(), toOpen("f", access)
	args.Want = 0
	o, err := c.tryOpen(at("ai"), args)
	if want := nfs4.Delegation(min(access, 2)); err != nil || o.Delegation != want {
		f.t.Fatalf("got delegation %d and %v, want %d", o.Delegation, err, want)
	}
	return c, o, recalls
}

func TestChangesWaitForDelegations(t *testing.T) {
	for name, build := range map[string]func(*nc.Compound){
		"open":     func(c *nc.Compound) { c.Open(toOpen("f", nfs4.ShareWrite)) },
		"write":    func(c *nc.Compound) { c.Lookup("f").Write(nfs4.AnonymousStateID, 0, nfs4.FileSync, []byte("x")) },
		"chmod":    func(c *nc.Compound) { c.Lookup("f").SetAttr(nfs4.AnonymousStateID, nc.NewAttrs{Mode: new(uint32(0))}) },
		"setxattr": func(c *nc.Compound) { c.Lookup("f").SetXattr(nc.XattrEither, "k", "v") },
		"remove":   func(c *nc.Compound) { c.Remove("f") },
		"rename":   func(c *nc.Compound) { c.SaveFH().Rename("f", "g") },
		"link":     func(c *nc.Compound) { c.Lookup("f").SaveFH().PutRootFH().Lookup("ai").Link("g") },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, setup{lease: time.Hour})
			holder, o, recalls := f.delegated(nfs4.ShareRead, nc.Callbacks{})
			other, done := f.connect("other"), make(chan error, 1)
			other.open("f", nfs4.ShareRead)
			go func() {
				err := error(nfs4.ErrDelay)
				for errors.Is(err, nfs4.ErrDelay) {
					err = other.try(with(at("ai"), build))
				}
				done <- err
			}()
			select {
			case err := <-done:
				t.Fatalf("it ended before the recall: %v", err)
			case sid := <-recalls:
				holder.do(o.at().DelegReturn(sid))
			}
			f.must(<-done)
		})
	}
}

func TestIgnoredRecallEndsInRevocation(t *testing.T) {
	f := newFixture(t, setup{lease: 2 * time.Second})
	holder, o, _ := f.delegated(nfs4.ShareBoth, nc.Callbacks{})
	holder.renew()
	other := f.connect("other")
	testenv.Eventually(t, "the open to succeed", func() bool {
		_, err := other.tryOpen(at("ai"), toOpen("f", nfs4.ShareRead))
		return err == nil
	})
	holder.expect(write(o.Handle, o.DelegationID), nfs4.ErrDelegRevoked)
	for _, want := range []uint32{nfs4.SeqRecallableRevoked, 0} {
		free := new(nc.Compound).FreeStateID(o.DelegationID)
		if _ = holder.try(free); free.Sequenced.Flags != want {
			t.Errorf("flags %#x, want %#x", free.Sequenced.Flags, want)
		}
	}
}

func TestStatAsksTheHolderOfAWriteDelegation(t *testing.T) {
	f := newFixture(t, setup{})
	_, o, _ := f.delegated(nfs4.ShareBoth, nc.Callbacks{
		GetAttr: func(nc.Handle) (uint64, int64, nfs4.Status) { return 1 << 63, 12345, nfs4.OK },
	})
	compound := o.at()
	attrs := compound.GetAttr()
	if f.connect("other").do(compound); attrs.Size != 12345 {
		t.Errorf("size %d", attrs.Size)
	}
}

func TestClosedFileIsSealedDespiteItsDelegation(t *testing.T) {
	f := newFixture(t, setup{lease: time.Hour})
	holder, o, recalls := f.delegated(nfs4.ShareBoth, nc.Callbacks{})
	holder.write(o, 0, "x")
	holder.do(o.at().Close(o.StateID))
	holder.do(o.at().DelegReturn(<-recalls))
	f.awaitSeal("f")
}

func TestRenameOverAFileThatLinuxMovedAside(t *testing.T) {
	c := newFixture(t, setup{}).connect("a")
	for name, text := range map[string]string{"f": "old", "tmp": "newer"} {
		o := c.open(name, nfs4.ShareBoth)
		c.write(o, 0, text)
		c.do(o.at().Close(o.StateID))
		c.awaitSeal(name)
	}
	c.do(with(at("ai").SaveFH(), func(c *nc.Compound) {
		c.Rename("f", ".nfs0001")
		c.Rename("tmp", "f")
		c.Remove(".nfs0001")
	}))
	if kept := c.awaitSeal("f").Kept; kept == nil || kept.Size != 3 {
		t.Errorf("kept %+v", kept)
	}
}

func TestOpenThatRacesARenameOverGetsALastingFile(t *testing.T) {
	f := newFixture(t, setup{})
	publisher, reader, done := f.connect("publisher"), f.connect("reader"), make(chan error, 1)
	publish := func() error {
		c := at("ai").SaveFH()
		c.Open(toOpen("tmp", nfs4.ShareRead))
		c.Close(nfs4.CurrentStateID).RestoreFH().Rename("tmp", "f")
		return publisher.try(c)
	}
	f.must(publish())
	go func() {
		var err error
		for i := 0; i < 100 && err == nil; i++ {
			err = publish()
		}
		done <- err
	}()
	for len(done) == 0 {
		o := reader.open("f", nfs4.ShareRead)
		reader.do(mkdir("sync").LookupP())
		reader.do(with(at("ai"), func(c *nc.Compound) { c.Remove("sync") }))
		reader.do(getAttr(o.at()).Close(o.StateID))
	}
	f.must(<-done)
}
