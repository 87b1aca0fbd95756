package bench

import (
	"os"
	"os/exec"
	"testing"
)

// BenchmarkGuest counts what the kernel's client sends.
func BenchmarkGuest(b *testing.B) { inGuest(b, "TestGuestRows") }

func BenchmarkCopyDelay(b *testing.B) { inGuest(b, "TestCopyDelay") }

// inGuest runs a row in the lab. That runs only tests, which a build tag keeps out of `make test`.
func inGuest(b *testing.B, test string) {
	cmd := exec.Command("go", "test", "-tags=guest", "-count=1", "-timeout=15m", "-v", "-run=^"+test+"$")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	must(b, cmd.Run())
	b.ReportMetric(0, "ns/op")
}
