package server_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/backup"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/mover"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/server"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

const addGPU3 = `{url: "nfs://gpu3.invalid/nvme", host: gpu3, tier: nvme, labels: {rack: b}}`

func (c *cluster) done(result report.Change, err error) {
	c.t.Helper()
	if err != nil || !result.Done {
		c.t.Fatalf("%+v, left %+v: %v", result, result.Left, err)
	}
}

func (c *cluster) restart() {
	c.stop()
	c.start()
}

func (c *cluster) volumeNames() string {
	var names []string
	for _, v := range c.status().Volumes {
		names = append(names, v.Name)
	}
	return strings.Join(names, " ")
}

func (c *cluster) warns(text string) bool {
	return strings.Contains(fmt.Sprint(c.status().Warnings), text)
}

// forgotten expects no record of any object on a volume.
func (c *cluster) forgotten(id uint32) {
	c.t.Helper()
	c.Must(c.Namespace.View(1, func(v *namespace.View) error {
		v.Objects(func(volume namespace.VolumeID, object uint64) {
			if uint32(volume) == id {
				c.t.Errorf("object %x is still on record", object)
			}
		})
		return nil
	}))
}

func TestAddedVolumeIsUsedAndSurvivesARestartAndARestore(t *testing.T) {
	c, ctx := newBackedUpCluster(t), t.Context()
	c.apply("objectives: [{name: a, place_on_every: nvme}]")
	c.Write("/ai/a", "gpu1", "bytes")
	c.settle()
	c.disks["gpu3"] = memvol.New()
	c.done(c.client.AddVolumes(ctx, []byte(addGPU3)))
	testenv.Eventually(t, "a copy on the new host", func() bool { return len(c.Inode("/ai/a").Copies) == 3 })

	c.stop()
	_, err := c.restore()
	c.Must(err)
	c.start()
	if got := c.Member("gpu3").Spec.Labels["rack"]; got != "b" {
		t.Fatalf("its rack is %q", got)
	}
	c.Write("/ai/b", "gpu3", "more")
	c.settle()
	c.backup()
	c.stop()
	c.disks["gpu3"].SetDown(true)
	if _, err := c.restore(); err == nil || !strings.Contains(err.Error(), "gpu3 cannot be verified") {
		t.Fatalf("a restore without the added volume: %v", err)
	}
	c.disks["gpu3"].SetDown(false)
	_, err = c.restore()
	c.Must(err)
	c.start()
	c.Expect("/ai/b", "gpu1 gpu2 gpu3", "more")
}

func TestFileAndCommandsDoNotUndoEachOther(t *testing.T) {
	c, ctx := newCluster(t), t.Context()
	c.disks["gpu3"] = memvol.New()
	c.done(c.client.AddVolumes(ctx, []byte(addGPU3)))
	added, file := c.Member("gpu3"), c.config.Volumes
	c.stop()
	for _, clash := range []tiers.Spec{{Name: "gpu3", URL: "nfs://other.invalid/x"}, {Name: "other", URL: added.Spec.URL + "/below"}} {
		c.config.Volumes = append(rig.Specs(), clash)
		if _, err := server.Start(c.options()); !errors.As(err, new(report.InputError)) {
			t.Fatalf("with %+v: %v", clash, err)
		}
	}
	listed := added.Spec
	listed.Labels = map[string]string{"rack": "c"}
	c.config.Volumes = append(rig.Specs(), listed)
	c.start()
	if m := c.Member("gpu3"); m.ID != added.ID || m.Spec.Labels["rack"] != "c" {
		t.Fatalf("the file did not take it over: %d, %+v", m.ID, m.Spec)
	}

	c.done(c.client.RemoveVolumes(ctx, "rack=c"))
	c.restart()
	if got := c.volumeNames(); got != "gpu1 gpu2 nas" || !c.warns("gpu3 was removed") {
		t.Fatalf("volumes %s, warnings %q", got, c.status().Warnings)
	}
	// The name may be used again while the file still has it.
	c.done(c.client.AddVolumes(ctx, []byte(`{name: gpu3, url: "nfs://other.invalid/x", tier: nas}`)))
	c.restart()
	if m := c.Member("gpu3"); m.ID <= added.ID || m.Spec.Tier != tiers.NAS {
		t.Fatalf("gpu3 is %d, %+v", m.ID, m.Spec)
	}
	c.done(c.client.RemoveVolumes(ctx, "gpu3"))

	// To take an entry out and put it back is an edit that counts.
	c.config.Volumes = file
	c.restart()
	c.config.Volumes = append(rig.Specs(), listed)
	c.restart()
	if c.Member("gpu3").ID <= added.ID+1 || c.warns("was removed") {
		t.Fatalf("gpu3 is %d, warnings %q", c.Member("gpu3").ID, c.status().Warnings)
	}
}

