package manual

import (
	"context"
	"testing"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/integration/internal/cluster"
)

// The Go examples of the manual are here to be compiled. They need other hosts, and are never run.

var _ = func(ctx context.Context, config []byte, names []string) error {
	c, err := client.Dial(ctx, "mds:2049", "ai", client.Options{})
	if err != nil {
		return err
	}
	defer c.Close()

	if err := c.WriteFile("runs/7/config.json", config, 0o644); err != nil { // durable when it returns
		return err
	}
	for file, err := range c.ReadFiles(names) { // in order; pass a whole epoch's names
		_, _ = file, err
	}
	return err
}

var _ = func(t *testing.T) {
	cluster.Run(t, cluster.Options{Hosts: 1, NAS: true}, func(t *testing.T, c *cluster.Cluster) {
		c.Start(t)
		gpu1 := c.Guest(1)
		c.Mount(t, gpu1, "/mnt")
		gpu1.Run(t, "echo hello >/mnt/a")
		c.Apply(t, "{name: protect, place_on: filer}")
		c.Wait(t, "/ai/a")
		c.Restart(t)
		gpu1.DropCaches(t)
		gpu1.Run(t, "grep hello /mnt/a")
	})
}
