package client_test

import (
	"bytes"
	"errors"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/bypass"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/server"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

// cluster is an mds with the share "ai" on one volume.
type cluster struct {
	*server.Server
	t      testing.TB
	config config.Config
}

func folderVolume(t testing.TB) tiers.Spec {
	return tiers.Spec{Name: "disk", URL: filepath.Join(t.TempDir(), "disk"), Tier: tiers.NVMe}
}

func nfsVolume(t testing.TB) tiers.Spec {
	return tiers.Spec{Name: "filer", URL: testenv.Ganesha(t), Tier: tiers.NAS, Host: "filer"}
}

func startCluster(t testing.TB, volume tiers.Spec) *cluster {
	c := &cluster{t: t, config: config.Config{
		Data: t.TempDir(), Volumes: []tiers.Spec{volume}, RepairAfter: time.Hour,
		NFS:    config.NFS{Listen: "127.0.0.1:0", Lease: time.Minute},
		API:    config.API{Listen: "127.0.0.1:0"},
		Mover:  config.Mover{Enabled: true, Jobs: 1},
		Shares: []config.Share{{Name: "ai", Secure: true}},
	}}
	c.start()
	t.Cleanup(func() { must(t, c.Close()) })
	return c
}

func (c *cluster) start() {
	var err error
	c.Server, err = server.Start(server.Options{Config: &c.config, Log: slog.New(slog.DiscardHandler)})
	must(c.t, err)
	c.Volumes.Settle(c.t.Context())
	if v := c.Volumes.All()[0]; v.Spec.Host == "here" {
		testenv.Eventually(c.t, "the mover's socket", func() bool {
			conn, err := net.Dial(bypass.Network, bypass.Address(c.Namespace.Cluster(), v.ID))
			return err == nil && conn.Close() == nil
		})
	}
}

func dial(t testing.TB, address, share string, opts client.Options) *client.Client {
	t.Helper()
	c, err := client.Dial(t.Context(), address, share, opts)
	must(t, err)
	t.Cleanup(func() {
		if err := c.Close(); !errors.Is(err, fs.ErrClosed) {
			must(t, err)
		}
	})
	return c
}

func (c *cluster) dial(opts client.Options) *client.Client {
	return dial(c.t, c.NFSAddr.String(), "ai", opts)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t testing.TB, err, want error) {
	t.Helper()
	if _, ok := errors.AsType[*fs.PathError](err); !ok || !errors.Is(err, want) {
		t.Errorf("got %v, want a PathError with %v", err, want)
	}
}

func wantFile(t testing.TB, c *client.Client, name string, want []byte) {
	t.Helper()
	if got, err := c.ReadFile(name); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s: read %d bytes and %v, which are not the %d that were written", name, len(got), err, len(want))
	}
}

func seeded(seed byte, n int) []byte {
	p := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(p)
	return p
}

func (c *cluster) throughMDS() (read, written int64) {
	status, err := c.Status()
	must(c.t, err)
	return status.BytesRead, status.BytesWritten
}
