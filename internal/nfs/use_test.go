package nfs

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
	nc "github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/testenv"
)

type useCounter struct{ used, held atomic.Int64 }

func (u *useCounter) Used(namespace.ID, string) { u.used.Add(1) }
func (u *useCounter) Held(ids []namespace.ID)   { u.held.Add(int64(len(ids))) }

func TestReadsAreObserved(t *testing.T) {
	uses := new(useCounter)
	c := newFixture(t, setup{observer: uses}).connect("a")
	var seen []int64
	note := func() { seen = append(seen, uses.used.Swap(0)) }

	c.write(c.open("f", nfs4.ShareWrite), 0, "bytes")
	note()
	o := c.open("f", nfs4.ShareRead)
	note()
	c.wantText(o, "bytes")
	note()
	get := o.at()
	layout := get.LayoutGet(o.StateID, nfs4.IORead)
	c.do(get)
	note()
	c.do(o.at().LayoutStats(layout.StateID, layout.Mirrors[0].Device, 5, 0))
	note()
	if want := []int64{0, 1, 1, 1, 1}; !slices.Equal(seen, want) {
		t.Errorf("write, open, read, layout and statistics count as %v uses, want %v", seen, want)
	}
}

func TestDelegationsAreObserved(t *testing.T) {
	uses := new(useCounter)
	f := newFixture(t, setup{observer: uses, lease: 200 * time.Millisecond})
	c := f.connect("a")
	c.do(with(at("ai"), func(open *nc.Compound) {
		args := toOpen("f", nfs4.ShareRead)
		args.Want = 0
		open.Open(args)
	}))
	testenv.Eventually(t, "the delegation to be reported", func() bool {
		c.renew()
		return uses.held.Load() > 0
	})
}
