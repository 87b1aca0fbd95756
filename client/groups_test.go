package client_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/testenv"
)

const twoGroupsConfig = `data: data
store: %q
nfs: {listen: "127.0.0.1:%d"}
api: {listen: "127.0.0.1:%d"}
groups: [{name: main, address: 127.0.78.1}, {name: east, address: 127.0.78.2}]
shares: [{name: home}, {name: ai, group: east}]
volumes: [{name: disk, url: disk, tier: nvme, host: here}]
`

// The volume's one lender is in main, so the client must tell it which share a file is in.
func TestTheBypassBehindAReferral(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "terrace.yaml")
	port, apiPort := testenv.FreePort(t, "127.0.78.1"), 0
	for apiPort == 0 || apiPort == port {
		apiPort = testenv.FreePort(t, "127.0.78.1")
	}
	must(t, os.WriteFile(file, fmt.Appendf(nil, twoGroupsConfig, testenv.Postgres(t).URL("postgres"), port, apiPort), 0o600))
	all, err := config.Load(file)
	must(t, err)
	start := func(group string) *cluster {
		view, err := all.ForGroup(group)
		must(t, err)
		cl := &cluster{t: t, config: *view}
		cl.start()
		t.Cleanup(func() { must(t, cl.Close()) })
		return cl
	}
	main, east := start("main"), start("east")

	data := seeded(3, 2<<20)
	for root, name := range map[string]string{"/ai": "f", "/": "ai/g"} {
		c := dial(t, main.NFSAddr.String(), root, client.Options{})
		must(t, c.WriteFile(name, data, 0o644))
		wantFile(t, c, name, data)
	}
	// ReadFile first tries whether the file is small.
	if read, written := east.throughMDS(); read > int64(len(data))/2 || written > 0 {
		t.Errorf("east read %d bytes and wrote %d", read, written)
	}
}
