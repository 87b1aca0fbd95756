package nfs3gateway

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/xdr"
)

// fixture is a gateway to a server with one volume and no policies.
type fixture struct {
	t      *testing.T
	store  kv.Store
	disk   *memvol.Volume
	tick   time.Duration
	shares []nfs.Share

	ns           *namespace.Namespace
	addr, v4Addr string
	conn         *rpc.Conn
	root         []byte // of the share "ai", which anyone may write
	stop         func()
	log          bytes.Buffer // to be read after stop
	lastCounted  atomic.Pointer[string]
}

func (f *fixture) count(op, status string) { f.lastCounted.Store(new(op + " " + status)) }

type onlyVolume struct{}

func (onlyVolume) Place(namespace.ShareID, []string, string, int64, ...namespace.VolumeID) (namespace.VolumeID, error) {
	return 1, nil
}

// newFixture has the share "ai" and any others. With the tick of an hour, no file is ever sealed.
func newFixture(t *testing.T, tick time.Duration, shares ...nfs.Share) *fixture {
	f := &fixture{t: t, disk: memvol.New(), tick: tick, shares: append(shares, nfs.Share{Name: "ai"})}
	store, err := kv.OpenBolt(filepath.Join(t.TempDir(), "db"), kv.BoltOptions{Failpoint: func(string) error { return nil }})
	f.must(err)
	f.store = store
	f.start()
	t.Cleanup(func() {
		f.stop()
		f.must(store.Close())
	})
	f.root, err = f.as(0).mount("/ai")
	f.must(err)
	f.must(f.as(0).do(procSetAttr, nil, f.root, sattr{mode: 0o1777}, false))
	return f
}

func (f *fixture) listen() net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	f.must(err)
	return l
}

func (f *fixture) start() {
	var err error
	f.ns, err = namespace.Open(f.store, time.Now)
	f.must(err)
	for i := range f.shares {
		share, err := f.ns.AddShare(f.shares[i].Name)
		f.must(err)
		f.shares[i].ID = share.ID
	}
	volumes := tiers.NewSet(tiers.SetOptions{Log: rig.Quiet})
	volumes.Add(1, tiers.Spec{Name: "gpu1", Tier: tiers.NVMe}, f.disk, false)
	volumes.Settle(f.t.Context())
	server, err := nfs.New(nfs.Options{Namespace: f.ns, Volumes: volumes, Shares: f.shares, Placer: onlyVolume{}, Tick: f.tick, Log: rig.Quiet})
	f.must(err)
	v3, v4 := f.listen(), f.listen()
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(ctx, v4) })
	serving.Go(func() { _ = Serve(ctx, v3, server.Door(), f.count, slog.New(slog.NewTextHandler(&f.log, nil))) })
	f.addr, f.v4Addr = v3.Addr().String(), v4.Addr().String()
	f.conn = rpc.NewConn(f.dial(), nil)
	f.stop = func() {
		f.conn.Close()
		cancel()
		serving.Wait()
		volumes.Close()
	}
}

func (f *fixture) dial() net.Conn {
	nc, err := net.Dial("tcp", f.addr)
	f.must(err)
	f.t.Cleanup(func() { _ = nc.Close() })
	return nc
}

// powerCut also takes what the volume had not synced.
func (f *fixture) powerCut() {
	f.stop()
	f.disk.Crash()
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
	if !errors.Is(err, status) {
		f.t.Errorf("got %v, want %v", err, status)
	}
}

func (f *fixture) inode(name string) (ino *namespace.Inode) {
	f.t.Helper()
	f.must(f.ns.View(f.shares[len(f.shares)-1].ID, func(v *namespace.View) (err error) {
		ino, err = v.Resolve(name)
		return err
	}))
	return ino
}

// client is a user who sends what a test says.
type client struct {
	*fixture
	uid uint32
}

func (f *fixture) as(uid uint32) client { return client{f, uid} }

// sattr is a sattr3 that sets a mode, unless that is zero, and perhaps a size of zero.
type sattr struct {
	mode  uint32
	empty bool
}

