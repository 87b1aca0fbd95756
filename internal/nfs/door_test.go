package nfs

import (
	"context"
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/door"
	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
	nc "github.com/terracefs/terrace/internal/nfs4client"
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
	old, err := first.Publish(ctx, f.place("a"), namespace.Changes{Mode: new(uint32(0o711))}, nil)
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

func TestADraftThatLostBytesIsNeverPublished(t *testing.T) {
	f := newFixture(t, setup{})
	d := f.draft("unsynced")
	f.volume.(*memvol.Volume).Crash()
	for range 2 {
		_, err := d.Publish(t.Context(), f.place("a"), namespace.Changes{}, nil)
		f.want(err, nfs4.ErrIO)
	}
	_, err := f.visit(0).Lookup(t.Context(), f.place("a"))
	f.want(err, nfs4.ErrNoEnt)
	d.Discard()
}

// tenBytes is a quota that never shrinks.
type tenBytes struct{ Steward }

func (tenBytes) Allowance(namespace.ShareID, namespace.VolumeID) int64 { return 10 }

func TestDraftsShareTheQuota(t *testing.T) {
	f := newFixture(t, setup{steward: tenBytes{}})
	first, second := f.draft("sixsix"), f.draft("")
	f.want(second.WriteAt(t.Context(), []byte("sixsix"), 0), nfs4.ErrDQuot)
	first.Discard()
	f.must(second.WriteAt(t.Context(), []byte("sixsix"), 0))
}

// impatient makes a call that would wait fail at once.
func impatient() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func TestEachWayInRecallsADelegation(t *testing.T) {
	for name, use := range map[string]func(context.Context, *fixture, namespace.ID) error{
		"read": func(ctx context.Context, f *fixture, id namespace.ID) error {
			_, _, err := f.visit(0).Read(ctx, id, make([]byte, 1), 0)
			return err
		},
		"write": func(ctx context.Context, f *fixture, id namespace.ID) error {
			_, err := f.visit(0).Write(ctx, id, []byte("x"), 0, true)
			return err
		},
		"open": func(ctx context.Context, f *fixture, id namespace.ID) error {
			_, _, err := f.visit(0).Open(ctx, id)
			return err
		},
		"chmod": func(ctx context.Context, f *fixture, id namespace.ID) error {
			return f.visit(0).SetAttr(ctx, id, namespace.Changes{Mode: new(uint32(0o600))}, nil)
		},
		"replace": func(ctx context.Context, f *fixture, _ namespace.ID) error {
			_, err := f.draft("x").Publish(ctx, f.place("a"), namespace.Changes{}, nil)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, setup{})
			ino, err := f.draft("text").Publish(t.Context(), f.place("a"), namespace.Changes{}, nil)
			f.must(err)
			h, args := f.holder(nc.Callbacks{}), toOpen("a", nfs4.ShareBoth)
			args.Want = 0
			o, err := h.tryOpen(at("ai"), args)
			f.must(err)
			f.want(use(impatient(), f, ino.ID), nfs4.ErrDelay)
			h.do(o.at().DelegReturn(<-h.recalls))
			f.must(use(t.Context(), f, ino.ID))
		})
	}
}

func TestGatewaysWaitOnlyForOthersToReclaim(t *testing.T) {
	f := newFixture(t, setup{lease: time.Minute})
	ino, err := f.visit(0).Create(t.Context(), f.place("a"), namespace.NewFile{Type: namespace.Regular})
	f.must(err)
	write := func(ctx context.Context) error {
		_, err := f.visit(0).Write(ctx, ino.ID, []byte("x"), 0, true)
		return err
	}
	f.must(write(t.Context()))
	if f.restart(); f.server.Stats().Grace {
		t.Fatal("a gateway was remembered as a client")
	}
	f.connect("gpu1")
	f.restart()
	f.want(write(impatient()), nfs4.ErrGrace)
	f.connect("gpu1")
	f.must(write(t.Context()))
}
