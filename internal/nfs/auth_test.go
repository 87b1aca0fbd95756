package nfs

import (
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
	nc "github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/rpc"
)

func TestSharesAdmitWhomTheyShould(t *testing.T) {
	f := newFixture(t, setup{shares: []Share{
		{Name: "ai"},
		{Name: "far", Clients: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}},
		{Name: "fixed", ReadOnly: true},
		{Name: "squashed", RootSquash: new(true)},
	}})
	c := f.connect("a")
	c.expect(at("far"), nfs4.ErrAccess)
	c.expect(nc.At(nc.Handle(f.server.handle(f.shares[1].ID.Root()))), nfs4.ErrAccess)
	list := at()
	page := list.ReadDir(0, 4096)
	if c.do(list); len(page.Entries) != 3 || slices.ContainsFunc(page.Entries, func(e nc.Entry) bool { return e.Name == "far" }) {
		t.Errorf("the root lists %+v", page.Entries)
	}

	_, err := c.tryOpen(at("fixed"), toOpen("f", nfs4.ShareRead))
	c.want(err, nfs4.ErrROFS)
	c.expect(with(at("fixed"), func(c *nc.Compound) { c.SetXattr(nc.XattrEither, "k", "v") }), nfs4.ErrROFS)
	c.expect(with(at("fixed").SaveFH().PutRootFH().Lookup("ai"), func(c *nc.Compound) { c.Rename("a", "b") }), nfs4.ErrXDev)

	for share, want := range map[string]uint32{"ai": 0, "squashed": nobody} {
		create := at(share)
		create.Open(toOpen("f", nfs4.ShareBoth))
		attrs := create.GetAttr()
		if c.do(create); attrs.UID != want || attrs.GID != want {
			t.Errorf("root's file in %s belongs to %d:%d", share, attrs.UID, attrs.GID)
		}
	}
}

func TestStrangerGetsNoClientID(t *testing.T) {
	f := newFixture(t, setup{shares: []Share{{Name: "far", Clients: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}}}})
	_, err := nc.Connect(t.Context(), nc.Config{Addr: f.addr, Owner: "a"})
	f.want(err, nfs4.ErrAccess)
}

func TestModesGuardIO(t *testing.T) {
	c := newFixture(t, setup{}).connect("a")
	o := c.open("f", nfs4.ShareBoth)
	set := func(attrs nc.NewAttrs) *nc.Compound {
		return with(o.at(), func(c *nc.Compound) { c.SetAttr(nfs4.AnonymousStateID, attrs) })
	}
	read := func() *nc.Compound { return with(o.at(), func(c *nc.Compound) { c.Read(nfs4.BypassStateID, 0, 1) }) }
	c.do(set(nc.NewAttrs{Mode: new(uint32(0o6770)), UID: new(uint32(5)), GID: new(uint32(50))}))

	c.expect(read().As(as(6)), nfs4.ErrAccess)
	c.expect(read().As(rpc.Cred{}), nfs4.ErrAccess)
	c.expect(write(o.Handle, nfs4.AnonymousStateID).As(as(6)), nfs4.ErrAccess)
	c.expect(set(nc.NewAttrs{Size: new(int64(0))}).As(as(6)), nfs4.ErrAccess)
	c.expect(set(nc.NewAttrs{Mode: new(uint32(0o777))}).As(as(6, 50)), nfs4.ErrPerm)
	c.do(read().As(as(6, 50)))

	// A write by layout could not clear the setuid bit.
	c.expect(layoutGet(o, nfs4.IOReadWrite).As(as(6, 50)), nfs4.ErrBadLayout)
	written := write(o.Handle, nfs4.AnonymousStateID).As(as(6, 50))
	attrs := written.GetAttr()
	if c.do(written); attrs.Mode != 0o770 {
		t.Errorf("the mode is %o after a write", attrs.Mode)
	}
}

func TestLoopbackActsAsTheSocketsOwner(t *testing.T) {
	me := uint32(os.Geteuid())
	c := newFixture(t, setup{shares: []Share{{Name: "ai", Secure: true}}}).connect("a")
	c.do(at("ai").As(as(me)))
	if me != 0 {
		c.expect(at("ai"), nfs4.ErrPerm)
	}

	conn := c.session.Conn().Conn
	users := localUsers{byConn: map[*rpc.Conn]func() (namespace.Cred, bool){
		conn: func() (namespace.Cred, bool) { return namespace.Cred{UID: 5, GID: 5, Groups: []uint32{5, 50}}, true },
	}}
	if _, ok := users.believe(conn, namespace.Cred{}); ok {
		t.Error("a user may act as root")
	}
	got, ok := users.believe(conn, namespace.Cred{UID: 5, Groups: []uint32{0, 50}})
	if !ok || got.GID != 5 || !slices.Equal(got.Groups, []uint32{50}) {
		t.Errorf("a user who claims group 0 becomes %+v, %v", got, ok)
	}
}

// The kernel shows a closed socket as root's.
func TestClosedSocketHasNoOwner(t *testing.T) {
	conn, err := net.Dial("tcp", newFixture(t, setup{}).addr)
	if err != nil {
		t.Fatal(err)
	}
	local, remote := conn.LocalAddr().(*net.TCPAddr).AddrPort(), conn.RemoteAddr().(*net.TCPAddr).AddrPort()
	if uid, ok := socketOwner(local, remote); !ok || int(uid) != os.Geteuid() {
		t.Errorf("the open socket is %d's, %v", uid, ok)
	}
	_ = conn.Close()
	if uid, ok := socketOwner(local, remote); ok {
		t.Errorf("the closed socket is %d's", uid)
	}
}

func TestUserCannotReachTheirMachinesClient(t *testing.T) {
	f := newFixture(t, setup{})
	kernel := f.connect("host")
	conn, err := nc.Dial(t.Context(), nc.Config{Addr: f.addr, Owner: "host", Verifier: 2, Cred: rootUser})
	f.must(err)
	defer conn.Close()
	f.must(conn.Do(t.Context(), with(new(nc.Compound), func(c *nc.Compound) { c.ExchangeID("other", 1, 0) })))
	f.server.users.mu.Lock()
	for theirs := range f.server.users.byConn {
		if theirs.Remote() == conn.Local() {
			f.server.users.byConn[theirs] = func() (namespace.Cred, bool) { return namespace.Cred{UID: 54321}, true }
		}
	}
	f.server.users.mu.Unlock()

	f.want(conn.Do(t.Context(), with(new(nc.Compound), func(c *nc.Compound) {
		c.CreateSession(kernel.session.Client.ClientID, 2, 0, kernel.session.Fore, kernel.session.Back)
	})), nfs4.ErrStaleClientID)
	_, err = conn.NewSession(t.Context()) // under the same name, as if the machine had restarted
	f.must(err)
	kernel.do(at("ai"))
}

func TestHandlesCannotBeGuessed(t *testing.T) {
	c := newFixture(t, setup{}).connect("a")
	c.open("next", nfs4.ShareRead)
	h := []byte(c.open("f", nfs4.ShareRead).Handle)
	for i := 4; i < len(h); i++ {
		h[i] ^= 1
		c.expect(nc.At(nc.Handle(h)), nfs4.ErrStale)
		h[i] ^= 1
	}
}
