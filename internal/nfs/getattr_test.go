package nfs

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/nfs4"
	nc "github.com/terracefs/terrace/internal/nfs4client"
)

// told is what a reply says of a file's contents.
type told struct {
	change, size bool
	bytes        int64
}

func (c client) tell(compound *nc.Compound) told {
	c.t.Helper()
	got := compound.GetAttr(nfs4.AttrChange, nfs4.AttrSize)
	c.do(compound)
	return told{got.Have.Has(nfs4.AttrChange), got.Have.Has(nfs4.AttrSize), got.Size}
}

func (c client) wantTold(after string, compound *nc.Compound, want told) {
	c.t.Helper()
	if got := c.tell(compound); got != want {
		c.t.Errorf("after %s the client is told %+v, want %+v", after, got, want)
	}
}

// writer opens "f", and writes to it by layout with no LAYOUTCOMMIT.
func (f *fixture) writer(name, text string) (client, file, *nc.Layout) {
	f.t.Helper()
	c := f.connect(name)
	o := c.open("f", nfs4.ShareBoth)
	layout := c.layout(o, nfs4.IOReadWrite)
	c.writeDirectly(layout, text)
	return c, o, layout
}

func commitUpTo(o file, layout *nc.Layout, end int64) *nc.Compound {
	return with(o.at(), func(c *nc.Compound) { c.LayoutCommit(layout.StateID, end) })
}

func reopen() *nc.Compound {
	return with(at("ai"), func(c *nc.Compound) { c.Open(toOpen("f", nfs4.ShareRead)) })
}

// Linux adopts any size that it is told while it has no dirty pages, and appends there.
func TestWriterIsToldOfItsOwnWrites(t *testing.T) {
	text := "some"
	c, o, layout := newFixture(t, setup{tick: time.Hour}).writer("writer", text)
	for _, call := range []struct {
		name     string
		compound *nc.Compound
	}{
		{"PUTFH", o.at()},
		{"LOOKUP", at("ai", "f")},
		{"OPEN", reopen()},
		{"SETATTR", with(o.at(), func(c *nc.Compound) { c.SetAttr(nfs4.AnonymousStateID, nc.NewAttrs{Mode: new(uint32(0o600))}) })},
		{"LAYOUTRETURN", with(o.at(), func(c *nc.Compound) { c.LayoutReturn(layout.StateID, nfs4.IOAny) })},
	} {
		text += " more"
		c.writeDirectly(layout, text)
		c.wantTold(call.name, call.compound, told{true, true, int64(len(text))})
	}
}

func TestListingHasNoSizeOrHandleOfAFileBeingWritten(t *testing.T) {
	c, _, _ := newFixture(t, setup{tick: time.Hour}).writer("writer", "some")
	listing := at("ai")
	page := listing.ReadDir(0, 4096, nfs4.AttrSize, nfs4.AttrFileHandle, nfs4.AttrFileID)
	if c.do(listing); page.Entries[0].Have != nfs4.NewBitmap(nfs4.AttrFileID) {
		t.Errorf("the entry is %+v", page.Entries[0])
	}
}

func TestNoSizeFollowsWhatAWriteCanOvertake(t *testing.T) {
	f := newFixture(t, setup{tick: time.Hour})
	c, o, layout := f.writer("writer", "some")
	c.wantTold("committing the last byte", commitUpTo(o, layout, 4), told{change: true})
	c.wantTold("committing less", commitUpTo(o, layout, 3), told{})
	tag := func() *nc.Compound { return with(o.at(), func(c *nc.Compound) { c.SetXattr(0, "name", "value") }) }
	c.wantTold("SETXATTR", tag(), told{})
	f.writer("other", "same")
	c.wantTold("SETXATTR beside another writer", tag(), told{true, true, 4})
	c.wantTold("committing beside another writer", commitUpTo(o, layout, 4), told{})
}

func TestChangeAttributePromisesNoOrder(t *testing.T) {
	ask := at("ai")
	got := ask.GetAttr(nfs4.AttrChangeAttrType)
	if newFixture(t, setup{}).connect("a").do(ask); got.Numbers[nfs4.AttrChangeAttrType] != 4 {
		t.Errorf("change_attr_type is %v, want NFS4_CHANGE_TYPE_IS_UNDEFINED", got.Numbers)
	}
}

func TestSizeIsTrueOnAFullMetadataDisk(t *testing.T) {
	f := newFixture(t, setup{tick: time.Hour})
	c, _, _ := f.writer("writer", "some")
	f.full.Store(true)
	defer f.full.Store(false)
	c.wantTold("OPEN", reopen(), told{true, true, 4})
}

func TestWhoeverMayAppendWaitsForTheSize(t *testing.T) {
	volume := memvol.New()
	f := newFixture(t, setup{tick: time.Hour, volume: volume})
	reader := f.connect("reader")
	r := reader.open("f", nfs4.ShareRead)
	f.writer("writer", "some")
	ino, err := f.visit(0).Lookup(t.Context(), f.place("f"))
	f.must(err)
	f.writer("another", "some more")

	volume.SetDown(true)
	defer volume.SetDown(false)
	reader.expect(with(r.at(), func(c *nc.Compound) { c.GetAttr(nfs4.AttrSize) }), nfs4.ErrDelay)
	reader.wantTold("LOOKUP", at("ai", "f"), told{})
	if got := f.connect("onlooker").tell(r.at()); !got.size {
		t.Errorf("a client with no open is told %+v", got)
	}
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = f.visit(0).Stat(impatient, ino.ID)
	f.want(err, nfs4.ErrDelay)
}

func TestDirectClientWaitsForTheSizeToo(t *testing.T) {
	volume := memvol.New()
	f := newFixture(t, setup{tick: time.Hour, volume: volume})
	f.writer("writer", "some")
	config := nc.Config{Addr: f.addr, Cred: rootUser, Owner: "direct"}
	mount, err := nc.Mount(t.Context(), nc.Options{Config: config, Root: "ai", Patience: 2 * time.Second})
	f.must(err)
	defer mount.Abandon()
	_, err = mount.Open(t.Context(), "f", os.O_RDONLY, 0)
	f.must(err)
	volume.SetDown(true)
	defer volume.SetDown(false)
	if attrs, err := mount.Stat(t.Context(), "f"); err == nil {
		t.Errorf("a file of 4 bytes has %d", attrs.Size)
	}
}
