package server_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/audit"
	"github.com/terracefs/terrace/internal/backup"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/datadir"
	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

// newBackedUpCluster returns once the first scheduled backup is done. The next is far off.
func newBackedUpCluster(t *testing.T) *cluster {
	c := newCluster(t, func(c *config.Config) { c.Backup = config.Backup{To: "nas", Schedule: every(t, "@every 24h")} })
	testenv.Eventually(t, "the first backup", func() bool { return c.status().LastBackup != nil })
	return c
}

func (c *cluster) backup() {
	c.t.Helper()
	_, err := c.client.Backup(c.t.Context())
	c.Must(err)
}

func (c *cluster) backups() []uint64 {
	return slices.DeleteFunc(c.disks["nas"].IDs(), func(id uint64) bool { return id < audit.FirstBackup })
}

func (c *cluster) restore(lost ...string) (report.Restore, error) {
	return backup.Restore(c.t.Context(), backup.RestoreOptions{Config: c.config, Open: c.disks.Open, Lost: lost})
}

func TestStatusWarnsWithoutABackup(t *testing.T) {
	c := newCluster(t)
	if warnings := fmt.Sprint(c.status().Warnings); !strings.Contains(warnings, "not being backed up") {
		t.Errorf("warnings: %s", warnings)
	}
	if _, err := c.client.Backup(t.Context()); !errors.As(err, new(report.InputError)) {
		t.Errorf("backup: %v", err)
	}
}

func TestBackupKeepsTheLastFewGoodOnes(t *testing.T) {
	c := newBackedUpCluster(t)
	for range 6 {
		c.backup()
	}
	kept, last := c.backups(), *c.status().LastBackup
	c.disks["nas"].SetHook(func(op string, id uint64) error {
		if op == "put done" {
			c.disks["nas"].Corrupt(id)
		}
		return nil
	})
	if _, err := c.client.Backup(t.Context()); err == nil || !strings.Contains(err.Error(), "verifying") {
		t.Errorf("a backup that was damaged on its way: %v", err)
	}
	c.stop()
	c.start()
	if got := c.backups(); len(kept) != 5 || !slices.Equal(got, kept) || !c.status().LastBackup.Taken.Equal(last.Taken) {
		t.Errorf("backups %x became %x", kept, got)
	}
	c.sound()
}

func TestGarbageOutlivesTheLastBackup(t *testing.T) {
	c := newBackedUpCluster(t)
	c.Write("/ai/a", "gpu1", "bytes")
	c.backup()
	object := c.Copy("/ai/a", "gpu1").Object
	there := func(id uint64) bool { return slices.Contains(c.disks["gpu1"].IDs(), id) }
	c.Remove("/ai/a")
	// An empty object that became garbage later shows that the collector has been past.
	c.Begin("/ai/empty", "gpu1", "")
	empty := slices.Max(c.disks["gpu1"].IDs())
	c.Remove("/ai/empty")
	testenv.Eventually(t, "the empty object to go", func() bool { return !there(empty) })
	if !there(object) {
		t.Fatal("an object that the last backup needs is gone")
	}
	testenv.Eventually(t, "a later backup to free it", func() bool {
		c.backup()
		return !there(object)
	})
}

