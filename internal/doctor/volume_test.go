package doctor_test

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/bubble"
	"github.com/terracefs/terrace/internal/exam"
	"github.com/terracefs/terrace/internal/hostlist"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

func folderOf(t *testing.T, export string) string {
	u, err := url.Parse(export)
	must(t, err)
	return u.Path
}

// tree lists all below a folder.
func tree(t *testing.T, dir string) (paths []string) {
	must(t, filepath.WalkDir(dir, func(path string, _ os.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	}))
	return paths
}

func TestExportOptions(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ options, finding, advice, notOK string }{
		{"PrivilegedPort = false;", "problem exports", "write secure in place of insecure", "ok exports"},
		{"PrivilegedPort = true; Access_Type = RO;", "problem exports", "write rw in place of ro", "ok root-squash"},
		{"PrivilegedPort = true; Squash = Root;", "problem root-squash", "write no_root_squash in place of", "ok exports"},
		{"Access_Type = None;", "problem volumes", "export it to the network of the mds", "ok exports"},
	} {
		t.Run(c.options, func(t *testing.T) {
			t.Parallel()
			mds, export := newClinic(t), testenv.GaneshaWith(t, c.options)
			mds.add(tiers.Spec{Name: "nas", URL: export})
			before := tree(t, folderOf(t, export))
			d := mds.diagnose()
			d.has(c.finding+" nas", c.advice)
			d.lacks(c.notOK)
			if problems := d.matching("problem"); d.Healthy || len(problems) != 1 {
				t.Errorf("want that one problem, and got:%v", d)
			}
			if after := tree(t, folderOf(t, export)); !slices.Equal(before, after) {
				t.Errorf("the export had %q, and now has %q", before, after)
			}
		})
	}
}

func TestASoundExport(t *testing.T) {
	t.Parallel()
	mds, export := newClinic(t), testenv.GaneshaWith(t, "PrivilegedPort = true;")
	dir := folderOf(t, export)
	must(t, os.WriteFile(filepath.Join(dir, exam.ProbePrefix), nil, 0o600)) // as a run that was cut off leaves it
	m := mds.add(tiers.Spec{Name: "nas", URL: export})
	mds.diagnose().lacks("problem", "warning")
	must(t, m.Volume.Put(t.Context(), 7, strings.NewReader("data"), 4))
	d := mds.diagnose()
	for _, check := range []string{"volumes", "exports", "root-squash", "folders", "clock"} {
		d.has("ok " + check + " nas")
	}
	d.has("skipped exports nas", "async")
	if all := tree(t, dir); !d.Healthy || len(all) != 5 { // the top, the marker, two folders and the object
		t.Errorf("the export has %q after:%v", all, d)
	}
}

func TestAnExportWithNoServer(t *testing.T) {
	t.Parallel()
	mds := newClinic(t)
	mds.add(tiers.Spec{Name: "gpu1", URL: fmt.Sprintf("nfs://127.0.8.1:%d/nvme", testenv.FreePort(t, "127.0.8.1"))})
	d := mds.diagnose()
	d.has("problem volumes gpu1", "connection refused", "systemctl enable --now nfs-server")
	for _, check := range []string{"exports", "root-squash", "folders", "clock"} {
		d.has("skipped " + check + " gpu1")
		d.lacks("ok " + check)
	}
}

func TestFolders(t *testing.T) {
	t.Parallel()
	mds, dir := newClinic(t), filepath.Join(t.TempDir(), "it's $mine")
	m := mds.add(tiers.Spec{Name: "fast", URL: dir})
	must(t, m.Volume.Put(t.Context(), 7, strings.NewReader("data"), 4))
	mds.diagnose().has("ok folders fast")

	must(t, os.Chmod(filepath.Join(dir, "objects"), 0o711))
	must(t, os.Chmod(dir, 0o777))
	d := mds.diagnose()
	d.lacks("ok folders")
	for _, f := range []report.Finding{d.has("problem folders fast", "can enter", "mode 0711"), d.has("problem folders fast", "rename")} {
		_, command, _ := strings.Cut(f.Fix, "run: ")
		must(t, exec.Command("sh", "-c", command).Run())
	}
	mds.diagnose().lacks("problem")
}

