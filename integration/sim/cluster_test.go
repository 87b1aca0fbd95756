package sim

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/policies"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/server"
	"github.com/terracefs/terrace/internal/tiers"
)

const (
	share = "/data"
	// No lease this long lapses by accident.
	longLease = 2 * time.Minute
	// A lease this short may, on a busy machine. Tests that use it hold even then.
	shortLease = 200 * time.Millisecond
	tick       = 20 * time.Millisecond
	// patience only ever delays a failure.
	patience = 2 * time.Minute
)

var specs = []tiers.Spec{
	{Name: "gpu1", URL: "nfs://gpu1/nvme", Tier: tiers.NVMe, Host: "gpu1"},
	{Name: "gpu2", URL: "nfs://gpu2/nvme", Tier: tiers.NVMe, Host: "gpu2"},
	{Name: "gpu3", URL: "nfs://gpu3/nvme", Tier: tiers.NVMe, Host: "gpu3"},
	{Name: "filer", URL: "nfs://nas1/vol", Tier: tiers.NAS, Host: "nas1"},
	{Name: "archive", URL: "s3://bucket", Tier: tiers.S3},
}

// bucket hides all that S3 cannot do.
type bucket struct{ tiers.Volume }

// cluster is an mds and its volumes, which outlive its restarts.
type cluster struct {
	*server.Server
	t            *testing.T
	ctx          context.Context
	watchdog     *time.Timer // ends ctx, unless it is put off
	config       config.Config
	volumes      map[string]*memvol.Volume
	folders      []string // the volumes that are not exports
	log          logTail
	tick, probes time.Duration
	// onStep runs before and after each durable step, such as "put" and "put done".
	onStep atomic.Pointer[func(step string) error]
	copies atomic.Int64 // that movers and the mds have made
	mounts atomic.Int64

	mu    sync.Mutex // guards the fields below
	addr  string     // empty while the mds is down
	conns []net.Conn
	dying bool // it has crashed, and has yet to stop
}

// newCluster returns a cluster whose mds has yet to start.
func newCluster(t *testing.T, lease time.Duration) *cluster {
	ctx, cancel := context.WithCancel(context.Background())
	c := &cluster{t: t, ctx: ctx, volumes: make(map[string]*memvol.Volume), tick: tick, probes: 5 * tick, config: config.Config{
		Data: t.TempDir(), Volumes: specs, RepairAfter: time.Hour,
		NFS:    config.NFS{Listen: "127.0.0.1:0", Lease: lease},
		API:    config.API{Listen: "127.0.0.1:0"},
		Mover:  config.Mover{Enabled: true, Jobs: 4},
		Shares: []config.Share{{Name: share[1:]}},
	}}
	c.watchdog = time.AfterFunc(patience, func() {
		_ = pprof.Lookup("goroutine").WriteTo(os.Stderr, 1) // they show what hangs
		cancel()
	})
	for i, spec := range specs {
		v := memvol.New()
		at := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 20, byte(1 + i)}), 2049)
		v.SetEndpoint(tiers.Endpoint{Addresses: []netip.AddrPort{at}, ReadSize: 1 << 20, WriteSize: 1 << 20})
		v.SetHook(func(op string, _ uint64) error { return c.step(op) })
		c.volumes[spec.Name] = v
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the end of the server's log:\n%s", c.log.String())
		}
		c.stop()
		c.watchdog.Stop()
		cancel()
	})
	return c
}

func startCluster(t *testing.T, lease time.Duration) *cluster {
	c := newCluster(t, lease)
	c.must(c.start())
	c.await(c.volumesDown)
	return c
}

func (c *cluster) step(name string) error {
	if name == "put done" {
		c.copies.Add(1)
	}
	if fn := c.onStep.Load(); fn != nil {
		return (*fn)(name)
	}
	return nil
}

func (c *cluster) start() error {
	s, err := server.Start(server.Options{
		Config: &c.config, Log: slog.New(slog.NewTextHandler(&c.log, nil)),
		Bolt:          kv.BoltOptions{Failpoint: c.step},
		Remote:        kv.RemoteOptions{Failpoint: c.step, LogLimit: 4 << 10, CacheSize: 16 << 10},
		ProbeInterval: c.probes, ProbeTimeout: patience,
		Timing: policies.Timing{Tick: c.tick, Settle: tick, Backoff: tick / 4},
		Open: func(spec tiers.Spec, _ tiers.Marker) (tiers.Volume, error) {
			if spec.Tier == tiers.S3 {
				return bucket{c.volumes[spec.Name]}, nil
			}
			if slices.Contains(c.folders, spec.Name) {
				return folder{c.volumes[spec.Name]}, nil
			}
			return c.volumes[spec.Name], nil
		},
	})
	if err != nil {
		return err
	}
	c.Server = s
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.dying {
		c.addr = s.NFSAddr.String()
	}
	return nil
}

// cutOff makes the mds unreachable, so that no reply that it has yet to send arrives.
func (c *cluster) cutOff() {
	c.mu.Lock()
	c.addr, c.dying = "", true
	c.mu.Unlock()
	c.dropConnections()
}

