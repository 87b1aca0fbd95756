package nfs

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/nfs4"
	nc "github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/tiers"
)

func folder(t *testing.T) tiers.Volume {
	t.Helper()
	v, err := tiers.Open(tiers.Spec{Name: "folder", URL: t.TempDir()}, tiers.Marker{Cluster: "test", Volume: 1})
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestHolesAndCopies(t *testing.T) {
	const block = 64 << 10
	for name, test := range map[string]struct {
		volume    tiers.Volume
		firstHole uint64
	}{"folder": {folder(t), block}, "export": {memvol.New(), 3 * block}} {
		t.Run(name, func(t *testing.T) {
			c := newFixture(t, setup{volume: test.volume}).connect("a")
			o, data, hole := c.open("f", nfs4.ShareBoth), strings.Repeat("x", block), strings.Repeat("\x00", block)
			c.write(o, 0, data+data+data)
			c.do(o.at().Deallocate(o.StateID, block, block).Deallocate(o.StateID, 3*block, nfs4.ToEnd))
			c.wantText(o, data+hole+data)

			seek := o.at()
			found := seek.SeekNext(o.StateID, 0, true)
			if c.do(seek); found.Offset != test.firstHole {
				t.Errorf("the first hole is at %d, want %d", found.Offset, test.firstHole)
			}
			c.expect(with(o.at(), func(c *nc.Compound) { c.SeekNext(o.StateID, 3*block, false) }), nfs4.ErrNXIO)

			c.do(o.at().Allocate(o.StateID, 0, block).Allocate(o.StateID, 3*block, block))
			c.wantText(o, data+hole+data+hole)
			c.expect(o.at().Allocate(o.StateID, 1<<63, 1), nfs4.ErrFBig)

			to, copying := c.open("g", nfs4.ShareBoth), o.at()
			copied := copying.SaveFH().PutFH(to.Handle).Copy(o.StateID, to.StateID, 2*block, 1, 10*block)
			if c.do(copying); copied.Count != 2*block {
				t.Errorf("copied %d bytes", copied.Count)
			}
			c.wantText(to, "\x00"+data+hole)
		})
	}
}

func TestVerifierShowsLostWrites(t *testing.T) {
	volume := memvol.New()
	c := newFixture(t, setup{volume: volume}).connect("a")
	o := c.open("f", nfs4.ShareBoth)
	for _, crash := range []bool{false, true} {
		writing, committing := o.at(), o.at()
		written, verifier := writing.Write(o.StateID, 0, nfs4.Unstable, []byte("x")), committing.Commit()
		if c.do(writing); crash {
			volume.Crash()
		}
		if c.do(committing); (written.Verifier != *verifier) != crash {
			t.Errorf("with crash %v, the verifier went from %x to %x", crash, written.Verifier, *verifier)
		}
	}
}

func TestListingsComeInPages(t *testing.T) {
	c := newFixture(t, setup{}).connect("a")
	var want, names, xattrs []string
	for i := range 50 {
		want = append(want, fmt.Sprintf("%02d\xff", i))
		c.do(with(mkdir(want[i]).LookupP(), func(c *nc.Compound) { c.SetXattr(nc.XattrCreate, want[i], "v") }))
	}
	for page, cookie := new(nc.Page), uint64(0); !page.EOF; {
		list := at("ai")
		page = list.ReadDir(cookie, 600, nc.StatAttrs...)
		c.do(list)
		for _, e := range page.Entries {
			names, cookie = append(names, e.Name), e.Cookie
		}
	}
	for page := new(nc.XattrPage); !page.EOF; xattrs = append(xattrs, page.Names...) {
		list := at("ai")
		page = list.ListXattrs(page.Cookie, 60)
		c.do(list)
	}
	if !slices.Equal(names, want) || !slices.Equal(xattrs, want) {
		t.Errorf("listed %q and %q", names, xattrs)
	}
	c.expect(with(at("ai"), func(c *nc.Compound) { c.ReadDir(0, 30) }), nfs4.ErrTooSmall)
}
