package dashboard_test

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/policies"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/server"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

const mib = 1 << 20

// cluster is a whole mds with its mover, on volumes in memory: one for each host, a filer and an archive.
type cluster struct {
	*server.Server
	t     *testing.T
	data  string
	disks rig.Disks
	at    map[netip.AddrPort]*memvol.Volume
	// stalled stops each copy to the filer part of the way.
	stalled atomic.Bool
	mounts  atomic.Int32
}

func startCluster(t *testing.T, hosts ...string) *cluster {
	c := &cluster{t: t, data: t.TempDir(), disks: rig.Disks{}, at: map[netip.AddrPort]*memvol.Volume{}}
	specs := []tiers.Spec{
		{Name: "filer", URL: "nfs://nas.invalid/vol", Host: "nas", Tier: tiers.NAS},
		{Name: "archive", URL: "s3://archive", Tier: tiers.S3},
	}
	for _, host := range hosts {
		specs = append(specs, tiers.Spec{Name: host, URL: "nfs://" + host + ".invalid/nvme", Host: host, Tier: tiers.NVMe})
	}
	for i, spec := range specs {
		disk, address := memvol.New(), netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 20, byte(i >> 8), byte(i)}), 2049)
		disk.SetEndpoint(tiers.Endpoint{Addresses: []netip.AddrPort{address}, ReadSize: mib, WriteSize: mib})
		disk.SetCapacity(map[tiers.Tier]int64{tiers.NVMe: 512 * mib, tiers.NAS: 2048 * mib, tiers.S3: 8192 * mib}[spec.Tier])
		c.disks[spec.Name], c.at[address], specs[i].Addresses = disk, disk, []string{address.Addr().String()}
	}
	pace := 100*time.Millisecond + 2*time.Duration(len(hosts))*time.Millisecond // each tick looks at every volume
	var err error
	c.Server, err = server.Start(server.Options{
		Config: &config.Config{
			Data: c.data, NFS: config.NFS{Listen: "127.0.0.1:0", Lease: 10 * time.Minute}, API: config.API{Listen: "127.0.0.1:0"},
			Mover: config.Mover{Enabled: true, Jobs: 3}, RepairAfter: time.Hour, Shares: []config.Share{{Name: "ai"}}, Volumes: specs,
			Backup: config.Backup{To: "archive"},
		},
		Log: rig.Quiet, Open: c.open, ProbeTimeout: time.Minute, ProbeInterval: pace,
		Bolt:   kv.BoltOptions{Failpoint: func(string) error { return nil }},
		Timing: policies.Timing{Tick: pace, Settle: time.Millisecond, Backoff: time.Millisecond},
	})
	c.must(err)
	t.Cleanup(func() {
		c.stalled.Store(false)
		c.must(c.Close())
	})
	c.Volumes.Settle(t.Context())
	return c
}

func (c *cluster) must(err error) {
	if err != nil {
		c.t.Helper()
		c.t.Fatal(err)
	}
}

func (c *cluster) url() string { return "http://" + c.APIAddr.String() + "/" }

func (c *cluster) token(role access.Role) string {
	text, err := os.ReadFile(role.File(c.data))
	c.must(err)
	return strings.TrimSpace(string(text))
}

func (c *cluster) admin() *api.Client {
	client, err := api.NewClient(c.APIAddr.String(), c.token(access.Admin))
	c.must(err)
	return client
}

func (c *cluster) apply(objectives ...string) {
	_, err := c.Apply("test.yaml", []byte("objectives: ["+strings.Join(objectives, ", ")+"]"))
	c.must(err)
}

func (c *cluster) awaitSafety() {
	testenv.Eventually(c.t, "all to be safe", func() bool {
		status, err := c.Status()
		c.must(err)
		return status.BytesAtRisk+status.Backlog.Files == 0
	})
}

func (c *cluster) open(spec tiers.Spec, _ tiers.Marker) (tiers.Volume, error) {
	if spec.Name == "filer" {
		return stalling{c.disks[spec.Name], &c.stalled}, nil
	}
	return c.disks[spec.Name], nil
}

type stalling struct {
	*memvol.Volume
	stalled *atomic.Bool
}

func (s stalling) Put(ctx context.Context, id uint64, src io.Reader, size int64) error {
	return s.Volume.Put(ctx, id, io.MultiReader(io.LimitReader(src, min(size/2, 5*mib)), s, src), size)
}

// Read gives nothing, once the stall is over.
func (s stalling) Read([]byte) (int, error) {
	for s.stalled.Load() {
		time.Sleep(10 * time.Millisecond)
	}
	return 0, io.EOF
}

// mount starts an NFS client on a host. Without layouts, its bytes pass through the mds.
func (c *cluster) mount(host string, layouts bool) *nfs4client.Client {
	opts := nfs4client.Options{
		Config: nfs4client.Config{Addr: c.NFSAddr.String(), Owner: fmt.Sprint(c.mounts.Add(1), " ", host), Cred: rpc.Cred{Flavor: rpc.AuthSys}},
		Root:   "ai", NoDelegations: true,
	}
	if layouts {
		opts.ReportEvery = 100 * time.Millisecond
		opts.DataServer = func(d nfs4client.Device) (nfs4client.DataServer, error) { return export{c.at[d.Addresses[0]]}, nil }
	}
	client, err := nfs4client.Mount(c.t.Context(), opts)
	c.must(err)
	c.t.Cleanup(client.Abandon)
	return client
}

func (c *cluster) mkdir(by *nfs4client.Client, names ...string) {
	for _, name := range names {
		c.must(by.Mkdir(c.t.Context(), name, 0o755))
	}
}

func (c *cluster) write(by *nfs4client.Client, name string, size int) {
	c.must(by.WriteFile(c.t.Context(), name, make([]byte, size)))
}

func (c *cluster) read(by *nfs4client.Client, name string) {
	_, err := by.ReadFile(c.t.Context(), name)
	c.must(err)
}

// export is a volume as its NFS server would offer it.
type export struct{ disk *memvol.Volume }

func (e export) Read(_ context.Context, m nfs4client.Mirror, p []byte, offset int64) (int, error) {
	return e.disk.ClientRead(m.Handle, m.UID, m.GID, p, offset)
}

func (e export) Write(_ context.Context, m nfs4client.Mirror, p []byte, offset int64, stable bool) (uint64, error) {
	verifier, err := e.disk.ClientWrite(m.Handle, m.UID, m.GID, p, offset, stable)
	return uint64(verifier), err
}

func (e export) Commit(_ context.Context, m nfs4client.Mirror) (uint64, error) {
	verifier, err := e.disk.ClientCommit(m.Handle, m.UID, m.GID)
	return uint64(verifier), err
}
