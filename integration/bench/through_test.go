package bench

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
)

const (
	smallSize    = 4096
	smallThreads = 128
	streams      = 2
	streamChunk  = 1 << 20
)

var smallFiles = flag.Int("small", 20_000, "how many small files a run writes or reads")

// inParallel shares out n pieces of work among threads.
func inParallel(b *testing.B, threads, n int, work func(i int) error) {
	var next atomic.Int64
	var all errgroup.Group
	for range threads {
		all.Go(func() (err error) {
			for i := int(next.Add(1) - 1); i < n && err == nil; i = int(next.Add(1) - 1) {
				err = work(i)
			}
			return err
		})
	}
	must(b, all.Wait())
}

var noise = func() []byte {
	p := make([]byte, streamChunk)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(p)
	return p
}()

// numbered fills p with bytes that no other n gives.
func numbered(p []byte, n int) []byte {
	copy(p, noise)
	binary.BigEndian.PutUint64(p, uint64(n))
	return p
}

func isNumbered(p []byte, n, size int) bool {
	return len(p) == size && binary.BigEndian.Uint64(p) == uint64(n) && bytes.Equal(p[8:], noise[8:size])
}

// smallPath spreads files over one folder for each thread, so that the peer does not queue on a folder's lock.
func smallPath(batch, i int) string { return fmt.Sprintf("%d-%d/%d", batch, i%smallThreads, i) }

func (s *nfsServer) makeFolders(batch int) {
	inParallel(s.b, smallThreads, smallThreads, func(i int) error { return s.client(i).Mkdir(fmt.Sprintf("%d-%d", batch, i), 0o755) })
}

func (s *nfsServer) writeSmall(batch int) {
	inParallel(s.b, smallThreads, *smallFiles, func(i int) error {
		return s.client(i).WriteFile(smallPath(batch, i), numbered(make([]byte, smallSize), i), 0o644)
	})
}

// readSmall reads each file with another client than wrote it.
func (s *nfsServer) readSmall(batch int) {
	inParallel(s.b, smallThreads, *smallFiles, func(i int) error {
		data, err := s.client(i + 1).ReadFile(smallPath(batch, i))
		if err == nil && !isNumbered(data, i, smallSize) {
			err = fmt.Errorf("%s: %s has the wrong bytes", s.name, smallPath(batch, i))
		}
		return err
	})
}

func (s *nfsServer) smallCreates() side {
	batch := 0
	return side{
		name:    s.name,
		prepare: func() { batch++; s.makeFolders(batch) },
		run:     func() { s.writeSmall(batch) },
		finish:  awaitQuiet,
	}
}

func (s *nfsServer) smallReads() side {
	s.makeFolders(0)
	s.writeSmall(0)
	return side{name: s.name, prepare: awaitQuiet, run: func() { s.readSmall(0) }}
}

func BenchmarkSmallCreate(b *testing.B) {
	compare(b, row{work: startMDS(b).smallCreates(), peer: startGanesha(b).smallCreates(), amount: float64(*smallFiles), unit: "files", target: 5})
}

func BenchmarkSmallRead(b *testing.B) {
	compare(b, row{work: startMDS(b).smallReads(), peer: startGanesha(b).smallReads(), amount: float64(*smallFiles), unit: "files", target: 3})
}

func streamPath(i int) string { return fmt.Sprint("stream-", i) }

func (s *nfsServer) writeStreams() {
	inParallel(s.b, streams, streams, func(i int) error {
		f, err := s.client(i).OpenFile(streamPath(i), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if err != nil {
			return err
		}
		chunk := make([]byte, streamChunk)
		for n := 0; n < *largeMiB/streams && err == nil; n++ {
			_, err = f.Write(numbered(chunk, n))
		}
		return errors.Join(err, f.Close())
	})
}

func (s *nfsServer) readStreams() {
	inParallel(s.b, streams, streams, func(i int) error {
		f, err := s.client(i + 1).Open(streamPath(i))
		if err != nil {
			return err
		}
		chunk := make([]byte, streamChunk)
		for n := 0; n < *largeMiB/streams && err == nil; n++ {
			if _, err = io.ReadFull(f, chunk); err == nil && !isNumbered(chunk, n, streamChunk) {
				err = fmt.Errorf("%s: MiB %d of %s has the wrong bytes", s.name, n, streamPath(i))
			}
		}
		return errors.Join(err, f.Close())
	})
}

func (s *nfsServer) streamWrites() side {
	return side{name: s.name, run: s.writeStreams, finish: func() {
		inParallel(s.b, streams, streams, func(i int) error { return s.client(i).Remove(streamPath(i)) })
		awaitQuiet()
	}}
}

func (s *nfsServer) streamReads() side {
	s.writeStreams()
	return side{name: s.name, prepare: awaitQuiet, run: s.readStreams}
}

func BenchmarkStreamWrite(b *testing.B) {
	compare(b, row{work: startMDS(b).streamWrites(), peer: startGanesha(b).streamWrites(), amount: float64(*largeMiB), unit: "MiB", target: 1})
}

func BenchmarkStreamRead(b *testing.B) {
	compare(b, row{work: startMDS(b).streamReads(), peer: startGanesha(b).streamReads(), amount: float64(*largeMiB), unit: "MiB", target: 1})
}
