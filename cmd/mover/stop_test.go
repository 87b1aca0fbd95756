package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/policies"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/server"
	"github.com/terracefs/terrace/internal/testenv"
)

// The copy would take days, and its lease would last an hour.
func TestSIGTERMGivesJobsBack(t *testing.T) {
	file := filepath.Join(t.TempDir(), "terrace.yaml")
	r := rig.Rig{T: t}
	r.Must(os.WriteFile(file, []byte(`{data: state, nfs: {listen: "127.0.0.1:0"}, api: {listen: "127.0.0.1:0"}, mover: {enabled: no},
  shares: {name: ai}, volumes: [{url: fast, tier: nvme}, {url: slow, tier: nas, bandwidth: 10B/s}]}`), 0o600))
	c, err := config.Load(file)
	r.Must(err)
	mds, err := server.Start(server.Options{Config: c, Log: rig.Quiet, Timing: policies.Timing{Lease: time.Hour, Tick: 10 * time.Millisecond}})
	r.Must(err)
	defer func() { r.Must(mds.Close()) }()
	mds.Volumes.Settle(t.Context())
	r.Namespace, r.Volumes = mds.Namespace, mds.Volumes
	r.Write("/ai/a", "fast", strings.Repeat("x", 4<<20))
	_, err = mds.Apply("test.yaml", []byte("objectives: {name: move, place_on: slow}"))
	r.Must(err)

	running := func() bool {
		return slices.ContainsFunc(mds.Jobs(0), func(j report.Job) bool { return j.State == "running" })
	}
	cmd := exec.Command("mover", "--mds", mds.APIAddr.String(), "--token-file", access.Mover.File(c.Data))
	cmd.Env = []string{"GORACE=atexit_sleep_ms=0"}
	mover := testenv.Start(t, cmd)
	testenv.Eventually(t, "the job to be granted", func() bool { return mover.Exited() || running() })
	if mover.Signal(syscall.SIGTERM); mover.Wait() != 0 {
		t.Fatalf("it exited with the status %d", mover.Wait())
	}
	testenv.Eventually(t, "the job to be free again", func() bool { return !running() })
}