func TestRemoveRefusesEverySoleCopy(t *testing.T) {
	c, ctx := newCluster(t), t.Context()
	c.apply(alsoOnNAS)
	c.Write("/ai/kept", "gpu1", "old")
	c.settle()
	c.setDown("nas", true)
	c.Write("/ai/current", "gpu1", "bytes")
	c.Write("/ai/kept", "gpu2", "new")
	c.Begin("/ai/open", "gpu1", "bytes")
	result, err := c.client.RemoveVolumes(ctx, "gpu1")
	c.Must(err)
	if got := fmt.Sprint(result.Left); result.Done || result.Left.Files != 3 || !strings.Contains(got, "/ai/kept the only good copy of its last safe") {
		t.Fatalf("left: %s", got)
	}
	if h := c.Member("gpu1").Health(); !h.Up || h.Closed() {
		t.Fatalf("after a refusal: %+v", h)
	}
}

func TestRemoveLooksAtTheCopyThatStays(t *testing.T) {
	c, ctx := newCluster(t), t.Context()
	c.apply(alsoOnNAS)
	c.Write("/ai/a", "gpu1", "bytes")
	c.settle()
	c.stop()
	c.config.Mover.Enabled = false // or it may repair the copy in time
	c.start()
	c.settle()
	c.Must(c.disks["nas"].Remove(ctx, c.Copy("/ai/a", "nas").Object))
	result, err := c.client.RemoveVolumes(ctx, "gpu1")
	c.Must(err)
	if result.Done || result.Left.Files != 1 || c.Member("gpu1").Health().Closed() {
		t.Fatalf("%+v, left %+v", result, result.Left)
	}
}

// watched is a volume that tells of each Stat.
type watched struct {
	*memvol.Volume
	onStat func()
}

func (w watched) Stat(ctx context.Context, obj tiers.Object) (tiers.Info, error) {
	w.onStat()
	return w.Volume.Stat(ctx, obj)
}

func TestRemoveSeesAFileThatArrivesMeanwhile(t *testing.T) {
	c, ctx := newCluster(t), t.Context()
	c.apply(alsoOnNAS)
	c.Write("/ai/a", "gpu1", "bytes")
	c.settle()
	c.setDown("gpu2", true)
	c.disks["nas"].SetCapacity(1)
	c.stop()
	var armed atomic.Bool
	late := sync.OnceFunc(func() { c.Write("/ai/late", "gpu1", "precious") })
	c.open = func(spec tiers.Spec, _ tiers.Marker) (tiers.Volume, error) {
		return watched{c.disks[spec.Name], func() {
			if armed.Load() {
				late()
			}
		}}, nil
	}
	c.start()
	c.settle()
	armed.Store(true)
	result, err := c.client.RemoveVolumes(ctx, "gpu1")
	c.Must(err)
	if result.Done || !strings.Contains(fmt.Sprint(result.Left), "/ai/late") {
		t.Fatalf("%+v, left %+v", result, result.Left)
	}
	c.Expect("/ai/late", "gpu1", "precious")
}

func TestRemoveLeavesNothingBehind(t *testing.T) {
	c, ctx := newCluster(t, func(c *config.Config) { c.DeleteAfter = time.Hour }), t.Context()
	c.apply(alsoOnNAS)
	c.Write("/ai/a", "gpu1", "garbage")
	c.Write("/ai/a", "gpu1", "bytes")
	testenv.Eventually(t, "the old version to go", func() bool { return c.Inode("/ai/a").Kept == nil && c.On("/ai/a") == "gpu1 nas" })
	testenv.Eventually(t, "the pool", func() bool { return len(c.disks["gpu1"].IDs()) >= 10 })
	id := c.Member("gpu1").ID
	c.done(c.client.RemoveVolumes(ctx, "gpu1"))
	if left := c.disks["gpu1"].IDs(); len(left) > 0 {
		t.Errorf("objects are left: %x", left)
	}
	for range 2 {
		if m := c.Volumes.Get(id); !m.Health().Lost || m.Spec.Host != "gpu1" || c.volumeNames() != "gpu2 nas" {
			t.Fatalf("%+v among %s", m.Health(), c.volumeNames())
		}
		c.Expect("/ai/a", "nas", "bytes")
		c.forgotten(id)
		c.sound()
		c.restart()
	}
}

func TestTheVolumeForBackupsStays(t *testing.T) {
	c, ctx := newBackedUpCluster(t), t.Context()
	_, removing := c.client.RemoveVolumes(ctx, "nas")
	_, draining := c.client.Drain(ctx, "nas")
	for _, err := range []error{removing, draining} {
		if !errors.As(err, new(report.InputError)) || !strings.Contains(err.Error(), "takes the backups") {
			t.Errorf("got %v", err)
		}
	}
	_, err := c.client.Lose(ctx, "nas", true)
	if c.Must(err); !c.warns("the backups go to volume nas") {
		t.Errorf("warnings: %q", c.status().Warnings)
	}
	c.disks["nas"] = memvol.New()
	c.done(c.client.Replace(ctx, "nas"))
	if len(c.backups()) != 1 || c.warns("the backups go") {
		t.Errorf("backups %x, warnings %q", c.backups(), c.status().Warnings)
	}
}

