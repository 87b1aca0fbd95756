package integration

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/integration/internal/cluster"
	"github.com/terracefs/terrace/integration/internal/lab"
	"github.com/terracefs/terrace/internal/datadir"
	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tree"
)

const (
	hostCapacity = 40 * mib
	day          = 24 * time.Hour
)

// jobs is the cluster of TestJobs. Its one mover can be stopped, to hold a copy back.
type jobs struct {
	terrace
	gpu1, gpu2 client
	mover      cluster.LocalMover
}

// TestJobs runs the four examples of docs/jobs.md from their own files, and the upkeep around them.
func TestJobs(t *testing.T) {
	t.Parallel()
	opts := cluster.Options{
		Hosts: 3, Spare: 1, Capacity: hostCapacity, NAS: true, S3: true, NoMover: true,
		Shares: []string{"{name: team, clients: [" + lab.Network + "], root_squash: false, quota: {nvme: 4MiB, files: 100}, volumes: [gpu2, filer]}"},
	}
	cluster.Run(t, opts, func(t *testing.T, c *cluster.Cluster) {
		j := &jobs{terrace: start(t, c)}
		j.gpu1, j.gpu2, j.mover = j.mount(t, c.Guest(1), "/mnt"), j.mount(t, c.Guest(2), "/mnt"), c.StartLocalMover(t)
		t.Run("recent data", j.recentData)
		t.Run("staging", j.staging)
		t.Run("quota", j.quota)
		t.Run("boot files", j.bootFiles)
		t.Run("sites", j.sites)
		t.Run("pause and drain", j.pauseAndDrain)
		t.Run("checkpoint layouts", j.checkpointLayouts)
		t.Run("checkpoints", j.checkpoints)
	})
}

func example(t *testing.T, name string) string {
	t.Helper()
	return must(filepath.Abs(filepath.Join("..", "docs", "examples", name)))(t)
}

// begin puts an example in force, and makes a folder that is removed at the end of the test.
func (j *jobs) begin(t *testing.T, name, dir string) {
	t.Helper()
	if out := j.MDS(t, "validate", example(t, name)); strings.Contains(out, "warning") {
		t.Errorf("the example draws a warning:\n%s", out)
	}
	j.MDS(t, "apply", example(t, name))
	j.gpu1.sh(t, "mkdir -p "+dir)
	t.Cleanup(func() { _, _ = j.gpu1.Guest.Try(time.Minute, "rm -rf "+j.gpu1.Path(dir)) })
}

// sh runs a script at the top of the mount.
func (c client) sh(t *testing.T, script string) string {
	t.Helper()
	return c.Guest.Run(t, "cd "+lab.Quote(c.Dir)+"\n"+script)
}

// wantSpread checks how many of a folder's files each volume has.
func (j *jobs) wantSpread(t *testing.T, dir string, want map[string]int64) {
	t.Helper()
	if got := j.spread(t, dir); !maps.Equal(got, want) {
		t.Fatalf("the files of %s are on %v, want %v", dir, got, want)
	}
}

func (j *jobs) spread(t *testing.T, dir string) map[string]int64 {
	t.Helper()
	files := map[string]int64{}
	for _, total := range j.Where(t, "/ai/"+dir).Volumes {
		files[total.Volume] = total.Files
	}
	return files
}

// leaveIdle stands in for the passing of time: with the mds stopped, it moves files' last uses back.
func (j *jobs) leaveIdle(t *testing.T, spans map[string]time.Duration) {
	t.Helper()
	j.gpu1.Guest.DropCaches(t) // a delegation that is still held counts as use
	j.Kill9(t)
	store := must(kv.OpenBolt(datadir.Database(j.DataDir()), kv.BoltOptions{}))(t)
	ns := must(namespace.Open(store, time.Now))(t)
	for name, span := range spans {
		must(ns.Change(must(tree.Find(ns, "/ai/"+name))(t).ID, func(_ *namespace.Tx, ino *namespace.Inode) error {
			ino.Used, ino.Alarm = ino.Used.Add(-span), ino.Alarm.Add(-span)
			return nil
		}))(t)
	}
	succeeds(t, store.Close())
	j.Start(t)
	testenv.Eventually(t, "grace to end", func() bool { return !j.Poll(t).Grace })
}

