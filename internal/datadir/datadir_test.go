package datadir

import (
	"errors"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/kv"
)

func TestCloseUnlocksThoughAChildHasTheDescriptor(t *testing.T) {
	dir := t.TempDir()
	first, err := Lock(dir)
	if err != nil {
		t.Fatal(err)
	}
	inherited, err := unix.Dup(int(first.(lock).folder.Fd()))
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(inherited)
	if _, err := Lock(dir); !errors.Is(err, kv.ErrLocked) {
		t.Fatalf("while it is held: %v", err)
	}
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	second, err := Lock(dir)
	if err == nil {
		err = second.Close()
	}
	if err != nil {
		t.Fatalf("after its release: %v", err)
	}
}