func TestRestore(t *testing.T) {
	c, ctx := newBackedUpCluster(t), t.Context()
	c.apply("objectives: [{name: a, path: /ai/two, place_on: nas}]")
	for _, path := range []string{"/ai/same", "/ai/deleted", "/ai/missing", "/ai/rewritten", "/ai/stamped", "/ai/two/rewritten"} {
		c.Write(path, "gpu1", "old")
	}
	c.settle()
	c.Must(c.Namespace.RememberClient("a client", true))
	var pooled uint64
	c.Must(c.Namespace.Update(c.Inode("/ai").ID.Share(), func(tx *namespace.Tx) error {
		pooled = tx.Reserve(namespace.VolumeID(c.Member("gpu1").ID), 1)[0]
		return nil
	}))
	c.backup()

	// Life goes on after the backup.
	gpu1 := c.disks["gpu1"]
	c.Must(gpu1.Put(ctx, pooled, strings.NewReader("a later file"), 12))
	c.Write("/ai/later", "gpu1", "later")
	later := c.Inode("/ai/later")
	c.Remove("/ai/deleted")
	c.Must(gpu1.Remove(ctx, c.Copy("/ai/missing", "gpu1").Object))
	precious := []uint64{pooled, later.Copies[0].Object}
	for _, path := range []string{"/ai/rewritten", "/ai/two/rewritten"} {
		c.Scribble(c.Copy(path, "gpu1"), "new")
		precious = append(precious, c.Copy(path, "gpu1").Object)
	}
	for _, path := range []string{"/ai/stamped", "/ai/two/rewritten"} {
		c.Must(gpu1.Stamp(ctx, tiers.Object{ID: c.Copy(path, "gpu1").Object}))
	}
	if _, err := c.restore(); !errors.Is(err, kv.ErrLocked) {
		t.Fatalf("restoring under a running mds: %v", err)
	}
	c.stop()

	result, err := c.restore()
	c.Must(err)
	c.expectStates(result.Lost, "/ai/missing lost", "/ai/rewritten lost")
	if _, err := os.Stat(result.Replaced); err != nil || result.Files != 6 || !slices.Equal(result.Unverified, []string{"/ai/stamped"}) {
		t.Errorf("%+v, %v", result, err)
	}
	c.start()
	if clients, _ := c.Namespace.Clients(); len(clients) != 0 {
		t.Errorf("clients are remembered: %q", clients)
	}
	c.Remove("/ai/missing")
	c.Remove("/ai/rewritten")
	testenv.Eventually(t, "all garbage to go", func() bool {
		c.backup()
		return c.mds.Idle(ctx)
	})
	c.Expect("/ai/same", "gpu1", "old")
	c.Expect("/ai/deleted", "gpu1", "old")
	c.Expect("/ai/two/rewritten", "nas", "old")
	c.sound()
	aside, err := c.client.Aside(ctx)
	c.Must(err)
	for _, object := range precious {
		if !slices.Contains(gpu1.IDs(), object) || !strings.Contains(fmt.Sprint(aside), fmt.Sprintf("%016x", object)) {
			t.Errorf("object %x is not set aside", object)
		}
	}

	// No number is used twice, not even in a share or for a volume that the backup never knew.
	share, err := c.Namespace.AddShare("new")
	c.Must(err)
	volumes, err := c.Namespace.AddVolumes("new")
	c.Must(err)
	const usedAtMost = 1 << 30
	inOld, inNew := c.Create("/ai/x", namespace.Regular), c.Create("/"+share.Name+"/x", namespace.Regular)
	if inOld.Serial() < usedAtMost || inNew.Serial() < usedAtMost || volumes[0].ID < 1<<20 {
		t.Errorf("new numbers: %x, %x, %d", inOld, inNew, volumes[0].ID)
	}
}

func TestRestoreOfAnOpenFileTakesItsObjectAsWritten(t *testing.T) {
	c := newBackedUpCluster(t)
	c.apply(alsoOnNAS)
	c.Write("/ai/a", "gpu1", "old")
	c.settle()
	writable := c.Copy("/ai/a", "gpu1")
	c.setDown("gpu1", true) // so that it stays open
	c.Change("/ai/a", func(_ *namespace.Tx, ino *namespace.Inode) { ino.Open(writable) })
	c.backup()
	c.stop()
	c.disks["gpu1"].SetDown(false)
	c.Scribble(writable, "new")
	c.Must(c.disks["gpu1"].Stamp(t.Context(), tiers.Object{ID: writable.Object}))
	_, err := c.restore()
	c.Must(err)
	c.start()
	if result, err := c.client.Wait(t.Context(), "/ai/a", false, time.Minute); !result.Met {
		t.Fatalf("wait: %+v, %v", result, err)
	}
	c.Expect("/ai/a", "gpu1 nas", "new")
}

func TestRestoreNeedsEveryVolumeOrAVerdict(t *testing.T) {
	c := newBackedUpCluster(t)
	c.Write("/ai/a", "gpu1", "bytes")
	c.backup()
	c.backup()
	c.stop()
	c.Must(os.Remove(datadir.Database(c.config.Data)))
	c.disks["nas"].Corrupt(slices.Max(c.backups()))
	c.disks["gpu1"].SetDown(true)
	if _, err := c.restore(); err == nil || !strings.Contains(err.Error(), "--lost gpu1") {
		t.Fatalf("restore: %v", err)
	}
	if left, _ := filepath.Glob(filepath.Join(c.config.Data, "*.db*")); len(left) != 0 {
		t.Errorf("a failed restore left %q", left)
	}
	result, err := c.restore("gpu1")
	c.Must(err)
	c.expectStates(result.Lost, "/ai/a lost")
	if !strings.Contains(fmt.Sprint(result.Notes), "passed over the backup") {
		t.Errorf("notes: %q", result.Notes)
	}
	c.start()
	c.sound()
}
