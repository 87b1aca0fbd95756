package tiers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/terracefs/terrace/internal/xdr"
)

// ErrSource marks a failure of Copy that is the source's fault, so another source may do.
var ErrSource = errors.New("cannot read the source")

const (
	stallTimeout = time.Minute
	chunkSize    = 1 << 20
)

var errStalled = fmt.Errorf("%w: no byte moved for %v", ErrUnreachable, stallTimeout)

// Checksum is the XXH3 hash of an object. Zero means unknown; a hash of zero becomes 1.
type Checksum uint64

// Transfer describes a copy of one object.
type Transfer struct {
	From   Volume
	Source Object
	To     Volume
	Target uint64
	Size   int64
	// Want is the source's checksum, if it is known.
	Want Checksum
	// Progress, if set, is told how many bytes of the source have been read.
	Progress func(done int64)
}

// Sum reads an object and returns its checksum, or ErrCorrupt if it is not size bytes long.
func Sum(ctx context.Context, v Volume, obj Object, size int64) (Checksum, error) {
	r, err := openChecked(ctx, v, obj, size, 0)
	if err != nil {
		return 0, err
	}
	defer r.close()
	buf := xdr.GetBuffer(int(min(size, chunkSize)))
	defer xdr.PutBuffer(buf)
	for r.done < size {
		if _, err := r.Read(buf); err != nil {
			return 0, err
		}
	}
	return r.sum(), nil
}

// Copy makes a durable copy, reads it back, and returns the checksum that both sides have. It
// fails if no byte moves for a minute.
//
// After ErrSource the same Target may be tried again. After any other failure it is spent: the
// caller has it removed.
func Copy(ctx context.Context, t Transfer) (Checksum, error) {
	sum, err := t.put(ctx)
	if err != nil {
		return 0, err
	}
	got, err := Sum(ctx, t.To, Object{ID: t.Target}, t.Size)
	if err == nil && got != sum {
		err = wrongSum(t.Target, got, sum)
	}
	if err != nil {
		return 0, fmt.Errorf("verifying the copy: %w", err)
	}
	return sum, nil
}

func (t Transfer) put(ctx context.Context) (Checksum, error) {
	blameSource := func(err error) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return fmt.Errorf("%w: %w", ErrSource, err)
	}
	src, err := openChecked(ctx, t.From, t.Source, t.Size, t.Want)
	if err != nil {
		return 0, blameSource(err)
	}
	defer src.close()
	src.progress = t.Progress

	switch err := t.To.Put(src.ctx, t.Target, src, t.Size); {
	case err == nil:
		return src.sum(), nil
	case src.err != nil && !errors.Is(err, ErrInDoubt):
		return 0, blameSource(src.err)
	case src.err != nil:
		// Put's removal of its remains may land later, so the target cannot be used again.
		return 0, fmt.Errorf("%w: %w: %s", ErrUnreachable, ErrInDoubt, err.Error())
	default:
		return 0, src.explain(err)
	}
}

func wrongSum(id uint64, got, want Checksum) error {
	return fmt.Errorf("%w: %s has checksum %016x, not %016x", ErrCorrupt, objectName(id), uint64(got), uint64(want))
}

// checkedReader streams an object and sums it. It withholds the last bytes of one that has the
// wrong size or checksum, so that no Put of a damaged object completes.
type checkedReader struct {
	ctx      context.Context // ends when the stream stalls
	cancel   context.CancelCauseFunc
	watchdog *time.Timer
	closed   atomic.Bool

	body     io.ReadCloser
	id       uint64
	size     int64
	want     Checksum
	progress func(done int64)

	hash xxh3.Hasher
	done int64
	err  error // the first failure
}

func openChecked(ctx context.Context, v Volume, obj Object, size int64, want Checksum) (*checkedReader, error) {
	if size < 0 {
		return nil, fmt.Errorf("%s: negative size %d", objectName(obj.ID), size)
	}
	r := &checkedReader{id: obj.ID, size: size, want: want}
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	r.watchdog = time.AfterFunc(stallTimeout, func() { r.cancel(errStalled) })
	var err error
	// One byte more shows whether the object is too long.
	if r.body, err = v.Get(r.ctx, obj, 0, size+1); err == nil && size == 0 {
		err = r.checkEnd()
	}
	if err != nil {
		err = r.explain(err)
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *checkedReader) Read(p []byte) (int, error) {
	switch {
	case r.err != nil:
		return 0, r.err
	case r.done == r.size:
		return 0, io.EOF
	case r.ctx.Err() != nil: // the stall was not here
		return 0, context.Cause(r.ctx)
	}
	n, err := r.body.Read(p[:min(int64(len(p)), r.size-r.done)])
	_, _ = r.hash.Write(p[:n])
	r.done += int64(n)
	switch ended := atEnd(err); {
	case r.done == r.size && (err == nil || ended):
		err = r.checkEnd()
	case ended:
		err = fmt.Errorf("%w: %s has %d bytes, not %d", ErrCorrupt, objectName(r.id), r.done, r.size)
	}
	if err != nil {
		r.err = r.explain(err)
		return 0, r.err
	}
	if n > 0 {
		r.moved()
		if r.progress != nil {
			r.progress(r.done)
		}
	}
	return n, nil
}

func (r *checkedReader) checkEnd() error {
	switch n, err := io.ReadFull(r.body, make([]byte, 1)); {
	case n > 0:
		return fmt.Errorf("%w: %s has more than %d bytes", ErrCorrupt, objectName(r.id), r.size)
	case !atEnd(err):
		return err
	case r.want != 0 && r.sum() != r.want:
		return wrongSum(r.id, r.sum(), r.want)
	}
	return nil
}

func (r *checkedReader) sum() Checksum { return Checksum(max(r.hash.Sum64(), 1)) }

// moved puts off the watchdog. A Put that buffers much calls it as the buffers drain.
func (r *checkedReader) moved() {
	if !r.closed.Load() {
		r.watchdog.Reset(stallTimeout)
	}
}

// explain names a stall, which otherwise looks like a cancellation.
func (r *checkedReader) explain(err error) error {
	if errors.Is(context.Cause(r.ctx), errStalled) {
		return fmt.Errorf("%s: %w", objectName(r.id), errStalled)
	}
	return err
}

func (r *checkedReader) close() {
	r.closed.Store(true)
	r.watchdog.Stop()
	r.cancel(nil)
	if r.body != nil {
		_ = r.body.Close()
	}
}
