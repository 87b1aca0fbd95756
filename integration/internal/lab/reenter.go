package lab

import (
	"cmp"
	"flag"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/testenv"
)

const (
	// insideVariable names the test that a lab was started for.
	insideVariable = "TERRACE_LAB_TEST"
	// outcomeFile tells a test that ran from one that skipped or was never reached: all exit 0.
	outcomeFile = ".outcome"
	ran         = "ran"
	skipped     = "skipped"

	defaultTimeout = 10 * time.Minute // of go test
)

// reenter runs this one test again inside a new lab, and takes on its outcome.
func reenter(t *testing.T, opts Options) {
	t.Helper()
	root, kernel := moduleRoot(t), string(cmp.Or(opts.Kernel, LocalIO))
	if why, err := exec.Command(scriptPath(root), "check", kernel).CombinedOutput(); err != nil {
		testenv.Skip(t, cmp.Or(strings.TrimSpace(string(why)), err.Error()))
	}
	pattern := flag.Lookup("test.run").Value.String()
	if pattern == "" && flag.Lookup("test.timeout").Value.String() == defaultTimeout.String() {
		testenv.Skip(t, "the guest tests together outlast the default timeout; use `make test`, -timeout 45m or -run")
	}
	dependOnSources(t, root)
	output(t, exec.Command("go", "mod", "download")) // The lab has no route out.
	args := []string{"run", "--guests", strconv.Itoa(opts.Guests), "--kernel", kernel}
	dir, status := runInside(t, root, args, pattern)
	if status != 0 && emulatorFailed(t, dir) {
		printLogs(t, dir)
		t.Log("QEMU corrupted a guest's flags register, so this run shows nothing; running once more")
		dir, status = runInside(t, root, args, pattern)
	}

	outcome, _ := os.ReadFile(filepath.Join(dir, outcomeFile))
	switch {
	case status != 0:
		printLogs(t, dir)
		t.Fatalf("failed in the lab (exit status %d); TERRACE_LAB_KEEP=1 keeps its folder", status)
	case string(outcome) == skipped:
		testenv.Skip(t, "skipped in the lab")
	case string(outcome) != ran:
		t.Fatal("the test did not run in the lab")
	}
}

// runInside runs the test in a lab that it starts with args, and returns the lab's folder and the exit status.
func runInside(t *testing.T, root string, args []string, pattern string) (dir string, status int) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	dir = makeDir(t)
	cmd := exec.Command(scriptPath(root), append(args, "--",
		self, "-test.v", "-test.run="+runPattern(t.Name(), pattern), "-test.timeout="+timeLeft(t).String())...)
	cmd.Env = append(os.Environ(), insideVariable+"="+t.Name(), "LAB_DIR="+dir, "TMPDIR="+filepath.Join(dir, "tmp"))
	cmd.Stdout = t.Output()
	cmd.Stderr = cmd.Stdout
	return dir, testenv.Start(t, cmd).Wait()
}

func recordOutcome(t *testing.T, dir string) {
	outcome := ran
	if t.Skipped() {
		outcome = skipped
	}
	if err := os.WriteFile(filepath.Join(dir, outcomeFile), []byte(outcome), 0o644); err != nil {
		t.Error(err)
	}
}

// runPattern selects exactly the named test, and below it whatever the user's pattern selects.
func runPattern(name, users string) string {
	levels := strings.Split(name, "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	if wanted := strings.Split(users, "/"); len(wanted) > len(levels) {
		levels = append(levels, wanted[len(levels):]...)
	}
	return strings.Join(levels, "/")
}

// timeLeft ends the inner test a little before the outer one, which then has time to print the logs.
func timeLeft(t *testing.T) time.Duration {
	deadline, ok := t.Deadline()
	if !ok {
		return 0
	}
	return max(time.Until(deadline)-time.Minute, time.Second)
}

// dependOnSources reads the module's folders. Go's test cache cannot see the programs that are built
// in the lab, but it does run a test again when a folder that it read has changed.
func dependOnSources(t *testing.T, root string) {
	t.Helper()
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
		if path != root && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// makeDir avoids t.TempDir: the path goes on the kernel's command line, and other users in guests read it.
func makeDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "terrace-lab-")
	if err != nil {
		t.Fatal(err)
	}
	if os.Getenv("TERRACE_LAB_KEEP") == "1" {
		t.Logf("keeping %s", dir)
	} else {
		t.Cleanup(func() {
			if err := os.RemoveAll(dir); err != nil {
				t.Error(err)
			}
		})
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.Mkdir(filepath.Join(dir, "tmp"), 0o755); err != nil {
		t.Fatal(err)
	}
	return dir
}
