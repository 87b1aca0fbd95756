package nfs

import (
	"sync"
	"testing"
	"testing/synctest"

	"github.com/terracefs/terrace/internal/bubble"
	"github.com/terracefs/terrace/internal/nfs4"
	nc "github.com/terracefs/terrace/internal/nfs4client"
)

func toRead(name string) nc.OpenArgs {
	return nc.OpenArgs{Name: name, Owner: "owner", Access: nfs4.ShareRead}
}

func byHandle(claim uint32) nc.OpenArgs {
	return nc.OpenArgs{Claim: claim, Owner: "owner", Access: nfs4.ShareRead}
}

func makeFolder(parent *nc.Compound, name string, mode uint32) *nc.Compound {
	parent.Create(nc.CreateArgs{Type: nc.Dir, Name: name, Attrs: nc.NewAttrs{Mode: &mode}})
	return parent
}

func (c client) openStatus(folder ...string) file {
	c.t.Helper()
	o, err := c.tryOpen(at(folder...), toRead(statusName))
	c.must(err)
	return o
}

func (c client) attrs(compound *nc.Compound, want ...nfs4.Attr) nc.Attrs {
	c.t.Helper()
	attrs := compound.GetAttr(want...)
	c.do(compound)
	return *attrs
}

func TestEachOpenOfAStatusFileSeesTheCurrentWord(t *testing.T) {
	steward := new(fakeSteward)
	c := newFixture(t, setup{steward: steward, shares: []Share{{Name: "ai", ReadOnly: true}}}).connect("a")
	identity := []nfs4.Attr{nfs4.AttrSize, nfs4.AttrFileID, nfs4.AttrFSID, nfs4.AttrFileHandle, nfs4.AttrMode}
	folder := c.attrs(at("ai"), identity...)
	opens := make(map[string]file)
	for _, word := range []string{"writing", "complete", "safe", "lost"} {
		steward.say(word)
		for _, old := range opens {
			_, err := c.tryOpen(old.at(), byHandle(nfs4.ClaimFH))
			c.want(err, nfs4.ErrNoEnt)
		}
		o := c.openStatus("ai")
		asked := steward.asked.Load()
		got := c.attrs(at("ai", statusName), identity...)
		if got.Size != int64(len(word)+1) || got.Handle == o.Handle || got.Mode != 0o444 || got.FSID != folder.FSID || got.FileID == folder.FileID {
			t.Errorf("%s has %+v in %+v", word, got, folder)
		}
		if c.attrs(at("ai", statusName), identity...).Handle == got.Handle {
			t.Error("two lookups gave one handle, so Linux would not open by name")
		}
		again, err := c.tryOpen(nc.At(got.Handle), byHandle(nfs4.ClaimFH))
		c.must(err)
		c.wantText(again, word+"\n")
		c.expect(layoutGet(again, nfs4.IORead), nfs4.ErrLayoutUnavailable)
		if n := steward.asked.Load() - asked; n != 1 || o.Delegation != nfs4.DelegateNone {
			t.Errorf("lookups, an open and a read asked %d times, with delegation %v", n, o.Delegation)
		}
		c.do(again.at().Close(again.StateID))
		c.wantText(o, word+"\n")
		opens[word] = o
	}

	c.restart()
	c = c.dial(nc.Config{Owner: "a"})
	for word, o := range opens {
		reclaimed, err := c.tryOpen(o.at(), byHandle(nfs4.ClaimPrevious))
		c.must(err)
		c.wantText(reclaimed, word+"\n")
		c.do(o.at().Close(reclaimed.StateID))
	}
}

func TestStatusFileIsReadInPieces(t *testing.T) {
	c := newFixture(t, setup{steward: new(fakeSteward).say("complete")}).connect("a")
	o := c.openStatus("ai")
	read := o.at()
	head, tail, beyond := read.Read(o.StateID, 0, 3), read.Read(o.StateID, 3, 6), read.Read(o.StateID, 1<<63, 6)
	hole := read.SeekNext(o.StateID, 2, true)
	c.do(read)
	if string(head.Bytes) != "com" || head.EOF || string(tail.Bytes) != "plete\n" || !tail.EOF || len(beyond.Bytes) > 0 || hole.Offset != 9 {
		t.Errorf("read %+v, %+v and %+v, with a hole at %+v", head, tail, beyond, hole)
	}
}

