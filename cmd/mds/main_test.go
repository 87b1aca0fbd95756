package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/server"
	"github.com/terracefs/terrace/internal/testenv"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"mds": main}) }

const testConfig = `
data: state
objectives: objectives.yaml
nfs: {listen: "127.0.0.1:0"}
api: {listen: "%s"}
delete_after: 1h
shares: [{name: ai}]
volumes:
  - {name: fast, url: fast, tier: nvme}
  - {name: store, url: store, tier: nas}
`

func TestScripts(t *testing.T) {
	var scripts atomic.Int32
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			// Each script has a loopback address of its own, so that no other test takes its port.
			ip := fmt.Sprint("127.0.7.", scripts.Add(1))
			address, file := fmt.Sprint(ip, ":", testenv.FreePort(t, ip)), filepath.Join(env.WorkDir, "terrace.yaml")
			env.Setenv("API", address)
			env.Setenv("TERRACE_CONFIG", file)
			env.Setenv("XDG_STATE_HOME", filepath.Join(env.WorkDir, "xdg"))
			env.Setenv("ESC", "\x1b")
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			more, _ := os.ReadFile(filepath.Join(env.WorkDir, "more.yaml"))
			return os.WriteFile(file, append(fmt.Appendf(nil, testConfig, address), more...), 0o600)
		},
		Condition: func(name string) (bool, error) {
			if name != "postgres" {
				return false, fmt.Errorf("unknown condition %q", name)
			}
			return testenv.HasPostgres() || os.Getenv("TERRACE_TEST_ALL") == "1", nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "signal": sendSignal, "spoil": spoil,
			"until":    func(ts *testscript.TestScript, _ bool, args []string) { until(scriptT{t, ts}, args) },
			"postgres": func(ts *testscript.TestScript, _ bool, args []string) { postgres(scriptT{t, ts}, args) },
			"certificate": func(ts *testscript.TestScript, _ bool, args []string) {
				testenv.Certificate(scriptT{t, ts}, ts.MkAbs(args[0]), ts.MkAbs(args[1]), 30*24*time.Hour, args[2:]...)
			},
			"write": func(ts *testscript.TestScript, _ bool, args []string) { write(scriptT{t, ts}, args) },
		},
	})
}

// scriptT fails a script, and not the test that runs them all.
type scriptT struct {
	testing.TB
	ts *testscript.TestScript
}

func (s scriptT) Fatal(args ...any)                 { s.ts.Fatalf("%s", fmt.Sprint(args...)) }
func (s scriptT) Fatalf(format string, args ...any) { s.ts.Fatalf(format, args...) }

// Cleanup is for the servers that a script starts.
func (s scriptT) Cleanup(fn func()) { s.ts.Defer(fn) }

// exits STATUS COMMAND... expects an exit status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	if err := ts.Exec(args[1], args[2:]...); fmt.Sprint(err) != "exit status "+args[0] {
		ts.Fatalf("ended with %v, want exit status %s", err, args[0])
	}
}

// until PATTERN COMMAND... repeats a command until its output matches.
func until(t scriptT, args []string) {
	pattern := regexp.MustCompile(args[0])
	testenv.Eventually(t, args[0], func() bool {
		_ = t.ts.Exec(args[1], args[2:]...)
		return pattern.MatchString(t.ts.ReadFile("stdout"))
	})
}

// signal HUP|TERM|KILL signals the command that was last put in the background.
func sendSignal(ts *testscript.TestScript, _ bool, args []string) {
	all := ts.BackgroundCmds()
	signals := map[string]os.Signal{"HUP": syscall.SIGHUP, "TERM": syscall.SIGTERM, "KILL": syscall.SIGKILL}
	ts.Check(all[len(all)-1].Process.Signal(signals[args[0]]))
}

// write PATH TEXT... puts files on the volume fast, while no mds is running.
func write(t scriptT, args []string) {
	c, err := config.Load(t.ts.Getenv("TERRACE_CONFIG"))
	t.ts.Check(err)
	c.Mover.Enabled, c.Backup = false, config.Backup{}
	s, err := server.Start(server.Options{Config: c, Log: rig.Quiet})
	t.ts.Check(err)
	defer func() { t.ts.Check(s.Close()) }()
	s.Volumes.Settle(t.Context())
	r := rig.Rig{T: t, Namespace: s.Namespace, Volumes: s.Volumes}
	for ; len(args) > 1; args = args[2:] {
		r.Write(args[0], "fast", args[1])
	}
}

// spoil VOLUME OLD NEW replaces the bytes of the object that holds OLD.
func spoil(ts *testscript.TestScript, _ bool, args []string) {
	objects, err := filepath.Glob(ts.MkAbs(args[0] + "/objects/*/*"))
	ts.Check(err)
	for _, path := range objects {
		if text, _ := os.ReadFile(path); string(text) == args[1] {
			ts.Check(os.WriteFile(path, []byte(args[2]), 0o600))
			return
		}
	}
	ts.Fatalf("no object on %s holds %q", args[0], args[1])
}

func TestExportedPath(t *testing.T) {
	const table = `22 1 8:1 / / rw - ext4 /dev/sda1 rw
30 22 0:40 / /mnt/ai rw shared:1 - nfs4 mds:/ai rw,vers=4.2
31 22 0:41 / /my\040runs rw - nfs4 [fd00::1]:/ai/runs rw
32 30 0:42 / /mnt/ai/tmp rw - tmpfs tmpfs rw
33 22 0:43 / /all rw - nfs4 mds:/ rw
34 22 0:44 / /old rw - nfs nas:/ai rw,vers=3
`
	for local, want := range map[string]string{
		"/mnt/ai": "/ai", "/mnt/ai/x/y": "/ai/x/y", "/my runs/7": "/ai/runs/7", "/all/ai/x": "/ai/x",
		"/mnt/aim": "", "/mnt/ai/tmp/x": "", "/old/x": "", "/ai/x": "",
	} {
		if got := exportedPath(table, local); got != want {
			t.Errorf("%s is %q, want %q", local, got, want)
		}
	}
}

func TestLikelyTierTakesASchemeInAnyCase(t *testing.T) {
	for url, want := range map[string]string{"s3://b/p": "s3", "S3://b/p": "s3", "NFS://nas/x": "nas", "/srv/s3": "nvme"} {
		if got := likelyTier(url); got != want {
			t.Errorf("%s is taken for %s, want %s", url, got, want)
		}
	}
}
