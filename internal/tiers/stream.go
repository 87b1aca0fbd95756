package tiers

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"iter"
)

// holeSize is the unit in which Put looks for zeros. Finer holes would fragment files.
const holeSize = 64 << 10

var zeros [holeSize]byte

// isHole reports whether the block of p that starts at an offset is all zeros.
func isHole(p []byte, at int) bool {
	block := p[at:min(at+holeSize, len(p))]
	return bytes.Equal(block, zeros[:len(block)])
}

// dataRuns yields the parts of p that lie between blocks of zeros, with their offsets.
func dataRuns(p []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		for start := 0; start < len(p); {
			end := start
			for end < len(p) && !isHole(p, end) {
				end = min(end+holeSize, len(p))
			}
			if end > start && !yield(start, p[start:end]) {
				return
			}
			start = end + holeSize
		}
	}
}

// checkRange refuses an offset or a length that no object can have.
func checkRange(offset, length int64) error {
	if offset < 0 || length < 0 {
		return fmt.Errorf("negative offset or length (%d, %d)", offset, length)
	}
	return nil
}

// atEnd tells the end of a stream from a failure that wraps io.EOF, such as a lost connection.
func atEnd(err error) bool { return err == io.EOF } //nolint:errorlint // wrapped, it is a failure

// fill reads the next len(p) bytes of what a Put was promised.
func fill(src io.Reader, p []byte) error {
	_, err := io.ReadFull(src, p)
	if atEnd(err) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return fmt.Errorf("reading what to store: %w", err)
	}
	return nil
}

// stream is the result of a Get: it ends with its context, and its errors name the volume.
type stream struct {
	io.Reader
	io.Closer
	ctx  context.Context
	wrap func(error) error
}

func (s *stream) Read(p []byte) (int, error) {
	if s.ctx.Err() != nil {
		return 0, s.wrap(context.Cause(s.ctx))
	}
	n, err := s.Reader.Read(p)
	if atEnd(err) {
		return n, io.EOF
	}
	return n, s.wrap(err)
}

// readAtByGet is ReadAt for a volume that is best at streaming.
func readAtByGet(ctx context.Context, v Volume, obj Object, p []byte, offset int64) (n int, err error) {
	body, err := v.Get(ctx, obj, offset, int64(len(p)))
	if err != nil {
		return 0, err
	}
	defer func() { _ = body.Close() }()
	for n < len(p) && err == nil {
		var got int
		got, err = body.Read(p[n:])
		n += got
	}
	if atEnd(err) {
		err = nil
	}
	return n, err
}
