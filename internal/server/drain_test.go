package server_test

import (
	"context"
	"fmt"
	"net/netip"
	"testing"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/testenv"
)

// await polls a pause or a drain until it is done.
func (c *cluster) await(poll func(context.Context, string) (report.Clearance, error), selector string) {
	c.t.Helper()
	testenv.Eventually(c.t, "the clearance of "+selector, func() bool {
		result, err := poll(c.t.Context(), selector)
		c.Must(err)
		return result.Done
	})
}

func TestPauseCopiesOnlyWhatDependsOnIt(t *testing.T) {
	c, ctx := newCluster(t), t.Context()
	c.apply("objectives: [{name: a, path: /ai/two, place_on: [gpu1, nas]}]")
	c.Write("/ai/two", "gpu1", "bytes")
	c.Write("/ai/one", "gpu1", "bytes")
	c.settle()
	c.setDown("gpu2", true)
	c.setDown("nas", true)
	result, err := c.client.Pause(ctx, "gpu1", "1h")
	if err != nil || result.Done || result.Left.Files != 2 {
		t.Fatalf("%+v: %v", result, err)
	}
	c.disks["nas"].SetDown(false)
	c.restart()
	if until := c.status().Volumes[0].PausedUntil; !until.Equal(result.PausedUntil) {
		t.Fatalf("paused until %v, not %v", until, result.PausedUntil)
	}
	c.await(c.client.Pausing, "gpu1")
	c.Expect("/ai/one", "gpu1 nas", "bytes")
	c.Expect("/ai/two", "gpu1 nas", "bytes")

	_, err = c.client.Pause(ctx, "gpu1", "10ms")
	c.Must(err)
	testenv.Eventually(t, "the end of the pause", func() bool { return !c.Member("gpu1").Health().Paused() })
	if result, err = c.client.Pausing(ctx, "gpu1"); err != nil || result.Done || result.Ended == "" {
		t.Fatalf("%+v: %v", result, err)
	}
}

func TestDrainMovesEverythingOffAcrossARestart(t *testing.T) {
	c, ctx := newCluster(t), t.Context()
	for i := range 20 {
		c.Write(fmt.Sprint("/ai/", i), []string{"gpu1", "gpu2"}[i%2], "bytes")
	}
	c.Write("/ai/0", "gpu2", "newer")
	c.setDown("nas", true)
	result, err := c.client.Drain(ctx, "nvme")
	if err != nil || result.Done || result.Left.Files != 20 {
		t.Fatalf("%+v: %v", result, err)
	}
	c.disks["nas"].SetDown(false)
	c.restart()
	c.await(c.client.Draining, "nvme")
	c.done(c.client.RemoveVolumes(ctx, "gpu[1-2]"))
	c.Expect("/ai/0", "nas", "newer")
	c.Expect("/ai/19", "nas", "bytes")
	c.sound()
}

func TestDrainMovesAFileThatIsBeingWritten(t *testing.T) {
	c, ctx := newCluster(t, func(c *config.Config) {
		c.Shares[0].Clients = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
	}), t.Context()
	mount, err := client.Dial(ctx, c.mds.NFSAddr.String(), "ai", client.Options{ThroughServer: true})
	c.Must(err)
	defer mount.Close()
	file, err := mount.Create("log")
	c.Must(err)
	_, err = file.Write([]byte("before, "))
	c.Must(err)
	c.Must(file.Sync())

	first := c.On("/ai/log")
	_, err = c.client.Drain(ctx, first)
	c.Must(err)
	c.await(c.client.Draining, first)
	c.done(c.client.RemoveVolumes(ctx, first))
	_, err = file.Write([]byte("after"))
	c.Must(err)
	c.Must(file.Close())
	if text, err := mount.ReadFile("log"); err != nil || string(text) != "before, after" {
		t.Fatalf("read %q: %v", text, err)
	}
	c.sound()
}