func encode(w *xdr.Writer, args ...any) {
	for _, arg := range args {
		switch arg := arg.(type) {
		case []byte:
			w.Opaque(arg)
		case string:
			w.String(arg)
		case bool:
			w.Bool(arg)
		case int:
			w.Uint32(uint32(arg))
		case uint64:
			w.Uint64(arg)
		case sattr:
			if w.Bool(arg.mode != 0); arg.mode != 0 {
				w.Uint32(arg.mode)
			}
			if encode(w, false, false, arg.empty); arg.empty {
				w.Uint64(0)
			}
			encode(w, 0, 0)
		default:
			panic(arg)
		}
	}
}

func (c client) call(program, number uint32, result func(*xdr.Reader), args ...any) error {
	var status nfs4.Status
	err := c.conn.Call(c.t.Context(), rpc.Call{
		Program: program, Version: version, Procedure: number, Cred: rpc.Cred{Flavor: rpc.AuthSys, UID: c.uid, GID: c.uid},
		Args: func(w *xdr.Writer) { encode(w, args...) },
		Result: func(r *xdr.Reader) {
			if status = nfs4.Status(r.Uint32()); status == nfs4.OK && result != nil {
				result(r)
			}
		},
	})
	if err == nil && status != nfs4.OK {
		return status
	}
	return err
}

func (c client) do(number uint32, result func(*xdr.Reader), args ...any) error {
	return c.call(nfsProgram, number, result, args...)
}

func (c client) mount(path string) (h []byte, err error) {
	err = c.call(mountProgram, procMount, func(r *xdr.Reader) { h = []byte(r.String(maxHandle)) }, path)
	return h, err
}

func skipAttrs(r *xdr.Reader) {
	if r.Bool() {
		r.Fixed(84)
	}
}

// make runs a call that creates something, and returns its handle.
func (c client) make(number uint32, args ...any) (h []byte, err error) {
	err = c.do(number, func(r *xdr.Reader) {
		r.Bool()
		h = []byte(r.String(maxHandle))
	}, args...)
	return h, err
}

// file creates one in the share's root, and writes it durably.
func (c client) file(name string, mode uint32, text string) []byte {
	c.t.Helper()
	h, err := c.make(procCreate, c.root, name, guarded, sattr{mode: mode})
	c.must(err)
	_, err = c.write(h, 0, fileSync, text)
	c.must(err)
	return h
}

func (c client) write(h []byte, offset uint64, stable int, text string) (verifier uint64, err error) {
	err = c.do(procWrite, func(r *xdr.Reader) {
		r.Bool()
		skipAttrs(r)
		if count, how := int(r.Uint32()), int(r.Uint32()); count != len(text) || how != stable {
			c.t.Errorf("wrote %d bytes with stability %d, want %d with %d", count, how, len(text), stable)
		}
		verifier = r.Uint64()
	}, h, offset, len(text), stable, text)
	return verifier, err
}

func (c client) commit(h []byte) (verifier uint64) {
	c.t.Helper()
	c.must(c.do(procCommit, func(r *xdr.Reader) {
		r.Bool()
		skipAttrs(r)
		verifier = r.Uint64()
	}, h, uint64(0), 0))
	return verifier
}

// read asks for as much as the protocol can.
func (c client) read(h []byte) (text string, err error) {
	err = c.do(procRead, func(r *xdr.Reader) {
		skipAttrs(r)
		r.Fixed(8)
		text = r.String(maxIO)
	}, h, uint64(0), -1)
	return text, err
}

func (c client) wantText(h []byte, want string) {
	c.t.Helper()
	if text, err := c.read(h); text != want || err != nil {
		c.t.Errorf("read %q, %v; want %q", text, err, want)
	}
}

// list returns one page of a folder.
func (c client) list(dir []byte, cookie uint64) (names []string, next uint64, eof bool) {
	c.t.Helper()
	c.must(c.do(procReadDirPlus, func(r *xdr.Reader) {
		skipAttrs(r)
		r.Uint64()
		for r.Bool() {
			r.Uint64()
			names, next = append(names, r.String(maxText)), r.Uint64()
			if skipAttrs(r); r.Bool() {
				r.Opaque(maxHandle)
			}
		}
		eof = r.Bool()
	}, dir, cookie, uint64(0), 8192, 8192))
	return names, next, eof
}
