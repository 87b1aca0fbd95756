package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/terracefs/terrace/integration/internal/lab"
	"github.com/terracefs/terrace/internal/testenv"
)

// The service addresses of the two groups.
const (
	MainAddress = "10.77.0.30"
	EastAddress = "10.77.0.40"
)

// hook moves a group's address as a cloud would: whoever had it loses it, even if it is frozen.
const hook = `#!/bin/sh
if [ "$1" = down ]; then ip address del $3/32 dev eth0 2>/dev/null; exit 0; fi
for pid in $(cat %s); do nsenter -t "$pid" -n ip address del $3/32 dev eth0 2>/dev/null; done
ip address add $3/32 dev eth0 || exit
busybox arping -q -U -c 1 -I eth0 $3 >/dev/null 2>&1 &
`

// machine joins a new host to the lab's bridge, and runs a command in it.
const machine = `set -e
echo $$ >>%[3]s
hostname mds%[1]d
ip link add eth0 type veth peer name mds%[1]d netns %[2]d
nsenter -t %[2]d -n ip link set mds%[1]d master lan up
ip address add 10.77.0.3%[1]d/24 dev eth0
ip link set eth0 up
ip link set lo up
exec "$@"
`

const groupsFormat = `store: %q
failover: {hook: hook}
groups:
  - {name: main, address: %s}
  - {name: east, address: %s, store: %q}
`

// UsePostgres makes the groups main and east, each with its metadata in a database. Their servers are then
// started with StartOnMachine.
func (c *Cluster) UsePostgres(t testing.TB, main, east string) {
	t.Helper()
	config, err := os.ReadFile(c.config)
	path := c.WriteFile(t, "hook", fmt.Sprintf(hook, lab.Quote(c.Path("machines"))))
	if err == nil {
		err = os.Chmod(path, 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
	c.WriteFile(t, "terrace.yaml", string(config)+fmt.Sprintf(groupsFormat, main, MainAddress, EastAddress, east))
	c.address = MainAddress
}

// StartOnMachine starts the nth mds, from 1 to 9, with a network, a data folder and the host name mdsN. It
// returns when that serves its group, or stands by.
func (c *Cluster) StartOnMachine(t testing.TB, n int, group string) *testenv.Process {
	t.Helper()
	config, log := c.config, c.Path(fmt.Sprintf("mds%d.log", n))
	if n > 1 {
		text, err := os.ReadFile(c.config)
		if err != nil {
			t.Fatal(err)
		}
		config = c.WriteFile(t, fmt.Sprintf("terrace%d.yaml", n), strings.Replace(string(text), c.data, fmt.Sprint(c.data, n), 1))
	}
	cmd := exec.Command("unshare", "--net", "--uts", "sh", "-c", fmt.Sprintf(machine, n, os.Getpid(), lab.Quote(c.Path("machines"))), "sh",
		c.Build(t, "./cmd/mds"), "serve", "--config", config, "--group", group)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, c.env...)
	api := "http://" + map[string]string{"main": MainAddress, "east": EastAddress}[group] + ":7049"
	served := slices.Contains(c.groups, group)
	c.groups = append(c.groups, group)
	p := testenv.StartLogged(c.owner, cmd, log)
	testenv.Eventually(t, "the mds to start", func() bool {
		if p.Exited() {
			t.Fatalf("the mds has exited:\n%s", testenv.Tail(log, 10))
		}
		return !served && healthy(api) || strings.Contains(testenv.Tail(log, 10), "standing by")
	})
	c.token = c.readToken(t)
	return p
}