func TestAnotherClustersVolume(t *testing.T) {
	t.Parallel()
	mds, dir := newClinic(t), t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, exam.MarkerName), []byte(`{"cluster":"other","volume":1}`), 0o644))
	mds.add(tiers.Spec{Name: "fast", URL: dir})
	d := mds.diagnose()
	d.has("problem volumes fast", `belongs to cluster "other"`, "Mount its own disk")
	d.lacks("ok folders")
}

// slowVolume is up, and its examination ends only with release, whatever its context says.
type slowVolume struct {
	tiers.Volume
	release  chan struct{} // nil if it answers at once
	examined *atomic.Int32
}

func (slowVolume) Probe(context.Context) (tiers.Space, error) { return tiers.Space{}, nil }
func (slowVolume) Close() error                               { return nil }

func (v slowVolume) Examine(context.Context, exam.Probe) (exam.Volume, error) {
	if v.examined.Add(1); v.release != nil {
		<-v.release
	}
	return exam.Volume{AnyPort: new(true), Squashed: new(false)}, nil
}

func TestAThousandHosts(t *testing.T) {
	for hung, want := range map[int]map[string]string{
		0:    {"problem exports": "gpu[0001-1000]"},
		100:  {"problem exports": "gpu[0101-1000]", "problem volumes": "gpu[0001-0100]"},
		1000: {"problem volumes": "gpu[0001-0256]", "skipped root-squash": "gpu[0001-1000]"},
	} {
		bubble.Test(t, func(t *testing.T) {
			mds, release, examined := newClinic(t), make(chan struct{}), new(atomic.Int32)
			defer close(release)
			mds.Patience = 0
			for i := 1; i <= 1000; i++ {
				v, name := slowVolume{examined: examined}, fmt.Sprintf("gpu%04d", i)
				if i <= hung {
					v.release = release
				}
				mds.set.Add(uint32(i), tiers.Spec{Name: name, URL: "nfs://" + name + "/nvme"}, v, true)
			}
			mds.set.Settle(t.Context())
			start := time.Now()
			var others sync.WaitGroup
			for range min(hung, 50) {
				others.Go(func() { _, _ = mds.Diagnose(t.Context()) })
			}
			d := mds.diagnose()
			others.Wait()
			if took := time.Since(start); took > 20*time.Second || len(d.Findings) > 25 || examined.Load() > 1000 {
				t.Errorf("with %d hung: %v, %d findings and %d examinations", hung, took, len(d.Findings), examined.Load())
			}
			for finding, hosts := range want {
				var where []string
				for _, f := range d.matching(finding) {
					where = append(where, f.Where...)
				}
				if got := strings.Join(hostlist.Compress(where), " "); got != hosts {
					t.Errorf("with %d hung, %s is at %s, not %s", hung, finding, got, hosts)
				}
			}
		})
	}
}

func TestVolumesThatGetNoProbe(t *testing.T) {
	t.Parallel()
	mds, v := newClinic(t), slowVolume{examined: new(atomic.Int32)}
	mds.set.Add(1, tiers.Spec{Name: "source", URL: "nfs://nas/old", Source: "root"}, v, true)
	mds.set.Add(2, tiers.Spec{Name: "paused", URL: "nfs://gpu1/nvme"}, v, true).SetPaused(time.Now().Add(time.Hour))
	mds.set.Add(3, tiers.Spec{Name: "lost", URL: "nfs://gpu2/nvme"}, v, true).SetLost(true)
	mds.set.Settle(t.Context())
	d := mds.diagnose()
	d.has("skipped exports source", "adopted")
	d.has("skipped volumes paused", "paused")
	d.lacks("problem volumes", "ok exports", "ok volumes lost")
	if v.examined.Load() > 0 {
		t.Error("one was examined")
	}
}
