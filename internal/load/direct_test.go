package load

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/server"
	"github.com/terracefs/terrace/internal/tiers"
)

func TestLoadsRunOnAnMDS(t *testing.T) {
	s, err := server.Start(server.Options{Log: rig.Quiet, Config: &config.Config{
		Data: t.TempDir(), RepairAfter: time.Hour, Shares: []config.Share{{Name: "ai"}},
		NFS: config.NFS{Listen: "127.0.0.1:0", Lease: time.Minute}, API: config.API{Listen: "127.0.0.1:0"},
		Volumes: []tiers.Spec{{Name: "disk", URL: filepath.Join(t.TempDir(), "disk"), Tier: tiers.NVMe}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	s.Volumes.Settle(t.Context())
	clients := make([]*client.Client, 2)
	for i := range clients {
		if clients[i], err = client.Dial(t.Context(), s.NFSAddr.String(), "ai", client.Options{}); err != nil {
			t.Fatal(err)
		}
		defer clients[i].Close()
	}
	o := tiny()
	o.StreamSize, o.DatasetSize, o.Trial, o.Accelerators = 2*chunk+3, 12e6, 1, 1
	results, err := Run(t.Context(), Direct(clients...), o, "small", "stream", "checkpoint", "images", "cosmoflow")
	if err != nil || len(results) != 7 {
		t.Fatalf("got %+v, %v", results, err)
	}
	if left, err := clients[0].ReadDir("."); err != nil || len(left) > 0 {
		t.Errorf("%v is left, %v", left, err)
	}
}
