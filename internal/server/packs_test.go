package server_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/mover"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

const packedOnNAS = "objectives: [{name: a, confine_to: nas, pack: true}]"

func TestMoverOverRESTPacksAndUnpacks(t *testing.T) {
	c := newCluster(t, func(c *config.Config) { c.Mover.Enabled = false })
	const name = "/ai/not\xffUTF-8"
	c.Write(name, "gpu1", "bytes")
	c.Write("/ai/missing", "gpu1", "bytes")
	c.Must(c.disks["gpu1"].Remove(t.Context(), c.Copy("/ai/missing", "gpu1").Object))
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() {
		_ = mover.New(mover.Options{Coordinator: c.client, Name: "m", Log: rig.Quiet, Open: c.disks.Open}).Run(ctx)
	})
	c.apply(packedOnNAS)
	c.settle()
	c.Expect(name, "nas", "bytes")
	header := make([]byte, len(name)-1)
	_, err := c.disks["nas"].ReadAt(ctx, tiers.Object{ID: c.Copy(name, "nas").Pack}, header, 0)
	if err != nil || string(header) != name[1:] || c.On("/ai/missing") != "gpu1!" {
		t.Fatalf("the pack starts with %q (%v), and the missing file is on %s", header, err, c.On("/ai/missing"))
	}
	c.Remove("/ai/missing")
	c.apply("objectives: [{name: a, confine_to: gpu2}]")
	c.settle()
	c.sound()
	c.Expect(name, "gpu2", "bytes")
}

func TestRestoreKnowsPacks(t *testing.T) {
	c := newBackedUpCluster(t)
	c.apply(packedOnNAS)
	for _, name := range []string{"same", "deleted", "cut"} {
		c.Write("/ai/"+name, "gpu1", name)
		testenv.Eventually(t, "a pack", func() bool { return c.On("/ai/"+name) == "nas" })
	}
	c.backup()
	c.Remove("/ai/deleted")
	c.Write("/ai/later", "gpu1", "later")
	testenv.Eventually(t, "a later pack", func() bool { return c.On("/ai/later") == "nas" })
	later, cut := c.Copy("/ai/later", "nas"), c.Copy("/ai/cut", "nas")
	c.stop()
	c.Must(c.disks["nas"].Truncate(t.Context(), tiers.Object{ID: cut.Pack}, cut.Offset+1))

	result, err := c.restore()
	c.Must(err)
	c.expectStates(result.Lost, "/ai/cut lost")
	c.start()
	c.Expect("/ai/same", "nas", "same")
	c.Expect("/ai/deleted", "nas", "deleted")
	if aside, err := c.Namespace.Aside(later.Volume); err != nil || !slices.Contains(aside, later.Pack) ||
		slices.Contains(aside, c.Copy("/ai/same", "nas").Pack) {
		t.Errorf("of the packs, not just the later one is set aside: %x (%v)", aside, err)
	}
	c.Remove("/ai/cut")
	if result := c.check(); !result.Sound {
		t.Errorf("check: %q", result.Faults)
	}
}

func TestRemoveVolumeThatHoldsPacks(t *testing.T) {
	c := newCluster(t)
	c.apply("objectives: [{name: a, place_on: nas, pack: true}, {name: b, place_on: gpu1}]")
	for i := range 3 {
		c.Write(fmt.Sprint("/ai/", i), "gpu1", "bytes")
	}
	c.settle()
	c.apply("objectives: [{name: a, pack: true}]")
	c.settle()
	result, err := c.client.RemoveVolumes(t.Context(), "nas")
	if err != nil || !result.Done || len(c.disks["nas"].IDs()) > 0 {
		t.Fatalf("%+v, %v; the volume holds %x", result, err, c.disks["nas"].IDs())
	}
	c.settle()
	c.sound()
	want := "gpu1"
	if c.On("/ai/0") == "gpu1 gpu2" { // the volume drains while it is removed, and a mover may be quick enough
		want = "gpu1 gpu2"
	}
	c.Expect("/ai/0", want, "bytes")
}
