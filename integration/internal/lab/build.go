package lab

import (
	"os"
	"os/exec"
	"path"
	"runtime/debug"
	"slices"
	"testing"
)

// Build builds one of the module's programs, such as "./cmd/mds", to run beside the test, and returns
// its path. The program has the race detector if the test has.
func (l *Lab) Build(t testing.TB, pkg string) string {
	t.Helper()
	info, ok := debug.ReadBuildInfo()
	if ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return l.build(t, pkg, ".race", "CGO_ENABLED=1", "build", "-race")
	}
	return l.BuildForGuests(t, pkg)
}

// BuildForGuests builds a program as a static binary in Dir, and returns its path.
func (l *Lab) BuildForGuests(t testing.TB, pkg string) string {
	t.Helper()
	return l.build(t, pkg, "", "CGO_ENABLED=0", "build")
}

// BuildTests is BuildForGuests for a package's tests.
func (l *Lab) BuildTests(t testing.TB, pkg string) string {
	t.Helper()
	return l.build(t, pkg, ".test", "CGO_ENABLED=0", "test", "-c")
}

func (l *Lab) build(t testing.TB, pkg, suffix, cgo string, verb ...string) string {
	t.Helper()
	l.building.Lock()
	defer l.building.Unlock()
	binary := l.Path(path.Join("bin", path.Base(pkg)+suffix))
	if _, err := os.Stat(binary); err == nil {
		return binary
	}
	cmd := exec.Command("go", append(verb, "-buildvcs=false", "-o", binary, pkg)...)
	cmd.Dir = l.root
	cmd.Env = append(os.Environ(), cgo, "GOPROXY=off")
	output(t, cmd)
	return binary
}
