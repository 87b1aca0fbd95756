// Package testenv gives tests the real servers that they run against, and one way to skip and to wait.
// Only tests and the guest lab import it.
package testenv

import (
	"net"
	"os"
	"testing"
	"time"
)

const loopback = "127.0.0.1"

// patience is long because it only ever delays a failure, while a busy machine may delay a success.
const patience = 2 * time.Minute

// Skip skips the test for the given reason. With TERRACE_TEST_ALL=1, which `make test` sets,
// it fails the test instead.
func Skip(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("TERRACE_TEST_ALL") == "1" {
		t.Fatalf("TERRACE_TEST_ALL=1 allows no skip: %s", reason)
	}
	t.Skip(reason)
}

// Eventually polls cond until it holds, and fails the test if two minutes pass first.
// What completes the sentence "timed out waiting for ...".
func Eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !cond(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out after %v waiting for %s", patience, what)
		}
		time.Sleep(pause)
	}
}

// FreePort returns a TCP port that is free at ip. Another process may take it before the caller does.
func FreePort(t testing.TB, ip string) int {
	t.Helper()
	l := listen(t, ip)
	port := l.Addr().(*net.TCPAddr).Port
	if err := l.Close(); err != nil {
		t.Fatal(err)
	}
	return port
}

func listen(t testing.TB, ip string) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", net.JoinHostPort(ip, "0"))
	if err != nil {
		t.Fatal(err)
	}
	return l
}