func (j *jobs) recentData(t *testing.T) {
	j.begin(t, "recent-data.yaml", "data")
	small, large := extent{1, mib}, extent{2, 10 * mib}
	j.gpu1.write(t, "data/idle", small)
	j.gpu1.write(t, "data/cold", small)
	j.awaitCopies(t, "data/idle", "filer", "gpu1")
	j.awaitCopies(t, "data/cold", "filer", "gpu1")
	j.leaveIdle(t, map[string]time.Duration{"data/idle": 8 * day, "data/cold": 91 * day})
	j.awaitCopies(t, "data/idle", "filer")
	j.awaitCopies(t, "data/cold", "archive")

	t.Log("a read brings a file back, to the host that reads it")
	j.gpu2.verify(t, "data/cold", small)
	testenv.Eventually(t, "the cold file to reach its reader", func() bool {
		return slices.Equal(j.Where(t, "/ai/data/cold").Current(), []string{"archive", "gpu2"})
	})
	testenv.Eventually(t, "the reader to use its own copy", func() bool {
		tr := measure(t, j.gpu2, j.gpu2.Guest, func() { j.gpu2.verifyDirect(t, "data/cold", small) })
		return tr.mount.PNFSReads > 0 && tr.readRPCs() == 0
	})

	t.Log("past the high-water mark, the least recently used copy that is neither sole nor required goes")
	j.gpu1.write(t, "sole", extent{3, 4 * mib})
	defer j.gpu1.sh(t, "rm sole")
	for _, name := range []string{"data/1", "data/2", "data/3"} {
		j.gpu1.write(t, name, large)
		j.awaitCopies(t, name, "filer", "gpu1")
	}
	j.gpu2.verify(t, "data/1", large)
	testenv.Eventually(t, "the use to be on record", func() bool { return slices.Contains(j.Where(t, "/ai/data/1").Current(), "gpu2") })
	j.gpu1.write(t, "data/4", extent{4, 4 * mib})
	testenv.Eventually(t, "gpu1 to delete an object", func() bool { return objectsOnHost(t, j.gpu1.Guest, large.length) == 2 })
	j.wantCopies(t, "sole", "gpu1")
	j.wantCopies(t, "data/1", "filer", "gpu1", "gpu2")
	j.wantCopies(t, "data/2", "filer")
	j.wantCopies(t, "data/3", "filer", "gpu1")
	j.gpu1.verifyDirect(t, "data/2", large)
}