func TestReplacedHostGetsItsShardsBack(t *testing.T) {
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart=", restart), func(t *testing.T) {
			c, ctx := newCluster(t), t.Context()
			c.apply("objectives: [{name: a, path: /ai/shard, place_on: [writer, nas]}]")
			c.Write("/ai/shard", "gpu1", "bytes")
			c.Write("/ai/only", "gpu1", "bytes")
			c.settle()
			old := c.Member("gpu1").ID
			c.setDown("gpu1", true)
			if result, err := c.client.Replace(ctx, "gpu1"); err != nil || result.Done || result.Left.Examples[0].Path != "/ai/only" {
				t.Fatalf("%+v: %v", result, err)
			}
			_, err := c.client.Lose(ctx, "gpu1", false)
			c.Must(err)
			c.settle()
			c.disks["gpu1"] = memvol.New()
			if restart {
				c.disks["gpu1"].SetHook(func(op string, _ uint64) error { return map[string]error{"put": tiers.ErrUnreachable}[op] })
			}
			c.done(c.client.Replace(ctx, "gpu1"))
			if restart {
				c.stop()
				c.disks["gpu1"].SetHook(nil)
				c.start()
			}
			c.settle()
			if c.Member("gpu1").ID == old || uint32(c.Inode("/ai/shard").Writer) != old {
				t.Fatal("the number was reused")
			}
			c.Expect("/ai/shard", "gpu1 nas", "bytes")
			lost, err := c.client.Recoverable(ctx, "/ai")
			c.Must(err)
			c.expectStates(lost.Files, "/ai/only lost")
			c.sound()
		})
	}
}

// onFolders gives a cluster real markers.
func onFolders(t *testing.T) (c *cluster, dir string) {
	c, dir = newCluster(t), t.TempDir()
	c.stop()
	c.config.Data, c.config.Mover.Enabled, c.config.Volumes = filepath.Join(dir, "data"), false, nil
	for _, name := range []string{"a", "b"} {
		c.config.Volumes = append(c.config.Volumes, tiers.Spec{Name: name, URL: filepath.Join(dir, name), Host: name, Tier: tiers.NVMe})
	}
	c.open = tiers.Open
	c.start()
	return c, dir
}

func TestARunningMoverFollowsTheVolumes(t *testing.T) {
	c, dir := onFolders(t)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { _ = mover.New(mover.Options{Coordinator: c.client, Name: "m", Log: rig.Quiet}).Run(ctx) })
	arrives := func(volume string) {
		t.Helper()
		testenv.Eventually(t, "a copy on "+volume, func() bool {
			return slices.ContainsFunc(c.Inode("/ai/f").Copies, func(held namespace.Copy) bool { return uint32(held.Volume) == c.Member(volume).ID })
		})
	}
	c.apply("objectives: [{name: a, place_on_every: nvme}]")
	c.Write("/ai/f", "a", "bytes")
	arrives("b")
	c.done(c.client.AddVolumes(ctx, fmt.Appendf(nil, "{url: %q, host: c, tier: nvme}", filepath.Join(dir, "c"))))
	arrives("c")
	c.Must(os.RemoveAll(filepath.Join(dir, "b")))
	c.done(c.client.Replace(ctx, "b"))
	arrives("b")
	c.done(c.client.RemoveVolumes(ctx, "a"))
	testenv.Eventually(t, "the mover to let go", func() bool {
		return fmt.Sprint(slices.Sorted(slices.Values(c.status().Movers[0].LocalVolumes))) == "[b c]"
	})
	c.Expect("/ai/f", "b c", "bytes")
	c.sound()
}

func TestRestoreTakesInADiskThatWasReplacedAfterTheBackup(t *testing.T) {
	c, dir := onFolders(t)
	archive, err := c.client.Snapshot(t.Context())
	c.Must(err)
	defer archive.Close()
	file := filepath.Join(dir, "backup")
	_, err = backup.Save(file, archive)
	c.Must(errors.Join(err, os.Rename(filepath.Join(dir, "b"), filepath.Join(dir, "pulled"))))
	c.done(c.client.Replace(t.Context(), "b"))
	id := c.Member("b").ID
	c.stop()
	_, err = backup.Restore(t.Context(), backup.RestoreOptions{Config: c.config, File: file, Lost: []string{"b"}})
	c.Must(err)
	c.start()
	if m := c.Member("b"); m.ID != id || !m.Health().Up {
		t.Fatalf("b is number %d, %+v", m.ID, m.Health())
	}
}
