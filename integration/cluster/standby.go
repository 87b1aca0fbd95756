package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/terracefs/terrace/integration/lab"
	"github.com/terracefs/terrace/internal/testenv"
)

const serviceAddress = "10.77.0.30"

// hook moves the service address as a cloud would: whoever had it loses it, even if it is frozen.
const hook = `#!/bin/sh
if [ "$1" = down ]; then ip address del %[1]s/32 dev eth0 2>/dev/null; exit 0; fi
for pid in $(cat %[2]s); do nsenter -t "$pid" -n ip address del %[1]s/32 dev eth0 2>/dev/null; done
ip address add %[1]s/32 dev eth0 || exit
busybox arping -q -U -c 1 -I eth0 %[1]s >/dev/null 2>&1 &
`

// machine joins a new network namespace to the lab's bridge, and runs a command in it.
const machine = `set -e
echo $$ >>%[3]s
ip link add eth0 type veth peer name mds%[1]d netns %[2]d
nsenter -t %[2]d -n ip link set mds%[1]d master lan up
ip address add 10.77.0.3%[1]d/24 dev eth0
ip link set eth0 up
ip link set lo up
exec "$@"
`

// UsePostgres puts the metadata in a database. The mds is then started with StartOnMachine.
func (c *Cluster) UsePostgres(t testing.TB, url string) {
	t.Helper()
	config, err := os.ReadFile(c.config)
	path := c.WriteFile(t, "hook", fmt.Sprintf(hook, serviceAddress, lab.Quote(c.Path("machines"))))
	if err == nil {
		err = os.Chmod(path, 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
	text := strings.NewReplacer(c.address+":2049", serviceAddress+":2049", c.address+":7049", serviceAddress+":7049").Replace(string(config))
	c.WriteFile(t, "terrace.yaml", text+fmt.Sprintf("store: %q\nfailover: {hook: hook}\n", url))
	c.address = serviceAddress
}

// StartOnMachine starts the nth mds, from 1 to 9, with a network and a data folder of its own. It returns
// when the first serves, or another stands by.
func (c *Cluster) StartOnMachine(t testing.TB, n int) *testenv.Process {
	t.Helper()
	config, log := c.config, c.Path(fmt.Sprintf("mds%d.log", n))
	if n > 1 {
		text, err := os.ReadFile(c.config)
		if err != nil {
			t.Fatal(err)
		}
		config = c.WriteFile(t, fmt.Sprintf("terrace%d.yaml", n), strings.Replace(string(text), c.data, fmt.Sprint(c.data, n), 1))
	}
	cmd := exec.Command("unshare", "--net", "sh", "-c", fmt.Sprintf(machine, n, os.Getpid(), lab.Quote(c.Path("machines"))), "sh",
		c.Build(t, "./cmd/mds"), "serve", "--config", config)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, c.env...)
	p := testenv.StartLogged(c.owner, cmd, log)
	testenv.Eventually(t, "the mds to start", func() bool {
		if p.Exited() {
			t.Fatalf("the mds has exited:\n%s", testenv.Tail(log, 10))
		}
		return n == 1 && healthy(c.API()) || strings.Contains(testenv.Tail(log, 10), "standing by")
	})
	c.token = c.readToken(t)
	return p
}
