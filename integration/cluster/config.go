package cluster

import (
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/terracefs/terrace/integration/lab"
	"github.com/terracefs/terrace/internal/testenv"
)

const configFormat = `data: %q
objectives: objectives.yaml
nfs: {listen: "%[2]s:2049", lease: 10s}
api: {listen: "%[2]s:7049"}
mover: {enabled: %[3]t}
delete_after: 0s
shares:
  - {name: ai, clients: [%[4]s], root_squash: false}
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
		volumes = append(volumes, fmt.Sprintf(`{name: %[1]s, url: "nfs://%[1]s/nvme", addresses: [%s], aliases: [%s], tier: nvme}`,
			g.Name, g.Address, g.ContainerAddress()))
	}
	if opts.NAS {
		nas, err := url.Parse(testenv.GaneshaAt(t, lab.Address))
		if err != nil {
			t.Fatal(err)
		}
		c.NASDir = nas.Path
		volumes = append(volumes, fmt.Sprintf(`{name: filer, url: %q, tier: nas}`, nas))
	}
	if opts.S3 {
		s3 := testenv.S3At(t, lab.Address)
		c.env = append(c.env, "AWS_ACCESS_KEY_ID="+s3.AccessKey, "AWS_SECRET_ACCESS_KEY="+s3.SecretKey)
		volumes = append(volumes, fmt.Sprintf(`{name: archive, url: "s3://terrace/x", endpoint: %q, tier: s3}`, s3.Endpoint))
	}
	c.WriteFile(t, "objectives.yaml", "objectives: []\n")
	c.config = c.WriteFile(t, "terrace.yaml",
		fmt.Sprintf(configFormat, c.data, c.address, !opts.NoMover, lab.Network, strings.Join(volumes, "\n  - ")))
}

func (c *Cluster) tokenPath() string { return filepath.Join(c.data, "admin.token") }
