package nfs

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
	nc "github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/tiers"
)

var rootUser = rpc.Cred{Flavor: rpc.AuthSys}

func as(uid uint32, groups ...uint32) rpc.Cred {
	return rpc.Cred{Flavor: rpc.AuthSys, UID: uid, GID: uid, Groups: groups}
}

// setup says what a test's server has. The zero value is one share, "ai", on one export.
type setup struct {
	lease    time.Duration
	shares   []Share
	volume   tiers.Volume
	observer Observer
	steward  Steward
	tick     time.Duration
	times    bool
	group    string
}

// fixture is a server with one volume and no policies.
type fixture struct {
	setup
	t      testing.TB
	store  kv.Store
	server *Server
	addr   string
	stop   func()
	full   atomic.Bool // the metadata disk
}

// newestVolume places every file on the volume that was added last.
type newestVolume struct{ *tiers.Set }

func (p newestVolume) Place(_ namespace.ShareID, _ []string, _ string, _ int64, avoid ...namespace.VolumeID) (namespace.VolumeID, error) {
	if len(avoid) > 0 {
		return 0, tiers.ErrFull
	}
	all := p.All()
	return namespace.VolumeID(all[len(all)-1].ID), nil
}

func newFixture(t testing.TB, s setup) *fixture {
	t.Helper()
	if s.shares == nil {
		s.shares = []Share{{Name: "ai"}}
	}
	if s.volume == nil {
		s.volume = memvol.New()
	}
	f := &fixture{setup: s, t: t}
	dir, err := os.MkdirTemp("", "nfs") // not t.TempDir, as a fuzz target's server outlives one test
	f.must(err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	store, err := kv.OpenBolt(filepath.Join(dir, "db"), kv.BoltOptions{Failpoint: func(step string) error {
		if step == "commit" && f.full.Load() {
			return kv.ErrFull
		}
		return nil
	}})
	f.must(err)
	f.store = store
	f.start()
	t.Cleanup(func() {
		f.stop()
		for _, share := range f.shares {
			f.must(f.server.ns.View(share.ID, func(v *namespace.View) error {
				v.Check(func(fault string) { t.Error(fault) })
				return nil
			}))
		}
		f.must(store.Close())
	})
	return f
}

func (f *fixture) start() {
	f.t.Helper()
	ns, err := namespace.Open(f.store, time.Now)
	f.must(err)
	for i := range f.shares {
		share, err := ns.AddShare(f.shares[i].Name)
		f.must(err)
		f.shares[i].ID = share.ID
	}
	log := slog.New(slog.DiscardHandler)
	volumes := tiers.NewSet(tiers.SetOptions{Log: log})
	volumes.Add(1, tiers.Spec{Name: "gpu1", Host: "gpu1", Tier: tiers.NVMe}, f.volume, false)
	volumes.Settle(f.t.Context())
	f.server, err = New(Options{
		Namespace: ns, Volumes: volumes, Shares: f.shares, Placer: newestVolume{volumes}, Observer: f.observer,
		Steward: f.steward, Tick: f.tick, DelegateTimes: f.times, Lease: f.lease, Group: f.group, Log: log,
	})
	f.must(err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	f.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { _ = f.server.Serve(ctx, l) })
	f.addr, f.stop = l.Addr().String(), func() {
		cancel()
		serving.Wait()
		volumes.Close()
	}
}

func (f *fixture) restart() {
	f.stop()
	f.start()
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) want(err error, status nfs4.Status) {
	f.t.Helper()
	if status == nfs4.OK && err != nil || status != nfs4.OK && !errors.Is(err, status) {
		f.t.Fatalf("got %v, want %v", err, status)
	}
}

// client sends what a test tells it to, and nothing else.
type client struct {
	*fixture
	session *nc.Session
}

// dial connects a client that may still reclaim.
func (f *fixture) dial(config nc.Config) client {
	f.t.Helper()
	if config.Addr = f.addr; config.Cred.Flavor == rpc.AuthNone {
		config.Cred = rootUser
	}
	session, err := nc.Connect(f.t.Context(), config)
	f.must(err)
	f.t.Cleanup(session.Close)
	return client{f, session}
}

func (f *fixture) connect(owner string) client {
	f.t.Helper()
	return f.dial(nc.Config{Owner: owner}).ready()
}

func (c client) ready() client {
	c.t.Helper()
	c.do(new(nc.Compound).ReclaimComplete())
	return c
}

func (c client) try(compound *nc.Compound) error { return c.session.Do(c.t.Context(), compound) }

func (c client) do(compound *nc.Compound) {
	c.t.Helper()
	c.must(c.try(compound))
}

func (c client) expect(compound *nc.Compound, status nfs4.Status) {
	c.t.Helper()
	c.want(c.try(compound), status)
}

// renew keeps the lease alive until the test ends.
func (c client) renew() client {
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for tick := time.Tick(c.lease / 10); c.try(new(nc.Compound)) == nil; {
			<-tick
		}
	})
	c.t.Cleanup(renewing.Wait)
	return c
}

func at(names ...string) *nc.Compound { return new(nc.Compound).PutRootFH().Lookup(names...) }

// file is an open.
type file struct {
	nc.Handle
	nc.Opened
}

func (o file) at() *nc.Compound { return nc.At(o.Handle) }

func (c client) tryOpen(compound *nc.Compound, args nc.OpenArgs) (file, error) {
	opened, handle := compound.Open(args), compound.GetFH()
	err := c.try(compound)
	return file{*handle, *opened}, err
}

func toOpen(name string, access nfs4.Share) nc.OpenArgs {
	return nc.OpenArgs{
		Name: name, Owner: "owner", Access: access, Want: nfs4.WantNone, Create: true, Attrs: nc.NewAttrs{Mode: new(uint32(0o644))},
	}
}

// open opens a file in the share "ai", creating it if need be, and declines delegations.
func (c client) open(name string, access nfs4.Share) file {
	c.t.Helper()
	o, err := c.tryOpen(at("ai"), toOpen(name, access))
	c.must(err)
	return o
}

func (c client) write(o file, offset uint64, text string) {
	c.t.Helper()
	compound := o.at()
	compound.Write(o.StateID, offset, nfs4.FileSync, []byte(text))
	c.do(compound)
}

func (c client) wantText(o file, want string) {
	c.t.Helper()
	compound := o.at()
	data := compound.Read(o.StateID, 0, maxIO)
	if c.do(compound); string(data.Bytes) != want || !data.EOF {
		c.t.Fatalf("read %q with EOF %v, want %q", data.Bytes, data.EOF, want)
	}
}

// with applies a builder that returns a result, for a test that wants only the status.
func with(compound *nc.Compound, build func(*nc.Compound)) *nc.Compound {
	build(compound)
	return compound
}
