package export

import (
	"bytes"
	"fmt"
	"os"
	"sync/atomic"
)

// holeSize is the block size of most file systems.
const holeSize = 4096

var zeros [holeSize]byte

// sparseFile is a new file that gets a hole in place of each block of zeros.
type sparseFile struct {
	file *os.File
	// size is how many bytes it was given, and end is where the last that it stored are.
	size, end int64
	written   *atomic.Int64
	err       error // the first failure of the local disk
}

func (s *sparseFile) note(err error) {
	if s.err == nil {
		s.err = err
	}
}

func (s *sparseFile) Write(p []byte) (int, error) {
	start := 0 // of the bytes that are yet to be stored
	for at := 0; at < len(p); {
		next := min(at+holeSize-int((s.size+int64(at))%holeSize), len(p))
		if bytes.Equal(p[at:next], zeros[:next-at]) {
			s.store(p[start:at], start)
			start = next
		}
		at = next
	}
	if s.store(p[start:], start); s.err != nil {
		return 0, s.err
	}
	s.size += int64(len(p))
	s.written.Add(int64(len(p)))
	return len(p), nil
}

func (s *sparseFile) store(p []byte, at int) {
	if len(p) > 0 && s.err == nil {
		offset := s.size + int64(at)
		_, s.err = s.file.WriteAt(p, offset)
		s.end = offset + int64(len(p))
	}
}

// reset forgets what was read from a copy that turned out bad.
func (s *sparseFile) reset() error {
	if s.size > 0 {
		s.note(s.file.Truncate(0))
		s.written.Add(-s.size)
		s.size, s.end = 0, 0
	}
	return s.err
}

func (s *sparseFile) finish(size int64) error {
	if s.size != size {
		return fmt.Errorf("%d bytes came, not %d", s.size, size)
	}
	if s.end < size {
		s.note(s.file.Truncate(size))
	}
	return s.err
}
