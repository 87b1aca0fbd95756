package kv

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// limitAddresses leaves the process so many more, until the test ends.
func limitAddresses(t *testing.T, more uint64) {
	var pages uint64
	var was syscall.Rlimit
	statm, err := os.ReadFile("/proc/self/statm")
	if err == nil {
		_, err = fmt.Sscan(string(statm), &pages)
	}
	if err == nil {
		err = syscall.Getrlimit(syscall.RLIMIT_AS, &was)
	}
	if err == nil {
		err = syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{Cur: pages*uint64(os.Getpagesize()) + more, Max: was.Max})
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Setrlimit(syscall.RLIMIT_AS, &was) })
}

func TestOpensWhereAddressesAreScarce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	limitAddresses(t, 4<<30)
	db, err := openDatabase(path, false)
	if err != nil || db.MaxSize != 2<<30 {
		t.Fatalf("opened %v: %v", db, err)
	}
	if err := db.Close(); err != nil {
		t.Fatal(err)
	}
	limitAddresses(t, 900<<20)
	if _, err := openDatabase(path, false); err == nil || !strings.Contains(err.Error(), "ulimit -v") {
		t.Fatalf("with no room at all: %v", err)
	}
}
