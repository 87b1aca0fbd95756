package cluster

import (
	"cmp"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/integration/internal/lab"
	"github.com/terracefs/terrace/internal/testenv"
)

const configFormat = `data: %q
objectives: objectives.yaml
nfs: {listen: "%[2]s:2049", lease: 10s}
api: {listen: "%[2]s:7049"}
mover: {enabled: %[3]t}
delete_after: 0s
repair_after: %[6]s
shares:
  - %[4]s
volumes:
  - %[5]s
`

// configure starts the volumes' servers and writes the configuration.
func (c *Cluster) configure(t *testing.T, opts Options) {
	t.Helper()
	var volumes []string
	for n := 1; n <= opts.Hosts; n++ {
		g := c.Guest(n)
		g.Export(t)
		volume := fmt.Sprintf(`name: %[1]s, url: "nfs://%[1]s/nvme", addresses: [%s], aliases: [%s], tier: nvme, labels: {site: a}`,
			g.Name, g.Address, g.ContainerAddress())
		if opts.Capacity > 0 {
			volume += fmt.Sprintf(", capacity: %dB", opts.Capacity)
		}
		if n <= opts.Hosts-opts.Spare {
			volumes = append(volumes, "{"+volume+"}")
		}
	}
	if opts.NAS {
		nas, err := url.Parse(testenv.GaneshaAt(t, lab.Address))
		if err != nil {
			t.Fatal(err)
		}
		c.NASDir = nas.Path
		volumes = append(volumes, fmt.Sprintf(`{name: filer, url: %q, tier: nas, labels: {site: b}}`, nas))
	}
	if opts.S3 {
		s3 := testenv.S3At(t, lab.Address)
		if opts.S3Proxy != nil {
			s3.Endpoint = opts.S3Proxy(t, s3.Endpoint)
		}
		c.env = append(c.env, "AWS_ACCESS_KEY_ID="+s3.AccessKey, "AWS_SECRET_ACCESS_KEY="+s3.SecretKey)
		volumes = append(volumes, fmt.Sprintf(`{name: archive, url: "s3://terrace/x", endpoint: %q, tier: s3}`, s3.Endpoint))
	}
	if opts.Folder {
		volumes = append(volumes, fmt.Sprintf(`{name: scratch, url: %q, tier: nas, capacity: %d}`, t.TempDir(), FolderCapacity))
	}
	shares := append([]string{"{name: ai, clients: [" + lab.Network + "], root_squash: false}"}, opts.Shares...)
	c.WriteFile(t, "objectives.yaml", "objectives: []\n")
	config := fmt.Sprintf(configFormat, c.data, c.address, !opts.NoMover, strings.Join(shares, "\n  - "), strings.Join(volumes, "\n  - "),
		cmp.Or(opts.RepairAfter, 10*time.Minute))
	if opts.ManyPaths {
		config = c.addPaths(t, config)
	}
	c.config = c.WriteFile(t, "terrace.yaml", config)
}

func (c *Cluster) tokenPath() string { return filepath.Join(c.data, "admin.token") }
