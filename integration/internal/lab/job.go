package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/terracefs/terrace/internal/testenv"
)

// Job is a script running in the background of a guest. It reports through the lab's folder,
// so a partition does not hide it.
type Job struct {
	guest  *Guest
	power  context.Context
	name   string
	log    string
	skip   int // how much of the log earlier jobs of that name wrote
	status string
	group  string // its process group
}

// Start is Run in the background. The job's output is appended to NAME.log in the lab's folder.
func (g *Guest) Start(t testing.TB, name, script string) *Job {
	t.Helper()
	j := &Job{guest: g, power: g.powered(), name: name, log: g.lab.Path(name + ".log"), status: g.lab.Path("." + name + ".status")}
	if err := os.Remove(j.status); err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	j.skip = len(j.Output(t))
	// Job control gives the script a process group of its own, which Kill ends and the reporter outlives.
	const reporter = `set -m; bash -c "$1" >>"$2" 2>&1 & echo $!; exec >/dev/null 2>&1
wait $!; echo $? >"$3.new"; mv "$3.new" "$3"`
	j.group = g.Run(t, Command("setsid", "-f", "bash", "-c", reporter, name, strictBash+script, j.log, j.status))
	return j
}

// Output returns what the job has printed so far.
func (j *Job) Output(t testing.TB) string {
	t.Helper()
	text, err := os.ReadFile(j.log)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	return string(text[j.skip:])
}

// Exited reports whether the job has ended, by itself or with its guest.
func (j *Job) Exited() bool {
	_, err := os.Stat(j.status)
	return err == nil || j.power.Err() != nil
}

// Await waits until the job has printed text the given number of times. The job must not end first.
func (j *Job) Await(t testing.TB, text string, times int) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprintf("%s to print %q %d times", j.name, text, times), func() bool {
		exited := j.Exited()
		if strings.Count(j.Output(t), text) >= times {
			return true
		}
		if exited {
			t.Fatalf("%s ended early:\n%s", j.name, testenv.Tail(j.log, 20))
		}
		return false
	})
}

// Wait waits for the job to end, and fails the test unless it succeeded.
func (j *Job) Wait(t testing.TB) {
	t.Helper()
	testenv.Eventually(t, j.name+" to end", j.Exited)
	if err := readStatus(j.status); err != nil {
		t.Fatalf("%s: %v\n%s", j.name, errors.Join(context.Cause(j.power), err), testenv.Tail(j.log, 20))
	}
}

// Kill sends SIGKILL to the job and its children, and waits for it to end.
func (j *Job) Kill(t testing.TB) {
	t.Helper()
	if !j.Exited() {
		j.guest.Run(t, "kill -9 -- -"+j.group+" || true") // It may end by itself meanwhile.
		testenv.Eventually(t, j.name+" to die", j.Exited)
	}
}
