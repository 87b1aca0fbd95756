// Package lab runs Go tests beside small Linux guests that stand in for GPU hosts.
//
// Run starts the test binary again inside the lab script's private network and PID namespaces. The
// test's body runs there, at Address, and all that it starts ends with it. See docs/lab.md.
package lab

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

const (
	// Address is where the test and its servers are, as the guests see them.
	Address = "10.77.0.1"
	// Network holds the test, the guests and their containers.
	Network = "10.77.0.0/24"
)

// Kernel names a guest kernel.
type Kernel string

// The kernels. Debian's stock ones have Flex Files but no LOCALIO.
const (
	LocalIO  Kernel = "localio"
	Stock61  Kernel = "6.1"
	Stock612 Kernel = "6.12"
)

// Options says which guests to boot.
type Options struct {
	Guests int    // 1 to 9
	Kernel Kernel // LocalIO if empty
}

// Lab is a set of running guests.
type Lab struct {
	// Dir is a folder at the same path here and in every guest.
	// The ends of its *.log files are printed if the test fails.
	Dir string

	root     string     // of the module
	building sync.Mutex // held while a program is built
	guests   []*Guest
}

// Run boots the guests and calls body, or skips the test if this machine cannot run guests.
// Whatever the test does before calling Run happens twice: outside the lab and inside it.
func Run(t *testing.T, opts Options, body func(t *testing.T, l *Lab)) {
	t.Helper()
	if os.Getenv(insideVariable) != t.Name() {
		reenter(t, opts)
		return
	}
	l := &Lab{Dir: os.Getenv("LAB_DIR"), root: moduleRoot(t)}
	for n := 1; n <= opts.Guests; n++ {
		l.guests = append(l.guests, newGuest(l, n))
	}
	t.Cleanup(func() { recordOutcome(t, l.Dir) })
	body(t, l)
}

// Guest returns gpuN, counting from 1.
func (l *Lab) Guest(n int) *Guest { return l.guests[n-1] }

// Path returns the path of a file in Dir.
func (l *Lab) Path(name string) string { return filepath.Join(l.Dir, name) }

// WriteFile writes a file in Dir and returns its path.
func (l *Lab) WriteFile(t testing.TB, name, text string) string {
	t.Helper()
	if err := os.WriteFile(l.Path(name), []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return l.Path(name)
}

// Quote makes s one word of a guest's script.
func Quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

// Command makes a line of script that runs exactly these words.
func Command(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Quote(word)
	}
	return strings.Join(quoted, " ")
}

func scriptPath(root string) string {
	return filepath.Join(root, "integration", "internal", "lab", "lab")
}

func moduleRoot(t testing.TB) string {
	t.Helper()
	return filepath.Dir(output(t, exec.Command("go", "env", "GOMOD")))
}

// output runs a command on this machine and returns what it printed.
func output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}
