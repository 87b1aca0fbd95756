package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/terracefs/terrace/internal/testenv"
)

// runningDemo is `mds demo` in an environment that would lead any other command astray.
type runningDemo struct {
	*testenv.Process
	out    *os.File
	lines  *bufio.Reader
	stderr strings.Builder
	temp   string
}

func startDemo(t *testing.T, args ...string) *runningDemo {
	t.Parallel()
	out, in, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer in.Close()
	t.Cleanup(func() { _ = out.Close() })
	d := &runningDemo{out: out, lines: bufio.NewReader(out), temp: t.TempDir()}
	cmd := exec.Command("mds", append([]string{"demo"}, args...)...)
	cmd.Stdout, cmd.Stderr = in, &d.stderr
	cmd.Env = []string{"TMPDIR=" + d.temp, "HOME=" + d.temp, "GORACE=atexit_sleep_ms=0"}
	for _, name := range []string{"TERRACE_CONFIG", "TERRACE_API", "TERRACE_NFS", "TERRACE_TOKEN", "TERRACE_TOKEN_FILE", "TERRACE_CA_FILE", "AWS_SHARED_CREDENTIALS_FILE"} {
		cmd.Env = append(cmd.Env, name+"=/no such thing")
	}
	d.Process = testenv.Start(t, cmd)
	return d
}

// readTo returns the story up to a line that holds text.
func (d *runningDemo) readTo(t *testing.T, text string) (story string) {
	t.Helper()
	for !strings.Contains(story, text) {
		line, err := d.lines.ReadString('\n')
		if story += line; err == io.EOF {
			t.Fatalf("it ended with status %d before %q:\n%s%s", d.Wait(), text, story, &d.stderr)
		}
	}
	return story
}

// ends expects an exit status and a message, and that nothing is left behind.
func (d *runningDemo) ends(t *testing.T, status int, message string) {
	t.Helper()
	if got := d.Wait(); got != status || !regexp.MustCompile(message).MatchString(d.stderr.String()) {
		t.Errorf("got status %d and %q, want %d and %q", got, &d.stderr, status, message)
	}
	if left, err := os.ReadDir(d.temp); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestDemoKeptRunning(t *testing.T) {
	d := startDemo(t, "--keep")
	story := d.readTo(t, "Ctrl-C")
	for _, want := range []string{
		`step-100 +- +- +- +- +32 MiB +safe`,
		`step-300 +8.0 MiB +down +8.0 MiB +8.0 MiB +32 MiB +safe`,
		`rank1.pt +gpu1 +filer +[0-9a-f]{12}, as written`,
		`(?s)0 faults.*step-300( +8.0 MiB){4} +32 MiB +safe`,
	} {
		if !regexp.MustCompile(want).MatchString(story) {
			t.Errorf("no %q in:\n%s", want, story)
		}
	}
	// The commands that it suggests work.
	_, advice, _ := strings.Cut(story, "try:\n")
	advice, _, _ = strings.Cut(advice, "Ctrl-C")
	shell := exec.Command("sh", "-ec", advice)
	shell.Env = []string{"PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"}
	if out, err := shell.CombinedOutput(); err != nil || !strings.Contains(string(out), "step-300") {
		t.Errorf("%s: %v:\n%s", advice, err, out)
	}
	d.Signal(syscall.SIGINT)
	d.ends(t, 0, "^$")
}

func TestDemoCutShort(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGHUP} {
		t.Run(signal.String(), func(t *testing.T) {
			d := startDemo(t)
			d.readTo(t, "1. A cluster starts")
			d.Signal(signal)
			d.ends(t, 1, "^mds: interrupted\n$")
		})
	}
	t.Run("closed pipe", func(t *testing.T) {
		d := startDemo(t)
		_ = d.out.Close()
		d.ends(t, 1, "broken pipe")
	})
}
