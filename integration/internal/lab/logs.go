package lab

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/terracefs/terrace/internal/testenv"
)

// reservedFlags are the bits of EFLAGS that a processor keeps at zero: 3, 5, 15 and 22 to 31.
const reservedFlags = 0xffc08028

var dumpedFlags = regexp.MustCompile(`EFLAGS: ([0-9a-f]{8})\b`)

func printLogs(t *testing.T, dir string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Error(err)
	}
	lines := map[string]int{".log": 60, ".console": 100} // enough for a panic's backtrace
	for _, entry := range entries {
		if n, ok := lines[filepath.Ext(entry.Name())]; ok {
			t.Logf("the end of %s:\n%s", entry.Name(), testenv.Tail(filepath.Join(dir, entry.Name()), n))
		}
	}
}

// emulatorFailed tells whether a guest's kernel dumped flags that no processor can hold. QEMU 7.2 can
// mix an operand into them, which sets the direction flag and makes the kernel copy backwards.
func emulatorFailed(t *testing.T, dir string) bool {
	t.Helper()
	consoles, err := filepath.Glob(filepath.Join(dir, "*.console"))
	if err != nil {
		t.Error(err)
	}
	for _, path := range consoles {
		console, err := os.ReadFile(path)
		if err != nil {
			t.Error(err)
		}
		for _, match := range dumpedFlags.FindAllSubmatch(console, -1) {
			if flags, err := strconv.ParseUint(string(match[1]), 16, 32); err == nil && flags&reservedFlags != 0 {
				return true
			}
		}
	}
	return false
}
