package nfs

import (
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"testing"

	"github.com/terracefs/terrace/internal/door"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
	nc "github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/xdr"
)

// Nothing connects to these.
var (
	east    = netip.MustParseAddrPort("192.0.2.1:2049")
	ownPort = netip.MustParseAddrPort("[2001:db8::1]:2305")
)

func referring(t *testing.T) (*fixture, client) {
	f := newFixture(t, setup{shares: []Share{
		{Name: "team", Elsewhere: east}, {Name: "ai"}, {Name: "odd", Elsewhere: ownPort},
		{Name: "secret", Elsewhere: east, Clients: []netip.Prefix{netip.MustParsePrefix("198.51.100.0/24")}},
	}})
	return f, f.connect("a")
}

func (c client) attrsAt(compound *nc.Compound, want ...nfs4.Attr) *nc.Attrs {
	c.t.Helper()
	attrs := compound.GetAttr(want...)
	c.do(compound)
	return attrs
}

func TestAnAbsentShareTellsOnlyWhereItIs(t *testing.T) {
	f, c := referring(t)
	byHandle := func() *nc.Compound { return nc.At(nc.Handle(f.server.handle(f.shares[0].ID.Root() + 7))) }
	for _, enter := range []func() *nc.Compound{func() *nc.Compound { return at("team") }, byHandle} {
		c.do(enter())
		c.do(enter().PutRootFH().Lookup("ai"))
		for _, use := range []func(*nc.Compound){
			func(c *nc.Compound) { c.GetFH() },
			func(c *nc.Compound) { c.GetAttr() },
			func(c *nc.Compound) { c.GetAttr(nfs4.AttrFSID) },
			func(c *nc.Compound) { c.Verify(nc.NewAttrs{Mode: new(uint32(0))}) },
			func(c *nc.Compound) { c.SetAttr(nfs4.AnonymousStateID, nc.NewAttrs{Mode: new(uint32(0))}) },
			func(c *nc.Compound) { c.Lookup("x") },
			func(c *nc.Compound) { c.LookupP() },
			func(c *nc.Compound) { c.SaveFH() },
			func(c *nc.Compound) { c.Access(1) },
			func(c *nc.Compound) { c.ReadDir(0, 4096) },
			func(c *nc.Compound) { c.Open(toOpen("x", nfs4.ShareWrite)) },
			func(c *nc.Compound) { c.Create(nc.CreateArgs{Type: nc.Dir, Name: "x"}) },
			func(c *nc.Compound) { c.Remove("x") },
			func(c *nc.Compound) { c.Rename("x", "y") },
			func(c *nc.Compound) { c.Read(nfs4.AnonymousStateID, 0, 1) },
			func(c *nc.Compound) { c.Write(nfs4.AnonymousStateID, 0, nfs4.FileSync, []byte("x")) },
			func(c *nc.Compound) { c.LayoutGet(nfs4.AnonymousStateID, nfs4.IORead) },
			func(c *nc.Compound) { c.GetXattr("x") },
		} {
			c.expect(with(enter(), use), nfs4.ErrMoved)
		}

		// Linux asks for all of these, and takes an fsid that equals the parent's for a migration.
		got := c.attrsAt(enter(), append(slices.Clone(nc.StatAttrs), nfs4.AttrFSID, nfs4.AttrFSLocations, nfs4.AttrMountedOnFileID)...)
		want := &nc.Locations{Root: []string{"team"}, Places: []nc.Location{{Servers: []string{"192.0.2.1"}, Root: []string{"team"}}}}
		if got.Have != absentAttrs || !reflect.DeepEqual(got.Locations, want) || got.FSID == c.attrsAt(at(), nfs4.AttrFSID).FSID {
			t.Errorf("got %+v at %+v", got, got.Locations)
		}
	}
	if got := c.attrsAt(at("odd"), nfs4.AttrFSLocations).Locations.Places[0].Servers; got[0] != "2001:db8::1.9.1" {
		t.Errorf("a server with its own port is %q", got)
	}
	if got := c.attrsAt(at("ai"), nfs4.AttrFSLocations).Locations; len(got.Places) != 0 {
		t.Errorf("a share that is here is also at %+v", got)
	}
	_, err := c.tryOpen(at(), nc.OpenArgs{Name: "team", Owner: "owner", Access: nfs4.ShareRead})
	c.want(err, nfs4.ErrIsDir) // after which Linux looks it up
}

