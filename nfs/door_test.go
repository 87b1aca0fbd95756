package nfs

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/terracefs/terrace/internal/door"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/namespace"
)

func (f *fixture) visit(uid uint32) door.User {
	return f.server.Door().Proved(netip.MustParseAddr("127.0.0.1"), namespace.Cred{UID: uid, GID: uid})
}

func (f *fixture) place(name string) namespace.Place {
	return namespace.Place{Dir: f.shares[0].ID.Root(), Name: name}
}

func (f *fixture) draft(text string) door.Draft {
	f.t.Helper()
	d, err := f.visit(0).Draft(f.t.Context(), f.shares[0].ID, "/a", 0)
	f.must(err)
	f.must(d.WriteAt(f.t.Context(), []byte(text), 0))
	return d
}

func TestADraftAppearsWholeAndSealed(t *testing.T) {
	f := newFixture(t, setup{})
	ctx, user := t.Context(), f.visit(0)
	first := f.draft("first")
	_, err := user.Lookup(ctx, f.place("a"))
	f.want(err, nfs4.ErrNoEnt)
	old, err := first.Publish(ctx, f.place("a"), namespace.Changes{}, nil)
	f.must(err)
	first.Discard()
	reader, _, err := user.Open(ctx, old.ID)
	f.must(err)
	defer reader.Close()
	_, _, err = f.visit(1000).Open(ctx, old.ID)
	f.want(err, nfs4.ErrAccess)

	second, refusal := f.draft("second"), errors.New("no")
	_, err = second.Publish(ctx, f.place("a"), namespace.Changes{}, func(_ *namespace.Tx, _, was *namespace.Inode) error {
		if was.ID != old.ID {
			t.Errorf("file %#x would be replaced, want %#x", was.ID, old.ID)
		}
		return refusal
	})
	if !errors.Is(err, refusal) {
		t.Fatalf("a refused draft gave %v", err)
	}
	fresh, err := second.Publish(ctx, f.place("a"), namespace.Changes{}, nil)
	if f.must(err); !fresh.SealedAt(1) || fresh.Size != 6 {
		t.Errorf("published %+v", fresh)
	}
	c := f.connect("gpu1")
	c.wantText(c.open("a", nfs4.ShareRead), "second")
	buf := make([]byte, 16)
	if n, err := reader.ReadAt(ctx, buf, 0); string(buf[:n]) != "first" {
		t.Errorf("the replaced file reads %q, %v", buf[:n], err)
	}
	_, err = f.draft("").Publish(ctx, f.place("empty"), namespace.Changes{}, nil)
	f.must(err)
	c.wantText(c.open("empty", nfs4.ShareRead), "")
}

func TestAProvedCallerIsStillSquashedAndListed(t *testing.T) {
	f := newFixture(t, setup{shares: []Share{{Name: "ai", Secure: true, Clients: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}}}})
	_, cred, err := f.server.Door().Proved(netip.MustParseAddr("::ffff:192.0.2.1"), namespace.Cred{}).Enter("ai")
	if f.must(err); cred.UID != nobody {
		t.Errorf("root came in as %d", cred.UID)
	}
	_, err = f.visit(0).Stat(t.Context(), f.shares[0].ID.Root())
	f.want(err, nfs4.ErrAccess)
	if shares := f.visit(0).Shares(); len(shares) > 0 {
		t.Errorf("a stranger sees %v", shares)
	}
}