func TestStatusFileIsForThoseWhoMayReadAndSearch(t *testing.T) {
	steward := new(fakeSteward).say("safe")
	c := newFixture(t, setup{steward: steward}).connect("a")
	c.do(makeFolder(at("ai"), "d", 0o755))
	o := c.openStatus("ai", "d")
	for mode, want := range map[uint32]nfs4.Status{0o755: nfs4.OK, 0o751: nfs4.ErrAccess, 0o754: nfs4.ErrAccess} {
		c.do(with(at("ai", "d"), func(c *nc.Compound) { c.SetAttr(nfs4.AnonymousStateID, nc.NewAttrs{Mode: &mode}) }))
		_, err := c.tryOpen(at("ai", "d").As(as(7)), toRead(statusName))
		c.want(err, want)
		_, err = c.tryOpen(o.at().As(as(7)), byHandle(nfs4.ClaimFH))
		c.want(err, want)
		c.expect(with(o.at().As(as(7)), func(c *nc.Compound) { c.Read(nfs4.AnonymousStateID, 0, 9) }), want)
	}
}

func TestStatusFileIsNeitherChangedNorInTheWay(t *testing.T) {
	c := newFixture(t, setup{steward: new(fakeSteward).say("safe")}).connect("a")
	c.do(makeFolder(at("ai"), "d", 0o755))
	plain, o := c.open("f", nfs4.ShareRead), c.openStatus("ai", "d")
	inD := func(saved *nc.Compound) *nc.Compound { return saved.SaveFH().PutRootFH().Lookup("ai", "d") }
	guarded := toOpen(statusName, nfs4.ShareRead)
	guarded.How = nfs4.CreateGuarded
	for _, refused := range []struct {
		compound *nc.Compound
		status   nfs4.Status
	}{
		{makeFolder(at("ai", "d"), statusName, 0o755), nfs4.ErrExist},
		{with(at("ai", "d"), func(c *nc.Compound) { c.Open(guarded) }), nfs4.ErrExist},
		{with(at("ai", "d"), func(c *nc.Compound) { c.Open(toOpen(statusName, nfs4.ShareWrite)) }), nfs4.ErrAccess},
		{with(inD(plain.at()), func(c *nc.Compound) { c.Link(statusName) }), nfs4.ErrExist},
		{with(inD(o.at()), func(c *nc.Compound) { c.Link("g") }), nfs4.ErrXDev},
		{with(inD(at("ai")), func(c *nc.Compound) { c.Rename("f", statusName) }), nfs4.ErrPerm},
		{with(inD(at("ai")), func(c *nc.Compound) { c.Rename(statusName, "g") }), nfs4.ErrPerm},
		{with(at("ai", "d"), func(c *nc.Compound) { c.Remove(statusName) }), nfs4.ErrPerm},
		{with(o.at(), func(c *nc.Compound) { c.Write(nfs4.AnonymousStateID, 0, nfs4.FileSync, []byte("x")) }), nfs4.ErrAccess},
		{with(o.at(), func(c *nc.Compound) { c.SetAttr(o.StateID, nc.NewAttrs{Mode: new(uint32(0o666))}) }), nfs4.ErrAccess},
		{with(o.at(), func(c *nc.Compound) { c.GetXattr("x") }), nfs4.ErrNoXattr},
		{o.at().Lookup("x"), nfs4.ErrNotDir},
		{at("ai", "f", statusName), nfs4.ErrNotDir},
		{at(statusName), nfs4.ErrNoEnt},
	} {
		c.expect(refused.compound, refused.status)
	}

	list := at("ai", "d")
	page := list.ReadDir(0, 4096)
	if c.do(list); len(page.Entries) > 0 {
		t.Errorf("the folder lists %+v", page.Entries)
	}
	c.do(with(at("ai").SaveFH(), func(c *nc.Compound) { c.Rename("d", "e") }))
	c.do(with(at("ai"), func(c *nc.Compound) { c.Remove("e") }))
	c.wantText(o, "safe\n")
	_, err := c.tryOpen(o.at(), byHandle(nfs4.ClaimFH))
	c.want(err, nfs4.ErrNoEnt)
	c.do(with(o.at(), func(c *nc.Compound) { c.GetAttr(nfs4.AttrChange) }).Close(o.StateID))
}

func TestPollersShareAnInquiryThatBeganAfterThem(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		steward := (&fakeSteward{hold: make(chan struct{})}).say("safe")
		words := newStatusWords(steward)
		var pollers sync.WaitGroup
		poll := func(want string) {
			pollers.Go(func() {
				if word, err := words.current(t.Context(), 7); err != nil || word.text() != want {
					t.Errorf("got %q (%v), want %q", word.text(), err, want)
				}
			})
		}
		poll("safe\n")
		synctest.Wait()
		steward.say("writing")
		for range 1000 {
			poll("writing\n")
		}
		synctest.Wait()
		close(steward.hold)
		if pollers.Wait(); steward.asked.Load() != 2 || len(words.latest) > 0 {
			t.Errorf("asked %d times, and %d inquiries are left", steward.asked.Load(), len(words.latest))
		}
	})
}
