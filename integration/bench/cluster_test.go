package bench

import (
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/server"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

// cluster is a whole mds with its mover, in this process. It syncs as it does in service.
type cluster struct {
	*rig.Rig
	b      *testing.B
	mds    *server.Server
	config config.Config
}

func folder(b *testing.B, name string, tier tiers.Tier) tiers.Spec {
	return tiers.Spec{Name: name, URL: b.TempDir(), Host: name, Tier: tier}
}

func startCluster(b *testing.B, objectives string, volumes ...tiers.Spec) *cluster {
	b.Helper()
	return startClusterOn(b, "", objectives, volumes...)
}

func startClusterOn(b *testing.B, store config.StoreURL, objectives string, volumes ...tiers.Spec) *cluster {
	b.Helper()
	c := &cluster{b: b, config: config.Config{
		Store: store,
		Data:  b.TempDir(), NFS: config.NFS{Listen: "127.0.0.1:0", Lease: 30 * time.Second}, API: config.API{Listen: "127.0.0.1:0"},
		Mover: config.Mover{Enabled: true}, RepairAfter: time.Hour, Shares: []config.Share{{Name: "ai"}}, Volumes: volumes,
	}}
	c.start()
	b.Cleanup(func() { must(b, c.mds.Close()) })
	_, err := c.mds.Apply("bench.yaml", []byte(objectives))
	must(b, err)
	return c
}

func (c *cluster) start() {
	mds, err := server.Start(server.Options{Log: rig.Quiet, Config: &c.config})
	must(c.b, err)
	mds.Volumes.Settle(c.b.Context())
	c.mds, c.Rig = mds, &rig.Rig{T: c.b, Namespace: mds.Namespace, Volumes: mds.Volumes}
}

// align waits until a file is aligned, and checks that it then has its two copies.
func (c *cluster) align(path string) {
	c.b.Helper()
	// Wait looks too seldom to time one change.
	for start := time.Now(); !c.Inode(path).Due.IsZero() && time.Since(start) < 10*time.Minute; {
		time.Sleep(max(time.Since(start)/100, 100*time.Microsecond))
	}
	outcome, err := c.mds.Wait(c.b.Context(), path, false, 0)
	if err != nil || !outcome.Met || len(c.Inode(path).Copies) != 2 {
		c.b.Fatalf("%s is on %q: %+v, %v", path, c.On(path), outcome, err)
	}
}

func (c *cluster) settle() {
	c.b.Helper()
	testenv.Eventually(c.b, "the mds to be idle", func() bool { return c.mds.Idle(c.b.Context()) })
}
