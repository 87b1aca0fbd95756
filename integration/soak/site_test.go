package soak

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/testenv"
)

const (
	share    = "data"
	loopback = "127.0.12.1"
	s3Secret = "only-for-the-soak"
)

const configFormat = `
data: state
objectives: objectives.yaml
nfs: {listen: %q, lease: 5s}
api: {listen: %q}
s3: {listen: %q, keys: [{id: soak, secret_file: secret, uid: 0, gid: 0}]}
backup: {to: archive, schedule: "@every 30s"}
scrub: {schedule: "@every 2m"}
delete_after: 5s
shares: [{name: data, secure: false, root_squash: false}]
volumes:
  - {name: gpu1, host: gpu1, url: %q, tier: nvme}
  - {name: gpu2, host: gpu2, url: %q, tier: nvme}
  - {name: scratch, url: scratch, tier: nas}
  - {name: archive, url: "s3://terrace/soak", endpoint: %q, tier: s3}
`

const objectives = `
objectives:
  - {name: safe, durability: 6}
  - {name: cold, path: /data/*/cold, when: age > 5s, confine_to: s3}
  - {name: packed, path: /data/*/small, place_on: scratch, pack: true}
`

// site is an mds and two movers, on NFS-Ganesha, a folder and MinIO.
type site struct {
	t                   *testing.T
	dir                 string
	env                 []string
	nfs, api, s3, watch string // watch is the API of the mover that is never restarted
	token               string
	mds, mover          *testenv.Process
}

func newSite(t *testing.T) *site {
	address := func() string { return fmt.Sprint(loopback, ":", testenv.FreePort(t, loopback)) }
	bucket := testenv.S3(t)
	s := &site{t: t, dir: t.TempDir(), nfs: address(), api: address(), s3: address(), watch: address()}
	s.env = []string{"AWS_ACCESS_KEY_ID=" + bucket.AccessKey, "AWS_SECRET_ACCESS_KEY=" + bucket.SecretKey, "TERRACE_CONFIG=" + s.path("terrace.yaml")}
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", s.dir, "../../cmd/...").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	config := fmt.Sprintf(configFormat, s.nfs, s.api, s.s3, testenv.Ganesha(t), testenv.Ganesha(t), bucket.Endpoint)
	for name, text := range map[string]string{"terrace.yaml": config, "objectives.yaml": objectives, "secret": s3Secret} {
		if err := os.WriteFile(s.path(name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(testenv.Tail(s.path("mds.log"), 60), "\n", testenv.Tail(s.path("mover.log"), 20))
		}
	})
	s.startMDS()
	token, err := os.ReadFile(s.path("state/admin.token"))
	if err != nil {
		t.Fatal(err)
	}
	s.token = strings.TrimSpace(string(token))
	s.env = append(s.env, "TERRACE_TOKEN="+s.token)
	s.start("mover", "--mds", s.api, "--name", "steady", "--listen", s.watch)
	s.startMover()
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(s.path(program), args...)
	cmd.Env = s.env
	return cmd
}

func (s *site) start(program string, args ...string) *testenv.Process {
	return testenv.StartLogged(s.t, s.command(program, args...), s.path(program+".log"))
}

func (s *site) must(args ...string) string {
	s.t.Helper()
	out, err := s.command("mds", args...).CombinedOutput()
	if err != nil {
		s.t.Fatalf("mds %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

func (s *site) startMDS() {
	s.mds = s.start("mds", "serve")
	testenv.Eventually(s.t, "the mds to answer", func() bool {
		if s.mds.Exited() {
			s.t.Fatal("the mds has exited")
		}
		resp, err := http.Get("http://" + s.api + "/healthz")
		return err == nil && resp.Body.Close() == nil
	})
}

func (s *site) startMover() { s.mover = s.start("mover", "--mds", s.api, "--name", "unsteady") }

func (s *site) end(p *testenv.Process, signal syscall.Signal) {
	s.t.Helper()
	if p.Exited() {
		s.t.Fatal("a program has exited by itself")
	}
	if p.Signal(signal); p.Wait() != 0 && signal == syscall.SIGTERM {
		s.t.Fatal("a program did not stop in good order")
	}
}

func (s *site) restartMDS(signal syscall.Signal) {
	s.end(s.mds, signal)
	s.startMDS()
}

func (s *site) restartMover(signal syscall.Signal) {
	s.end(s.mover, signal)
	s.startMover()
}

// sideline pauses or drains a volume until that has taken effect, and then takes it back.
func (s *site) sideline(verb, volume string, flags ...string) {
	s.t.Helper()
	start := time.Now()
	s.must(append([]string{"volume", verb, volume, "--wait", "--timeout", "5m"}, flags...)...)
	s.must("volume", "resume", volume)
	s.t.Logf("%s %s took %.1f s", verb, volume, time.Since(start).Seconds())
}
