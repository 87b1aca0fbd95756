package packaging_test

import (
	"cmp"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/terracefs/terrace/internal/testenv"
)

const nobody = 65534

func bash(dir, script string, args ...string) *exec.Cmd {
	cmd := exec.Command("bash", append([]string{"-ec", script, "bash"}, args...)...)
	cmd.Dir = dir
	return cmd
}

// sh runs a script in a folder, and returns all that it printed.
func sh(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	return output(t, bash(dir, script, args...))
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v:\n%s", cmd.Args[2], err, out)
	}
	return string(out)
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func need(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			testenv.Skip(t, "needs "+program+"; see scripts/install-test-deps")
		}
	}
}

func nfpm() string {
	home, _ := os.UserHomeDir()
	return filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache")), "terrace/nfpm/bin/nfpm")
}

// openDir is a temporary folder that an unprivileged child can use too.
func openDir(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	if os.Geteuid() == 0 {
		sh(t, dir, `chmod 755 .. . && chown 65534 .`)
	}
	return dir
}

// freshClone has what git tracks, as it now stands, and nothing that it ignores or was never given.
func freshClone(t *testing.T) string {
	t.Helper()
	need(t, "git", "go")
	if _, err := os.Stat("../.git"); err != nil {
		testenv.Skip(t, "needs a git checkout")
	}
	dir := t.TempDir()
	// The checkout may be another user's.
	sh(t, "..", `export GIT_CONFIG_GLOBAL="$1/gitconfig" GIT_OPTIONAL_LOCKS=0; git config --global safe.directory '*'
		git clone -q . "$1/terrace"; git diff --binary HEAD | git -C "$1/terrace" apply --allow-empty`, dir)
	return filepath.Join(dir, "terrace")
}

// static expects a program that needs no loader, and returns the machine that it is for.
func static(t *testing.T, program string) elf.Machine {
	t.Helper()
	f, err := elf.Open(program)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if f.Section(".interp") != nil || f.Section(".dynamic") != nil {
		t.Errorf("%s is linked dynamically", program)
	}
	return f.Machine
}
