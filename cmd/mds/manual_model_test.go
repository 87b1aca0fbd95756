package main

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/policies"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/server"
)

// model is the cluster that the manual speaks of, in one folder and on loopback.
type model struct {
	rig.Rig
	dir      string
	server   *server.Server
	endpoint string // of its S3 service
	buckets  *s3mem.Backend
}

const modelConfig = `
data: state
nfs: {listen: "127.0.0.1:0"}
api: {listen: "127.0.0.1:0"}
mover: {enabled: %t}
backup: {to: archive}
shares: [{name: ai}]
volumes:
  - {url: gpu01, host: gpu01, tier: nvme}
  - {url: gpu02, host: gpu02, tier: nvme}
  - {url: gpu07, host: gpu07, tier: nvme}
  - {url: filer, host: nas, tier: nas}
  - {name: archive, url: "s3://archive", endpoint: %q}
`

var bucketKeys = []string{"AWS_ACCESS_KEY_ID=key", "AWS_SECRET_ACCESS_KEY=secret", "AWS_REGION=us-east-1"}

func newModel(t *testing.T) *model {
	m := &model{Rig: rig.Rig{T: t}, dir: t.TempDir(), buckets: s3mem.New()}
	service := httptest.NewServer(gofakes3.New(m.buckets).Server())
	t.Cleanup(service.Close)
	m.endpoint = service.URL
	m.start(true)
	t.Cleanup(m.stop)
	return m
}

func (m *model) start(withMover bool) {
	m.put("terrace.yaml", fmt.Sprintf(modelConfig, withMover, m.endpoint))
	c, err := config.Load(m.path("terrace.yaml"))
	m.Must(err)
	started, err := server.Start(server.Options{Config: c, Log: rig.Quiet, Timing: policies.Timing{Tick: 100 * time.Millisecond}})
	m.Must(err)
	m.server = started
	m.server.Volumes.Settle(m.T.Context())
	m.Namespace, m.Volumes = m.server.Namespace, m.server.Volumes
}

func (m *model) stop() { m.Must(m.server.Close()) }

func (m *model) path(name string) string { return filepath.Join(m.dir, name) }

// put writes a local file.
func (m *model) put(name, text string) {
	m.Must(os.MkdirAll(filepath.Dir(m.path(name)), 0o755))
	m.Must(os.WriteFile(m.path(name), []byte(text), 0o644))
}

// mds runs a command that must succeed, and returns its standard output.
func (m *model) mds(args ...string) string {
	m.T.Helper()
	ctx, cancel := context.WithTimeout(m.T.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "mds", m.confine(args)...)
	var complaints strings.Builder
	cmd.Dir, cmd.Stderr = m.dir, &complaints
	cmd.Env = append([]string{
		"GORACE=atexit_sleep_ms=0", "TMPDIR=" + m.dir, "TERRACE_CONFIG=terrace.yaml",
		"TERRACE_API=" + m.server.APIAddr.String(), "TERRACE_NFS=" + m.server.NFSAddr.String(),
	}, bucketKeys...)
	out, err := cmd.Output()
	if err != nil {
		m.T.Fatalf("%s: %v\n%s%s", cmd, err, out, &complaints)
	}
	return string(out)
}

var (
	// unconfined is an argument that confine has no rule for, and that could lead out of the model.
	unconfined = regexp.MustCompile(`^(serve|demo|doctor)$|^--(nfs|address|endpoint=)|://|=/|\.\.|~`)
	// onLocalPaths are the commands to which /ai is no share.
	onLocalPaths = []string{"apply", "backup", "bench", "cp", "init", "pack", "plan", "restore", "validate", "volume"}
)

// confine rewrites the hosts and the local paths in a command to those of the model.
func (m *model) confine(args []string) (confined []string) {
	m.T.Helper()
	command := args[0]
	for i, arg := range args {
		inShare := strings.HasPrefix(arg+"/", "/ai/") && !slices.Contains(onLocalPaths, command) && (command != "export" || i == 1)
		switch export, isExport := strings.CutPrefix(arg, "nfs://"); {
		case i > 0 && args[i-1] == "--endpoint":
			arg = m.endpoint
		case strings.HasPrefix(arg, "s3://") && (command == "init" || slices.Contains(args, "--endpoint")): // init calls nobody
		case isExport:
			host, _, _ := strings.Cut(export, "/")
			arg = m.path(host) // a folder's volume gets the same name
		case unconfined.MatchString(arg):
			m.T.Fatalf("%q could reach beyond the test: give confine a rule for it, or list the command in unrun", arg)
		case arg == "/etc/terrace/terrace.yaml":
			arg = "terrace.yaml"
		case filepath.IsAbs(arg) && !inShare:
			arg = m.path(arg)
		}
		confined = append(confined, arg)
	}
	if command == "init" && slices.Contains(args, "--hosts") && !slices.Contains(args, "--server") {
		confined = append(confined, "--server", "mds") // this machine may have the name of one of the hosts
	}
	return confined
}
