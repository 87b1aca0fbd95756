package integration

import (
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/terracefs/terrace/integration/internal/cluster"
	"github.com/terracefs/terrace/integration/internal/lab"
	"github.com/terracefs/terrace/internal/testenv"
)

// adoption is the cluster of TestAdopt.
type adoption struct {
	terrace
	owner    *testing.T // of the servers, which outlive subtests
	tree     realTree
	endpoint string // of MinIO
	gpu1     client

	nasDir string
	// nas, bucket and disk describe the three sources as they were at first.
	nas, bucket, disk string
	// bucketDir has the same files as the bucket.
	bucketDir string
}

// TestAdopt adopts a read-only NAS and a bucket, takes over a host's export, and leaves again.
func TestAdopt(t *testing.T) {
	t.Parallel()
	a := &adoption{tree: chooseTree(t)}
	opts := cluster.Options{
		Kernel: lab.Stock612, // it has ACLs
		Hosts:  1, NAS: true, S3: true, Folder: true,
		S3Proxy: func(_ *testing.T, endpoint string) string {
			a.endpoint = endpoint
			return endpoint
		},
	}
	cluster.Run(t, opts, func(t *testing.T, c *cluster.Cluster) {
		a.terrace, a.owner = start(t, c), t
		filled := a.fillBucket(t)
		// The kills come before the mount, so that no restart has a grace period.
		nas := t.Run("NAS is adopted across a kill", a.adoptNAS)
		disk := nas && t.Run("disk is taken over across a kill", a.adoptDisk)
		succeeds(t, filled())
		bucket := t.Run("bucket is adopted across a kill", a.adoptBucket)
		a.gpu1 = a.mount(t, c.Guest(1), "/mnt")
		_ = nas && t.Run("NAS is read, staged and edited, and stays as it was", a.useNAS)
		_ = bucket && t.Run("bucket is read, staged and edited, and stays as it was", a.useBucket)
		_ = disk && t.Run("disk is read, staged, edited and emptied", a.retireDisk)
		t.Run("files are recovered by hand", a.recoverByHand)
	})
}