func (c *cluster) dropConnections() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		_ = conn.Close()
	}
	c.conns = nil
}

var errCrashed = errors.New("the power is off")

// stop ends the mds as a crash does: it takes no further durable step.
func (c *cluster) stop() {
	c.cutOff()
	c.onStep.Store(new(func(string) error { return errCrashed }))
	if c.Server != nil {
		if err := c.Close(); err != nil {
			c.t.Errorf("stopping the mds: %v", err)
		}
		c.Server = nil
	}
	c.onStep.Store(nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dying = false
}

func (c *cluster) crashVolumes() {
	for _, v := range c.volumes {
		v.Crash()
	}
}

// powerCut restarts the mds and every volume.
func (c *cluster) powerCut() {
	c.stop()
	c.crashVolumes()
	c.must(c.start())
}

func (c *cluster) dial(ctx context.Context) (net.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.addr == "" {
		return nil, &net.OpError{Op: "dial", Err: errCrashed}
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.addr)
	if err == nil {
		err = conn.(*net.TCPConn).SetLinger(0) // thousands of restarts must not use up the ports
		c.conns = append(c.conns, conn)
	}
	return conn, err
}

// client is a mount, and what it has sent to data servers.
type client struct {
	*nfs4client.Client
	name        string
	reads, sent atomic.Int64
	// lastWrite is the copy that it last wrote by layout.
	lastWrite atomic.Pointer[dataServerWrite]
}

type dataServerWrite struct {
	nfs4client.Mirror
	volume *memvol.Volume
}

type option func(*nfs4client.Options)

func throughMDS(o *nfs4client.Options)    { o.DataServer = nil }
func byLayout(*nfs4client.Options)        {}
func noDelegations(o *nfs4client.Options) { o.NoDelegations = true }

// rebooted takes the name of a client that has died.
func rebooted(old *client) option { return func(o *nfs4client.Options) { o.Owner = old.name } }

func ignoresRecalls(o *nfs4client.Options) {
	o.Callbacks.LayoutRecall = func(nfs4client.Handle, nfs4.StateID, nfs4.IOMode) nfs4.Status { return nfs4.OK }
}

// mount starts a client on a host. It uses layouts unless an option says otherwise.
func (c *cluster) mount(host string, options ...option) *client {
	c.t.Helper()
	cl := &client{name: fmt.Sprintf("client-%d %s", c.mounts.Add(1), host)}
	opts := nfs4client.Options{
		Config: nfs4client.Config{Dial: c.dial, Owner: cl.name, Cred: rpc.Cred{Flavor: rpc.AuthSys}},
		Root:   share, Renew: c.config.NFS.Lease / 4,
		DataServer: func(d nfs4client.Device) (nfs4client.DataServer, error) {
			for _, v := range c.volumes {
				if v.Endpoint().Addresses[0] == d.Addresses[0] {
					return dataServer{v, cl}, nil
				}
			}
			return nil, fmt.Errorf("no volume is at %v", d.Addresses)
		},
	}
	for _, set := range options {
		set(&opts)
	}
	var err error
	cl.name = opts.Owner
	cl.Client, err = nfs4client.Mount(c.ctx, opts)
	c.must(err)
	c.t.Cleanup(cl.Abandon)
	return cl
}

type dataServer struct {
	volume *memvol.Volume
	client *client
}

func (d dataServer) Read(_ context.Context, m nfs4client.Mirror, p []byte, offset int64) (int, error) {
	d.client.reads.Add(1)
	n, err := d.volume.ClientRead(m.Handle, m.UID, m.GID, p, offset)
	return n, asStatus(err)
}

func (d dataServer) Write(_ context.Context, m nfs4client.Mirror, p []byte, offset int64, stable bool) (uint64, error) {
	d.client.sent.Add(1)
	d.client.lastWrite.Store(&dataServerWrite{m, d.volume})
	verifier, err := d.volume.ClientWrite(m.Handle, m.UID, m.GID, p, offset, stable)
	return uint64(verifier), asStatus(err)
}

func (d dataServer) Commit(_ context.Context, m nfs4client.Mirror) (uint64, error) {
	verifier, err := d.volume.ClientCommit(m.Handle, m.UID, m.GID)
	return uint64(verifier), asStatus(err)
}

func asStatus(err error) error {
	switch {
	case errors.Is(err, memvol.ErrAccess):
		return nfs4.ErrAccess
	case errors.Is(err, memvol.ErrStale):
		return nfs4.ErrStale
	case errors.Is(err, tiers.ErrFull):
		return nfs4.ErrNoSpc
	}
	return err
}

// logTail keeps the last lines that were written to it.
type logTail struct {
	mu    sync.Mutex
	lines []string
}

func (l *logTail) Write(p []byte) (int, error) {
	const kept = 40
	if os.Getenv("TERRACE_SIM_LOG") == "1" {
		_, _ = os.Stderr.Write(p)
	}
	if strings.Contains(string(p), errCrashed.Error()) {
		return len(p), nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines[max(len(l.lines)-kept, 0):], string(p))
	return len(p), nil
}

func (l *logTail) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.lines, "")
}
