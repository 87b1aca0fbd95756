package cluster

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/terracefs/terrace/integration/internal/lab"
)

// SecondAddress is the mds's other address, with Options.ManyPaths.
const SecondAddress = "10.77.0.2"

// Paths are then the addresses of the volume gpu1.
var Paths = [2]string{"10.77.0.31", "10.77.0.41"}

// addPaths makes those addresses, and returns a configuration that has them and offers RDMA.
func (c *Cluster) addPaths(t *testing.T, config string) string {
	t.Helper()
	if out, err := exec.Command("ip", "addr", "add", SecondAddress+"/32", "dev", "lan").CombinedOutput(); err != nil {
		t.Fatalf("ip: %v\n%s", err, out)
	}
	gpu1 := c.Guest(1)
	for _, address := range Paths {
		gpu1.Run(t, "ip addr add "+address+"/32 dev eth0")
	}
	return strings.NewReplacer(
		fmt.Sprintf(`listen: "%s:2049"`, lab.Address), fmt.Sprintf(`listen: "0.0.0.0:2049", addresses: [%s, %s]`, lab.Address, SecondAddress),
		fmt.Sprintf(`/nvme", addresses: [%s]`, gpu1.Address), fmt.Sprintf(`/nvme?rdmaport=20049", addresses: [%s, %s]`, Paths[0], Paths[1]),
	).Replace(config)
}
