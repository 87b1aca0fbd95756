package kv

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/testenv"
)

func TestFullDiskRefusesChangesUntilItIsFreed(t *testing.T) {
	dir := t.TempDir()
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=4m"); err != nil {
		testenv.Skip(t, "mounting a small file system needs root: "+err.Error())
	}
	t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
	path, filler := filepath.Join(dir, "db"), filepath.Join(dir, "filler")
	if err := os.WriteFile(filler, make([]byte, 3<<20), 0o600); err != nil {
		t.Fatal(err)
	}
	b, value := open(t, path, BoltOptions{}), strings.Repeat("v", 10_000)
	var stored []string
	next := func() error {
		key := fmt.Sprintf("%04d", len(stored))
		err := b.Update(put(key, value))
		if err == nil {
			stored = append(stored, key+"="+value)
		}
		return err
	}
	var err error
	for err == nil && len(stored) < 1000 {
		err = next()
	}
	if !errors.Is(err, ErrFull) || len(stored) == 0 {
		t.Fatalf("after %d changes: %v", len(stored), err)
	}
	wantAll(t, b, stored...)

	if err := errors.Join(os.Remove(filler), next(), next(), b.Close()); err != nil {
		t.Fatal(err)
	}
	wantAll(t, open(t, path, BoltOptions{}), stored...)
}