func (j *jobs) staging(t *testing.T) {
	const shards = 8
	shard := func(i int) (string, extent) { return fmt.Sprint("datasets/set/", i), extent{int64(i), mib} }
	j.Apply(t, "{name: ingest, path: /ai/datasets, confine_to: nas}")
	j.gpu1.sh(t, "mkdir -p datasets/set datasets/huge; for i in 1 2 3; do head -c 16M /dev/zero >datasets/huge/$i; sync; done")
	defer j.gpu1.sh(t, "rm -r datasets")
	for i := range shards {
		name, data := shard(i)
		j.gpu1.write(t, name, data)
	}
	j.Wait(t, "/ai/datasets")
	j.begin(t, "staging.yaml", "results")

	slurm := func(script, dataset, hosts string) (string, error) {
		return j.Script(t, example(t, script), "SLURM_JOB_ID=7", "SLURM_JOB_NODELIST="+hosts, "SLURM_JOB_COMMENT=stage:/ai/datasets/"+dataset)
	}
	if out, err := slurm("prolog.sh", "huge", "gpu1"); err == nil || !strings.Contains(out, "does not fit on gpu1") {
		t.Errorf("staging 48 MiB on 40 gave %v: %s", err, out)
	}
	j.wantSpread(t, "datasets/huge", map[string]int64{"filer": 3})

	must(slurm("prolog.sh", "set", "gpu[1-2]"))(t)
	if on := j.spread(t, "datasets/set"); on["gpu1"]+on["gpu2"] != shards || on["gpu1"] < 2 || on["gpu2"] < 2 {
		t.Errorf("one copy is not spread over the job's hosts: %v", on)
	}
	for i := range shards {
		if name, data := shard(i); slices.Contains(j.Where(t, "/ai/"+name).Current(), "gpu2") {
			j.bypassingMDS(t, j.gpu2, j.gpu2.Guest, func() { j.gpu2.verifyDirect(t, name, data) }).wantLocalRead(t)
			break
		}
	}
	j.gpu2.write(t, "results/model", extent{9, 2 * mib})
	must(slurm("epilog.sh", "set", "gpu[1-2]"))(t)
	if list := j.MDS(t, "stage", "--list"); strings.Contains(list, "job-7") {
		t.Errorf("after the epilog: %s", list)
	}
	j.MDS(t, "wait", "--safe", "--timeout", "2m", "/ai/results")
	j.wantCopies(t, "results/model", "filer", "gpu2")

	j.MDS(t, "stage", "/ai/datasets/set", "--on", "gpu1,gpu2", "--every", "--for", "1h", "--name", "short", "--wait")
	j.wantSpread(t, "datasets/set", map[string]int64{"filer": shards, "gpu1": shards, "gpu2": shards})
	j.MDS(t, "stage", "/ai/datasets/set", "--on", "gpu1,gpu2", "--every", "--for", "1s", "--name", "short")
	testenv.Eventually(t, "the staging to expire", func() bool { return !strings.Contains(j.Get(t, j.API()+"/v1/stagings"), "short") })
}

func (j *jobs) quota(t *testing.T) {
	team := client{j.gpu1.Guest.Mount(t, lab.Address+":/team", "/team"), j.Lab}
	defer team.sh(t, "rm -f *")
	if got := team.sh(t, "df -B1 --output=size,itotal . | tail -1"); !slices.Equal(strings.Fields(got), []string{fmt.Sprint(4 * mib), "100"}) {
		t.Errorf("df shows %q", got)
	}
	team.write(t, "first", extent{1, 5 * mib})
	if on := j.Where(t, "/team/first").Current(); !slices.Equal(on, []string{"gpu2"}) {
		t.Errorf("gpu1 wrote to %v, outside the share's volumes", on)
	}
	testenv.Eventually(t, "df to show no room", func() bool { return team.sh(t, "df --output=avail . | tail -1 | tr -d ' '") == "0" })
	if got := team.sh(t, "dd if=/dev/zero of=second bs=64k count=1 conv=fsync 2>&1 || true"); !strings.Contains(got, "Disk quota exceeded") {
		t.Errorf("a write beyond the quota gave: %s", got)
	}
	team.verify(t, "first", extent{1, 5 * mib})
}

func (j *jobs) bootFiles(t *testing.T) {
	image := extent{1, 6 * mib}
	j.Apply(t, "{name: ingest, path: /ai/images, confine_to: nas}")
	j.gpu1.sh(t, "mkdir images")
	j.gpu1.write(t, "images/os", image)
	j.awaitCopies(t, "images/os", "filer")
	j.begin(t, "boot-files.yaml", "images")
	j.awaitCopies(t, "images/os", "filer", "gpu1", "gpu2")

	late := j.Guest(3)
	j.MDS(t, "volume", "add", "nfs://gpu3/nvme", "--tier", "nvme", "--address", late.Address, "--label", "site=b")
	j.awaitCopies(t, "images/os", "filer", "gpu1", "gpu2", "gpu3")
	var sources []string
	for _, job := range j.Jobs(t, j.mover) {
		if job.Path == "/ai/images/os" && job.To != "filer" {
			sources = append(sources, job.From)
		}
	}
	if slices.Sort(sources); len(sources) != 3 || sources[0] != "filer" || sources[1] == "filer" {
		t.Errorf("three hosts got the file from %v, want the origin read once", sources)
	}
	gpu3 := j.mount(t, late, "/mnt")
	j.bypassingMDS(t, gpu3, late, func() { gpu3.verifyDirect(t, "images/os", image) }).wantLocalRead(t)
}

