package nfs

import (
	"errors"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
	nc "github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/testenv"
)

func layoutGet(o file, mode nfs4.IOMode) *nc.Compound {
	return with(o.at(), func(c *nc.Compound) { c.LayoutGet(o.StateID, mode) })
}

func (c client) layout(o file, mode nfs4.IOMode) *nc.Layout {
	c.t.Helper()
	compound := o.at()
	layout := compound.LayoutGet(o.StateID, mode)
	c.do(compound)
	return layout
}

func (f *fixture) awaitSeal(name string) (ino *namespace.Inode) {
	f.t.Helper()
	testenv.Eventually(f.t, "the file to be sealed", func() bool {
		f.must(f.server.ns.View(f.shares[0].ID, func(v *namespace.View) (err error) {
			ino, err = v.Resolve(name)
			return err
		}))
		return ino.Intent == nil
	})
	return ino
}

func TestLayoutComesWithTheOpen(t *testing.T) {
	volume := memvol.New()
	c := newFixture(t, setup{volume: volume}).connect("a")
	create := at("ai")
	opened, handle := create.Open(toOpen("f", nfs4.ShareBoth)), create.GetFH()
	rw := create.LayoutGet(nfs4.CurrentStateID, nfs4.IOReadWrite)
	c.do(create)
	o := file{*handle, *opened}
	ro := c.layout(o, nfs4.IORead)
	if !rw.ReturnOnClose || ro.ReturnOnClose || rw.StateID.Seq != 1 || ro.StateID.Seq != 2 {
		t.Errorf("layouts %+v and %+v", rw, ro)
	}

	w, r := rw.Mirrors[0], ro.Mirrors[0]
	_, err := volume.ClientWrite(w.Handle, w.UID, w.GID, []byte("direct"), 0, false)
	c.must(err)
	_, err = volume.ClientRead(r.Handle, r.UID, r.GID, make([]byte, 1), 0)
	c.must(err)
	if _, err := volume.ClientWrite(r.Handle, r.UID, r.GID, []byte("x"), 0, true); !errors.Is(err, memvol.ErrAccess) {
		t.Errorf("a write under the read layout: %v", err)
	}

	info := new(nc.Compound)
	device := info.GetDeviceInfo(w.Device)
	if c.do(info); device.Version != 3 || device.Addresses[0] != volume.Endpoint().Addresses[0] || device.Notifications != nfs4.NewBitmap(1, 2) {
		t.Errorf("the device is %+v", device)
	}
	c.do(o.at().LayoutStats(ro.StateID, w.Device, 1, 6))

	// The hint overshoots, as Linux's does after a truncation.
	commit := o.at()
	size := commit.LayoutCommit(ro.StateID, 1000)
	if c.do(commit); *size != 6 {
		t.Errorf("the new size is %d", *size)
	}
	giveBack := func(sid nfs4.StateID) *nc.Compound {
		return with(o.at(), func(c *nc.Compound) { c.LayoutReturn(sid, nfs4.IOAny) })
	}
	c.expect(giveBack(rw.StateID), nfs4.ErrOldStateID)
	c.do(giveBack(ro.StateID).Close(o.StateID))
	if ino := c.awaitSeal("f"); ino.Size != 6 || c.server.Stats().BytesWritten != 0 {
		t.Errorf("sealed at %d bytes, with %+v", ino.Size, c.server.Stats())
	}
	volume.Crash() // the seal has synced what the client never did
	o = c.open("f", nfs4.ShareRead)
	c.wantText(o, "direct")
	c.expect(layoutGet(o, nfs4.IOReadWrite), nfs4.ErrBadLayout)
}

func TestGrowingASharedFileLeavesNoSpoiltLayout(t *testing.T) {
	f, recalled := newFixture(t, setup{lease: time.Hour, tick: time.Hour}), make(chan string, 100)
	writer := func(name string) (client, file) {
		c := f.dial(nc.Config{Owner: name, Callbacks: nc.Callbacks{
			LayoutRecall: func(nc.Handle, nfs4.StateID, nfs4.IOMode) nfs4.Status {
				recalled <- name
				return nfs4.ErrNoMatchingLayout
			},
		}}).ready()
		o := c.open("f", nfs4.ShareBoth)
		c.layout(o, nfs4.IOReadWrite)
		return c, o
	}
	grower, o := writer("grower")
	if grower.do(o.at().Allocate(o.StateID, 0, 10)); len(recalled) > 0 {
		t.Error("the only writer lost its layout")
	}
	writer("other")
	f.must(<-grower.meanwhile(func() *nc.Compound { return o.at().Allocate(o.StateID, 0, 20) }))
	testenv.Eventually(t, "both layouts to be recalled", func() bool { return len(recalled) >= 2 })
	if first, second := <-recalled, <-recalled; first == second {
		t.Errorf("only the layout of %s was recalled", first)
	}
}

func TestLayoutUnderRecallIsNotRenewed(t *testing.T) {
	f, recalls := newFixture(t, setup{lease: time.Hour}), make(chan nfs4.StateID, 100)
	reader := f.dial(nc.Config{Owner: "reader", Callbacks: nc.Callbacks{
		LayoutRecall: func(_ nc.Handle, sid nfs4.StateID, _ nfs4.IOMode) nfs4.Status {
			recalls <- sid
			return nfs4.OK
		},
	}}).ready()
	writer := f.connect("writer")
	w := writer.open("f", nfs4.ShareBoth)
	writer.write(w, 0, "old")
	r := reader.open("f", nfs4.ShareRead)
	old := reader.layout(r, nfs4.IORead)

	done := make(chan error)
	go func() {
		err := error(nfs4.ErrDelay)
		for errors.Is(err, nfs4.ErrDelay) {
			err = writer.try(with(w.at(), func(c *nc.Compound) { c.SetAttr(w.StateID, nc.NewAttrs{Size: new(int64(0))}) }))
		}
		done <- err
	}()
	sid := <-recalls
	if sid.Seq != old.StateID.Seq+1 {
		t.Errorf("recalled %+v after granting %+v", sid, old.StateID)
	}
	reader.expect(layoutGet(r, nfs4.IORead), nfs4.ErrRecallConflict)
	reader.do(with(r.at(), func(c *nc.Compound) { c.LayoutReturn(old.StateID, nfs4.IOAny) }))
	f.must(<-done)
	if now := reader.layout(r, nfs4.IORead); now.Mirrors[0].Handle == old.Mirrors[0].Handle {
		t.Error("the overwrite reused the old object")
	}
}

func TestClientThatKeepsFailingIsServedByTheMDS(t *testing.T) {
	c := newFixture(t, setup{}).connect("a")
	o := c.open("f", nfs4.ShareBoth)
	for range 3 {
		l := c.layout(o, nfs4.IOReadWrite)
		report := o.at().LayoutError(l.StateID, nc.Fault{Device: l.Mirrors[0].Device, Status: nfs4.ErrIO, Op: nfs4.OpWrite})
		report.LayoutReturn(l.StateID, nfs4.IOAny) // as Linux does: with no errors left to tell
		c.do(report)
	}
	c.expect(layoutGet(o, nfs4.IOReadWrite), nfs4.ErrBadLayout)
	c.write(o, 0, "by the mds")
	c.wantText(o, "by the mds")
}
