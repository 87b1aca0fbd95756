package bench

import (
	"errors"
	"fmt"
	"testing"

	"github.com/terracefs/terrace/internal/load"
)

// largeFiles are the same calls on either side: a file for each stream, in calls of 1 MiB.
type largeFiles struct {
	b    *testing.B
	name string
	in   load.FS
}

func (l largeFiles) each(work func(path string, first, end int) error) {
	inParallel(l.b, streams, streams, func(i int) error { return work(streamPath(i), i**largeMiB/streams, (i+1)**largeMiB/streams) })
}

func (l largeFiles) write() {
	l.each(func(path string, first, end int) error {
		f, err := l.in.Create(l.b.Context(), path)
		if err != nil {
			return err
		}
		chunk := numbered(make([]byte, streamChunk), 0)
		for n := first; n < end && err == nil; n++ {
			numbered(chunk[:8], n)
			_, err = f.Write(chunk)
		}
		return errors.Join(err, f.Close())
	})
}

// read checks the first bytes of each call, or with whole set all of them, which is too slow to be timed.
func (l largeFiles) read(whole bool) {
	checked := 64
	if whole {
		checked = streamChunk
	}
	l.each(func(path string, first, end int) error {
		f, err := l.in.Open(l.b.Context(), path)
		if err != nil {
			return err
		}
		chunk := make([]byte, streamChunk)
		for n := first; n < end && err == nil; n++ {
			if _, err = f.ReadAt(chunk, int64(n-first)*streamChunk); err == nil && !isNumbered(chunk[:checked], n, checked) {
				err = fmt.Errorf("%s: MiB %d of %s has the wrong bytes", l.name, n-first, path)
			}
		}
		return errors.Join(err, f.Close())
	})
}

func (l largeFiles) writes() side {
	return side{name: l.name, run: l.write, finish: func() {
		l.read(true)
		l.each(func(path string, _, _ int) error { return l.in.Remove(l.b.Context(), path) })
		awaitQuiet()
	}}
}

func (l largeFiles) reads() side {
	l.write()
	l.read(true)
	return side{name: l.name, run: func() { l.read(false) }, prepare: func() {
		awaitQuiet()
		l.each(func(path string, _, _ int) error { return l.in.Evict(path, 0, 0) })
	}}
}

func compareLarge(b *testing.B, as func(largeFiles) side) {
	h := startOwnHost(b)
	work, peer := largeFiles{b, "Terrace", h.target().Clients[0]}, largeFiles{b, localDisk, onDisk(b, b.TempDir()).Clients[0]}
	h.bypassing(func() {
		compare(b, row{work: as(work), peer: as(peer), amount: float64(*largeMiB), unit: "MiB", target: 0.9})
	})
}

func BenchmarkDirectWrite(b *testing.B) { compareLarge(b, largeFiles.writes) }

func BenchmarkDirectRead(b *testing.B) { compareLarge(b, largeFiles.reads) }