// sites has gpu1 and gpu2 at one site, and gpu3 and the NAS at another.
func (j *jobs) sites(t *testing.T) {
	gpu3, data := client{lab.Mount{Guest: j.Guest(3), Dir: "/mnt"}, j.Lab}, extent{1, mib}
	j.Apply(t, "{name: both, path: /ai/both, copies: 2, spread: site}", "{name: near, path: /ai/near, place_on: [gpu1, filer]}")
	defer j.gpu1.sh(t, "rm both near")
	j.gpu1.write(t, "both", data)
	j.gpu1.write(t, "near", data)
	j.awaitCopies(t, "both", "gpu1", "gpu3")
	j.awaitCopies(t, "near", "filer", "gpu1")
	if tr := j.bypassingMDS(t, gpu3, j.gpu1.Guest, func() { gpu3.verifyDirect(t, "near", data) }); tr.knfsd.BytesRead > housekeeping {
		t.Error("gpu3 read the faster copy at the other site")
	}
	j.bypassingMDS(t, j.gpu2, j.gpu1.Guest, func() { j.gpu2.verifyDirect(t, "near", data) }).wantReadFromKnfsd(t, data.length)
}

// pauseAndDrain takes gpu3 out of service under a program that never stops writing.
func (j *jobs) pauseAndDrain(t *testing.T) {
	host, data := j.Guest(3), extent{1, mib}
	gpu3 := client{lab.Mount{Guest: host, Dir: "/mnt"}, j.Lab}
	j.Apply(t, "{name: twice, path: /ai/upkeep/twice, place_on: [gpu3, filer]}")
	gpu3.sh(t, "mkdir upkeep")
	gpu3.write(t, "upkeep/once", data)
	gpu3.write(t, "upkeep/twice", data)
	j.Wait(t, "/ai/upkeep")

	j.MDS(t, "volume", "pause", "gpu3", "--for", "30m", "--wait")
	if on := j.Where(t, "/ai/upkeep/once").Current(); len(on) != 2 {
		t.Errorf("a sole copy on the paused host is now on %v", on)
	}
	j.wantCopies(t, "upkeep/twice", "filer", "gpu3")
	gpu3.write(t, "upkeep/meanwhile", data)
	if on := j.Where(t, "/ai/upkeep/meanwhile").Current(); slices.Contains(on, "gpu3") {
		t.Errorf("a new file went to the paused host: %v", on)
	}
	j.MDS(t, "volume", "resume", "gpu3")

	stop := lab.Quote(j.Path("stop-logging"))
	writer := host.Start(t, "logger", `exec 3>/mnt/upkeep/log; n=0
		until [[ -e `+stop+` ]]; do echo $((++n)) >&3; sync /mnt/upkeep/log; echo line; done; exec 3>&-`)
	writer.Await(t, "line", 2)
	j.wantCopies(t, "upkeep/log", "gpu3")
	if out, err := j.TryMDS(t, "volume", "remove", "gpu3"); err == nil || !strings.Contains(out, "/ai/upkeep/log") {
		t.Fatalf("removing a volume with a sole copy gave %v: %s", err, out)
	}
	j.MDS(t, "volume", "drain", "gpu3", "--wait")
	j.MDS(t, "volume", "remove", "gpu3")
	host.Run(t, "rm -rf /nvme/objects")
	writer.Await(t, "line", strings.Count(writer.Output(t), "line")+2)
	j.WriteFile(t, "stop-logging", "")
	writer.Wait(t)
	j.gpu1.sh(t, fmt.Sprintf("seq %d | cmp - upkeep/log", strings.Count(writer.Output(t), "line")))
	j.gpu1.verify(t, "upkeep/once", data)
	j.gpu1.sh(t, "rm -r upkeep")
}
