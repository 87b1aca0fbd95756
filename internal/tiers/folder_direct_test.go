package tiers_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/tiers"
)

func TestWritesThatSkipTheCacheMixWithOthers(t *testing.T) {
	const size = 1 << 20
	aligned, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	must(t, err)
	defer func() { must(t, unix.Munmap(aligned)) }()
	v := claim(t, open(t, t.TempDir())).(tiers.Writable)
	obj, err := v.Create(t.Context(), 1, 7)
	must(t, err)

	want, noise := make([]byte, 3*size), rand.NewChaCha8([32]byte{1})
	for _, w := range []struct{ offset, length int }{{2 * size, size}, {100, size}, {0, size}, {size - 5, 10}, {size, size}} {
		p := aligned[:w.length]
		_, _ = noise.Read(p)
		copy(want[w.offset:], p)
		_, err := v.WriteAt(t.Context(), obj, p, int64(w.offset), false)
		must(t, err)
		got := make([]byte, len(want))
		if _, err := v.ReadAt(t.Context(), obj, got, 0); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("the object is wrong after %+v: %v", w, err)
		}
	}
}