// An operation that is new must not act on the share that was current before an absent one.
func TestNoOperationIsServedInAnAbsentShare(t *testing.T) {
	_, c := referring(t)
	needNoFile := []nfs4.Op{
		nfs4.OpPutRootFH, nfs4.OpPutPubFH, nfs4.OpRestoreFH, nfs4.OpBackchannelCtl, nfs4.OpTestStateID, nfs4.OpExchangeID,
	}
	for op, run := range operations {
		if run == nil || slices.Contains(needNoFile, nfs4.Op(op)) {
			continue
		}
		zeros := func(w *xdr.Writer) { w.Fixed(make([]byte, 256)) }
		if _, refused := errors.AsType[*nc.OpError](c.try(at("ai").SaveFH().PutRootFH().Lookup("team").Raw(nfs4.Op(op), zeros, nil))); !refused {
			t.Errorf("operation %d was served", op)
		}
	}
}

func TestTheRootListsAbsentShares(t *testing.T) {
	_, c := referring(t)
	list := func(cookie uint64, size uint32, attrs ...nfs4.Attr) *nc.Page {
		compound := at()
		page := compound.ReadDir(cookie, size, attrs...)
		c.do(compound)
		return page
	}
	var names []string
	for page, cookie := new(nc.Page), uint64(0); !page.EOF; cookie = page.Entries[0].Cookie {
		page = list(cookie, 80, nfs4.AttrType, nfs4.AttrRdAttrError, nfs4.AttrMountedOnFileID) // room for one
		e := page.Entries[0]
		if here := e.Name == "ai"; (e.Error == nfs4.ErrMoved) == here || e.Have.Has(nfs4.AttrType) != here || e.Numbers[nfs4.AttrMountedOnFileID] != e.Cookie {
			t.Errorf("listed %+v", e)
		}
		names = append(names, e.Name)
	}
	if !slices.Equal(names, []string{"team", "ai", "odd"}) {
		t.Errorf("listed %q", names)
	}
	if e := list(0, 4096, nfs4.AttrRdAttrError, nfs4.AttrFSLocations).Entries[0]; e.Error != nfs4.OK || len(e.Locations.Places) != 1 {
		t.Errorf("with its location, listed %+v", e)
	}
	c.expect(with(at(), func(c *nc.Compound) { c.ReadDir(0, 4096, nfs4.AttrType) }), nfs4.ErrMoved)
}

func TestReferralsAreForTheSharesClients(t *testing.T) {
	f, c := referring(t)
	c.expect(at("secret"), nfs4.ErrAccess)
	c.expect(nc.At(nc.Handle(f.server.handle(f.shares[3].ID.Root()))), nfs4.ErrAccess)

	user := f.server.Door().Proved(netip.MustParseAddr("127.0.0.1"), namespace.Cred{})
	_, _, err := user.Enter("secret")
	c.want(err, nfs4.ErrAccess)
	_, _, err = user.Enter("team")
	if elsewhere, _ := errors.AsType[*door.Elsewhere](err); elsewhere == nil || elsewhere.Addr != east.Addr() {
		t.Errorf("at a door: %v", err)
	}
	_, err = user.Lookup(t.Context(), namespace.Place{Dir: f.shares[0].ID.Root(), Name: "x"})
	c.want(err, nfs4.ErrMoved)
	if shares := user.Shares(); len(shares) != 1 || shares[0].Name != "ai" {
		t.Errorf("a door has %v", shares)
	}
}

func TestGroupsDifferInOwnerAndNotInScope(t *testing.T) {
	f, c := referring(t)
	f.group = "west"
	f.restart()
	main, west := c.session.Client, f.dial(nc.Config{Owner: "a"}).session.Client
	if main.Server == west.Server || main.Scope != west.Scope || main.Flags&nfs4.ExchangeReferrals == 0 {
		t.Errorf("main says %+v, and west %+v", main, west)
	}
}
