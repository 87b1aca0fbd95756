package nfs

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/nfs4"
	nc "github.com/terracefs/terrace/internal/nfs4client"
)

func withQuota(t *testing.T, bytes int64, volume *memvol.Volume) *fixture {
	steward := &fakeSteward{quota: bytes}
	f := newFixture(t, setup{steward: steward, volume: volume, tick: 10 * time.Millisecond})
	steward.ns.Store(f.server.ns)
	return f
}

func writeOf(o file, offset uint64, text string) *nc.Compound {
	return with(o.at(), func(c *nc.Compound) { c.Write(o.StateID, offset, nfs4.Unstable, []byte(text)) })
}

func resize(o file, size int64) *nc.Compound {
	return with(o.at(), func(c *nc.Compound) { c.SetAttr(o.StateID, nc.NewAttrs{Size: &size}) })
}

func TestFileQuotaIsExact(t *testing.T) {
	const limit = 6 // with the share's top folder
	c := newFixture(t, setup{shares: []Share{{Name: "ai", MaxFiles: limit}}}).connect("a")
	o := c.open("f", nfs4.ShareBoth)
	var made atomic.Int64
	var creators sync.WaitGroup
	for i := range 3 * limit {
		creators.Go(func() {
			if err := c.try(makeFolder(at("ai"), fmt.Sprint(i), 0o755)); err == nil {
				made.Add(1)
			} else if !errors.Is(err, nfs4.ErrDQuot) {
				t.Error(err)
			}
		})
	}
	creators.Wait()
	df := c.attrs(at("ai"), nfs4.AttrFilesTotal, nfs4.AttrFilesFree).Numbers
	if made.Load() != limit-2 || df[nfs4.AttrFilesTotal] != limit || df[nfs4.AttrFilesFree] != 0 {
		t.Errorf("made %d folders, and df shows %v", made.Load(), df)
	}
	_, err := c.tryOpen(at("ai"), toOpen("g", nfs4.ShareBoth))
	c.want(err, nfs4.ErrDQuot)
	c.expect(at("ai", "g"), nfs4.ErrNoEnt)
	c.expect(makeFolder(at("ai"), "f", 0o755), nfs4.ErrExist)

	c.do(o.at().Close(c.open("f", nfs4.ShareBoth).StateID))
	c.do(with(at("ai"), func(c *nc.Compound) { c.Remove("f") }))
	c.open("g", nfs4.ShareBoth)
}

func TestByteQuotaStopsOnlyGrowth(t *testing.T) {
	c := withQuota(t, 10, memvol.New()).connect("a")
	o, other := c.open("f", nfs4.ShareBoth), c.open("g", nfs4.ShareBoth)
	c.write(o, 0, "123456")
	if df := c.attrs(at("ai"), nfs4.AttrSpaceTotal, nfs4.AttrSpaceAvail); df.SpaceTotal != 10 || df.SpaceAvail != 4 {
		t.Errorf("df shows %+v", df)
	}
	c.expect(resize(o, 11), nfs4.ErrDQuot)
	c.write(o, 6, "7890")

	c.expect(writeOf(o, 9, "ab"), nfs4.ErrDQuot)
	c.expect(o.at().Allocate(o.StateID, 8, 3), nfs4.ErrDQuot)
	c.expect(with(o.at().SaveFH().PutFH(other.Handle), func(c *nc.Compound) { c.Copy(o.StateID, other.StateID, 0, 0, 1) }), nfs4.ErrDQuot)
	c.expect(layoutGet(o, nfs4.IOReadWrite), nfs4.ErrBadLayout)

	c.layout(o, nfs4.IORead)
	c.write(o, 8, "ab")
	c.do(o.at().Allocate(o.StateID, 0, 10))
	c.wantText(o, "12345678ab")
	c.do(resize(o, 4))
	c.write(other, 0, "room")
}

func TestWriterByLayoutIsStoppedAtTheQuota(t *testing.T) {
	volume, recalls := memvol.New(), make(chan nfs4.StateID, 100)
	c := withQuota(t, 10, volume).dial(nc.Config{Owner: "a", Callbacks: nc.Callbacks{
		LayoutRecall: func(_ nc.Handle, sid nfs4.StateID, _ nfs4.IOMode) nfs4.Status {
			recalls <- sid
			return nfs4.OK
		},
	}}).ready()
	o := c.open("f", nfs4.ShareBoth)
	m := c.layout(o, nfs4.IOReadWrite).Mirrors[0]
	_, err := volume.ClientWrite(m.Handle, m.UID, m.GID, []byte("past the quota"), 0, true)
	c.must(err)
	sid := <-recalls // with no LAYOUTCOMMIT
	c.do(with(o.at(), func(c *nc.Compound) { c.LayoutReturn(sid, nfs4.IOAny) }))

	c.expect(layoutGet(o, nfs4.IOReadWrite), nfs4.ErrBadLayout)
	c.expect(writeOf(o, 14, "!"), nfs4.ErrDQuot)
	c.write(o, 0, "over")
	c.wantText(o, "over the quota")
	if df := c.attrs(at("ai"), nfs4.AttrSpaceFree); df.SpaceFree != 0 {
		t.Errorf("df shows %d bytes free", df.SpaceFree)
	}
}
