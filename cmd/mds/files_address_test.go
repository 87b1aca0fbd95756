package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/terracefs/terrace/internal/config"
)

func TestFileCommandsGoToTheSharesGroup(t *testing.T) {
	file := filepath.Join(t.TempDir(), "terrace.yaml")
	if err := os.WriteFile(file, []byte(`data: data
store: postgres://127.0.0.1/unused
nfs: {listen: "0.0.0.0:2049"}
groups:
  - {name: main, address: 192.0.2.77}
  - {name: east, address: 192.0.2.78}
  - {name: here, address: 127.0.0.1, ports: {nfs: 2050}}
shares: [{name: ai}, {name: team, group: east}, {name: near, group: here}]
volumes: [{name: disk, url: disk, tier: nvme}]
`), 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := config.Load(file)
	if err == nil {
		c, err = c.ForGroup("")
	}
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"/": "192.0.2.77:2049", "/ai": "192.0.2.77:2049", "/typo": "192.0.2.77:2049", "/team/runs": "192.0.2.78:2049", "/near": "127.0.0.1:2050",
	} {
		if got := nfsAddress(c, path); got != want {
			t.Errorf("%s is at %s, want %s", path, got, want)
		}
	}
}