// admin is MDS with no time limit, for the sake of the long run.
func (a *adoption) admin(t *testing.T, args ...string) string {
	t.Helper()
	out, err := a.Command(t, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("mds %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

// adoptAcrossKill kills the mds while it scans a source of about so many entries, and then sees the scan through.
func (a *adoption) adoptAcrossKill(t *testing.T, entries int, args ...string) string {
	t.Helper()
	args = append([]string{"adopt"}, args...)
	before := a.Files(t)
	command := a.Background(t, append(args, "--rate", fmt.Sprint(entries/a.tree.seconds))...)
	var seen int
	testenv.Eventually(t, "a third of the source to be scanned", func() bool {
		if command.Exited() {
			t.Fatal("mds adopt has ended; see adopt.log")
		}
		seen = a.Files(t) - before
		return seen >= entries/3
	})
	a.Kill9(t)
	command.Kill()
	a.Start(t)
	survived := a.Files(t) - before
	out := a.admin(t, append(args, "--rate", "0")...)
	all := a.Files(t) - before
	t.Logf("killed after %d of %d entries, and restarted with %d\n%s", seen, all, survived, out)
	if survived < seen || survived >= all {
		t.Fatal("the kill did not fall in the middle of the scan, or lost what had been scanned")
	}
	return out
}

// exported exports a path, and returns what a script prints there.
func (a *adoption) exported(t *testing.T, name, script string, flags ...string) string {
	t.Helper()
	dir := t.TempDir()
	t.Log(a.admin(t, append([]string{"export", name, dir}, flags...)...))
	defer os.RemoveAll(dir) // it may be large
	return shell(t, dir, script)
}

// fromBackup makes a backup, and returns the flag that exports from it.
func (a *adoption) fromBackup(t *testing.T) string {
	t.Helper()
	file := t.TempDir() + "/backup.gz"
	a.admin(t, "backup", file)
	return "--from-backup=" + file
}

func countEntries(t *testing.T, dir string) int {
	t.Helper()
	return must(strconv.Atoi(shell(t, dir, findAdopted+"-printf . | wc -c")))(t)
}

func (a *adoption) adoptNAS(t *testing.T) {
	source := testenv.GaneshaReadOnlyAt(a.owner, lab.Address)
	a.nasDir = must(url.Parse(source))(t).Path
	shell(t, a.nasDir, a.tree.unpack+"\n"+oddities)
	a.nas = shell(t, a.nasDir, listUntouched)

	a.adoptAcrossKill(t, countEntries(t, a.nasDir), source, "/ai/nas", "--name", "old-nas")
	want := shell(t, a.nasDir, listAll)
	wantSame(t, "the export", a.exported(t, "/ai/nas", listAll+"[[ ! -e odd/.snapshot ]]"), want)
	wantSame(t, "the export from a backup", a.exported(t, "/ai/nas", listAll, a.fromBackup(t)), want)
}

// readByLayout has a user who owns none of a folder's files read them all, with no byte passing through the mds.
func (a *adoption) readByLayout(t *testing.T, dir, want string) traffic {
	t.Helper()
	a.gpu1.Guest.DropCaches(t)
	tr := a.bypassingMDS(t, a.gpu1, a.gpu1.Guest, func() {
		wantSame(t, "what the guest read", a.gpu1.sh(t, "cd "+dir+"\n"+asUser(1001, listContents)), want)
	})
	if tr.mount.PNFSReads == 0 {
		t.Error("nothing was read by layout")
	}
	return tr
}

func asUser(uid int, script string) string {
	return fmt.Sprintf("setpriv --reuid %[1]d --regid %[1]d --clear-groups ", uid) + lab.Command("bash", "-euo", "pipefail", "-c", script)
}

// wantPrivate checks that user 1000 can read a file, and 1001 cannot.
func (a *adoption) wantPrivate(t *testing.T, name string) {
	t.Helper()
	got := a.gpu1.sh(t, asUser(1000, "cat "+name)+"\n"+asUser(1001, "cat "+name+" || true"))
	if want := "secret\ncat: " + name + ": Permission denied"; got != want {
		t.Errorf("its owner and another user read %q, want %q", got, want)
	}
}

// stage puts a folder on gpu1's NVMe, and checks that it is then read from there.
func (a *adoption) stage(t *testing.T, dir, want string) {
	t.Helper()
	a.admin(t, "stage", "/ai/"+dir, "--on", "gpu1", "--for", "1h", "--name", "job", "--wait")
	defer a.admin(t, "release", "job")
	where := a.Where(t, "/ai/"+dir)
	var staged int64
	for _, total := range where.Volumes {
		if total.Volume == "gpu1" {
			staged = total.Bytes
		}
	}
	if staged != where.Size || staged == 0 {
		t.Errorf("not all is staged: %+v", where)
	}
	a.readByLayout(t, dir, want).wantReadFromKnfsd(t, staged)
}

// edit changes the oddities of a tree, and checks the outcome on the mount and in an export.
func (a *adoption) edit(t *testing.T, dir string) {
	t.Helper()
	a.gpu1.sh(t, "cd "+dir+edits)
	a.gpu1.Guest.DropCaches(t)
	wantSame(t, "what the guest sees of its edits", a.gpu1.sh(t, "cd "+dir+"\n"+showEdits), editedText)
	wantSame(t, "the export of the edits", a.exported(t, "/ai/"+dir+"/odd", "ln -s . odd\n"+showEdits), editedText)
}

func (a *adoption) useNAS(t *testing.T) {
	twig, want := "nas/"+a.tree.twig, shell(t, a.nasDir+"/"+a.tree.twig, listContents)
	if tr := a.readByLayout(t, twig, want); tr.knfsd.BytesRead > housekeeping {
		t.Errorf("the files did not come from the NAS: %+v", tr.knfsd)
	}
	a.wantPrivate(t, "nas/odd/private")
	a.stage(t, twig, want)
	a.edit(t, "nas")
	a.wantCopies(t, "nas/odd/appended", "gpu1")
	wantSame(t, "the source", shell(t, a.nasDir, listUntouched), a.nas)
}
