package tiers

import (
	"context"
	"fmt"
	"io"

	"github.com/zeebo/xxh3"

	"github.com/terracefs/terrace/internal/xdr"
)

// checkedReader streams an object and sums it. It withholds the last bytes of one that has the
// wrong size or checksum, so that no Put of a damaged object completes.
type checkedReader struct {
	volume Volume
	obj    Object
	size   int64
	want   Checksum
	// pace and progress may be nil.
	pace     func(ctx context.Context, n int64) error
	progress func(done int64)
	outage   outage

	ctx      context.Context // ends when the stream stalls
	watchdog *watchdog
	body     io.ReadCloser // nil when it has to be opened at offset
	offset   int64
	paid     int64 // bytes that pace has allowed, and that are not yet read

	hash   xxh3.Hasher
	hashed int64 // beyond offset only after a rewind
	err    error // the first failure
}

// open begins to read. Unless it fails, the caller closes the reader.
func (r *checkedReader) open(ctx context.Context) (err error) {
	if r.size < 0 {
		return fmt.Errorf("%s: negative size %d", objectName(r.obj.ID), r.size)
	}
	r.ctx, r.watchdog = newWatchdog(ctx)
	r.outage.watchdog = r.watchdog
	if err = r.outage.retry(r.ctx, r.connect); err == nil && r.size == 0 {
		err = r.checkEnd()
	}
	if err != nil {
		err = r.explain(err)
		r.close()
	}
	return err
}

func (r *checkedReader) connect() error {
	if r.body != nil {
		return nil
	}
	// One byte more shows whether the object is too long.
	body, err := get(r.ctx, r.volume, r.obj, r.offset, r.size-r.offset+1)
	if err == nil {
		r.body = body
	}
	return err
}

// rewind goes back to an earlier offset. The checksum stays that of the bytes as first read.
func (r *checkedReader) rewind(offset int64) {
	if r.offset = offset; r.body != nil {
		_ = r.body.Close()
		r.body = nil
	}
}

func (r *checkedReader) Read(p []byte) (int, error) {
	switch {
	case r.err != nil:
		return 0, r.err
	case r.offset == r.size:
		return 0, io.EOF
	case r.ctx.Err() != nil: // the stall was not here
		return 0, context.Cause(r.ctx)
	}
	p = p[:min(int64(len(p)), chunkSize, r.size-r.offset)]
	for {
		if err := r.pay(int64(len(p))); err != nil {
			return 0, err
		}
		from := r.offset
		n, err := r.next(p)
		if err == nil {
			return n, nil
		}
		if r.rewind(from); !r.outage.outlast(r.ctx, err) {
			r.err = r.explain(err)
			return 0, r.err
		}
	}
}

// pay waits until n bytes may be read.
func (r *checkedReader) pay(n int64) error {
	owed := n - r.paid
	if r.pace == nil || owed <= 0 {
		return nil
	}
	r.paid = n
	return r.watchdog.excuse(func() error { return r.pace(r.ctx, owed) })
}

// next reads once.
func (r *checkedReader) next(p []byte) (int, error) {
	if err := r.connect(); err != nil {
		return 0, err
	}
	n, err := r.body.Read(p)
	r.offset, r.paid = r.offset+int64(n), r.paid-int64(n)
	if fresh := r.offset - r.hashed; fresh > 0 {
		_, _ = r.hash.Write(p[int64(n)-fresh : n])
		r.hashed = r.offset
	}
	switch ended := atEnd(err); {
	case r.offset == r.size && (err == nil || ended):
		err = r.checkEnd()
	case ended:
		err = fmt.Errorf("%w: %s has %d bytes, not %d", ErrCorrupt, objectName(r.obj.ID), r.offset, r.size)
	}
	if n > 0 && err == nil {
		r.outage.over()
		if r.watchdog.moved(); r.progress != nil {
			r.progress(r.hashed)
		}
	}
	return n, err
}

func (r *checkedReader) checkEnd() error {
	switch n, err := io.ReadFull(r.body, make([]byte, 1)); {
	case n > 0:
		return fmt.Errorf("%w: %s has more than %d bytes", ErrCorrupt, objectName(r.obj.ID), r.size)
	case !atEnd(err):
		return err
	case r.want != 0 && r.sum() != r.want:
		return wrongSum(r.obj.ID, r.sum(), r.want)
	}
	return nil
}

// readAll opens the object and reads it, for its checksum alone.
func (r *checkedReader) readAll(ctx context.Context) (Checksum, error) {
	if err := r.open(ctx); err != nil {
		return 0, err
	}
	defer r.close()
	buf := xdr.GetBuffer(int(min(r.size, cachedChunk)))
	defer xdr.PutBuffer(buf)
	for r.offset < r.size {
		if _, err := r.Read(buf); err != nil {
			return 0, err
		}
	}
	return r.sum(), nil
}

func (r *checkedReader) sum() Checksum { return Checksum(max(r.hash.Sum64(), 1)) }

func (r *checkedReader) explain(err error) error {
	return explainStall(r.ctx, objectName(r.obj.ID), err)
}

func (r *checkedReader) close() {
	r.watchdog.stop()
	if r.body != nil {
		_ = r.body.Close()
	}
}
