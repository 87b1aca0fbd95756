package doctor_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/terracefs/terrace/internal/doctor"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/testenv"
)

// sampleHost has a real kernel's files, with each old text replaced by a new one. It has no folder at the mount
// point, so no probe can be written: the guest test has a live kernel for that.
func sampleHost(t *testing.T, oldNew ...string) doctor.Host {
	text, err := os.ReadFile("testdata/host.txtar")
	must(t, err)
	root := t.TempDir()
	must(t, txtar.Write(txtar.Parse([]byte(strings.NewReplacer(oldNew...).Replace(string(text)))), root))
	must(t, os.Chmod(filepath.Join(root, "nvme"), 0o755))
	return doctor.Host{Root: root, Patience: time.Minute, Unasked: errors.New("no token")}
}

func diagnoseHost(t *testing.T, h doctor.Host) diagnosis {
	d, err := h.Diagnose(t.Context())
	must(t, err)
	return diagnosis{d, t}
}

func TestWhatWasNotCheckedIsNotOK(t *testing.T) {
	d := diagnoseHost(t, sampleHost(t))
	for _, finding := range []string{"exports /nvme", "root-squash /nvme", "nconnect /mnt/ai", "read-ahead /mnt/ai", "ports /mnt/ai"} {
		d.has("ok " + finding)
	}
	for why, checks := range map[string]string{"mds doctor FOLDER": "mounts pnfs localio host-match clock", "was not asked": "volumes s3 host-names movers"} {
		for check := range strings.FieldsSeq(checks) {
			d.has("skipped "+check, why)
			d.lacks("ok " + check)
		}
	}

	d = diagnoseHost(t, doctor.Host{Root: t.TempDir(), Patience: time.Minute, Unasked: errors.New("no token")})
	d.has("problem mds", "Nothing could be checked")
	d.lacks("ok")
}

func TestAHostsFiles(t *testing.T) {
	for _, c := range []struct{ old, new, finding, advice string }{
		{"(rw,sync", "(rw,async", "problem exports /nvme", "sync in place of async"},
		{",secure,", ",insecure,", "problem exports /nvme", "secure in place of insecure"},
		{"no_subtree_check", "subtree_check", "problem exports /nvme", "no_subtree_check in place of"},
		{"rw,", "ro,", "problem exports /nvme", "rw in place of ro"},
		{"no_root_squash", "root_squash", "problem root-squash /nvme", "no_root_squash in place of"},
		{"no_all_squash", "all_squash", "problem root-squash /nvme", "no_root_squash in place of"},
		{"hard,", "hard,noresvport,", "problem ports /mnt/ai", "Take noresvport out"},
		{"LAYOUT_FLEX_FILES", "not configured", "problem pnfs /mnt/ai", "modprobe nfs_layout_flexfiles"},
		{"nconnect=4", "nconnect=1", "warning nconnect /mnt/ai", "Add nconnect=4"},
		{"16384", "128", "warning read-ahead /mnt/ai", "echo 16384 >/sys/class/bdi/$(mountpoint -d /mnt/ai)/read_ahead_kb"},
		{"0:21/", "0:22/", "skipped read-ahead /mnt/ai", "does not show"},
		{"name='Terrace'", "name='Other'", "skipped pnfs", "no NFSv4 mount of Terrace"},
		{"-- proc/self/mountinfo", "device none mounted on /mnt/ai with fstype tmpfs\n-- proc/self/mountinfo", "skipped pnfs", "no NFSv4 mount"},
		{"nvme/terrace-volume", "nvme/other", "skipped exports", "marker"},
	} {
		d := diagnoseHost(t, sampleHost(t, c.old, c.new))
		d.has(c.finding, c.advice)
		_, rest, _ := strings.Cut(c.finding, " ")
		d.lacks("ok " + rest)
	}
	diagnoseHost(t, sampleHost(t, "nvme/terrace-volume", "nvme/below/terrace-volume")).has("ok exports /nvme")
	diagnoseHost(t, sampleHost(t, "/mnt/ai", `/my\040runs`, "16384", "128")).has("warning read-ahead /my runs", "mountpoint -d '/my runs')")
}

func TestAnotherUsersMarkerIsIgnored(t *testing.T) {
	host := sampleHost(t, "nvme/terrace-volume", "nvme/mine/terrace-volume")
	if err := os.Chown(filepath.Join(host.Root, "nvme/mine/terrace-volume.json"), 12345, 12345); err != nil {
		testenv.Skip(t, "giving a file away needs root")
	}
	must(t, os.Symlink("/etc", filepath.Join(host.Root, "nvme/mine/objects")))
	d := diagnoseHost(t, host)
	d.has("skipped folders", "marker")
	d.lacks("problem")
}

func TestAFrozenMDS(t *testing.T) {
	host := sampleHost(t)
	host.Patience = time.Millisecond
	host.Ask = func(ctx context.Context) (report.Diagnosis, error) {
		<-ctx.Done()
		return report.Diagnosis{}, ctx.Err()
	}
	d := diagnoseHost(t, host)
	d.has("problem mds", "does not answer")
	d.has("skipped volumes")
}
