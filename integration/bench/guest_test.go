package bench

import (
	"os"
	"os/exec"
	"testing"
)

// BenchmarkGuest counts what the kernel's client sends. The lab runs only tests, so the rows are in
// one, which a build tag keeps out of `make test`.
func BenchmarkGuest(b *testing.B) {
	cmd := exec.Command("go", "test", "-tags=guest", "-count=1", "-timeout=15m", "-v", "-run=^TestGuestRows$")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	must(b, cmd.Run())
	b.ReportMetric(0, "ns/op")
}
