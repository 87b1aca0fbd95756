package tiers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/terracefs/terrace/internal/xdr"
)

// ErrSource marks a failure of Copy that is the source's fault, so another source may do.
var ErrSource = errors.New("cannot read the source")

const (
	chunkSize = 1 << 20
	// cachedChunk stays in a core's own cache while it is read, summed and written.
	cachedChunk = 128 << 10
)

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
	// Pace, if set, returns once so many more bytes may pass from the source, and to or from the target.
	Pace func(ctx context.Context, source, target int64) error
	// Patience is how long the copy waits for a volume that is unreachable, to go on from where it was.
	Patience time.Duration
}

// Sum reads an object and returns its checksum, or ErrCorrupt if it is not size bytes long.
func Sum(ctx context.Context, v Volume, obj Object, size int64) (Checksum, error) {
	return (&checkedReader{volume: v, obj: obj, size: size}).readAll(ctx)
}

// Copy makes a durable copy, reads it back, and returns the checksum that both sides have. It
// fails if no byte moves for a minute, unless that is for Pace or Patience.
//
// After ErrSource the same Target may be tried again. After any other failure it is spent: the
// caller has it removed.
func Copy(ctx context.Context, t Transfer) (Checksum, error) {
	sum, err := t.put(ctx)
	if err != nil {
		return 0, err
	}
	if _, err := t.readBack(sum).readAll(ctx); err != nil {
		return 0, fmt.Errorf("verifying the copy: %w", err)
	}
	return sum, nil
}

func (t Transfer) readBack(want Checksum) *checkedReader {
	made := t.reader(t.To, Object{ID: t.Target}, want)
	if t.Pace != nil {
		made.pace = func(ctx context.Context, n int64) error { return t.Pace(ctx, 0, n) }
	}
	return made
}

func (t Transfer) reader(v Volume, obj Object, want Checksum) *checkedReader {
	return &checkedReader{volume: v, obj: obj, size: t.Size, want: want, outage: outage{patience: t.Patience}}
}

func (t Transfer) put(ctx context.Context) (Checksum, error) {
	blameSource := func(err error) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return fmt.Errorf("%w: %w", ErrSource, err)
	}
	src := t.reader(t.From, t.Source, t.Want)
	if src.progress = t.Progress; t.Pace != nil {
		src.pace = func(ctx context.Context, n int64) error { return t.Pace(ctx, n, n) }
	}
	if err := src.open(ctx); err != nil {
		return 0, blameSource(err)
	}
	defer src.close()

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

// feed is the source of a Put. One that serves a Copy knows more than a plain reader does.
type feed struct {
	io.Reader
	// copying is nil for a plain reader, and then the other two do nothing.
	copying  *checkedReader
	watchdog *watchdog
	outage   outage // of the target
}

func newFeed(src io.Reader) feed {
	if r, ok := src.(*checkedReader); ok {
		return feed{r, r, r.watchdog, outage{patience: r.outage.patience, watchdog: r.watchdog}}
	}
	return feed{Reader: src}
}

// Fetch writes an object to w. It fails with ErrCorrupt, before the last bytes are written, unless the
// object has that size, and that checksum if one is known. Like Copy, it gives up when nothing moves.
func Fetch(ctx context.Context, w io.Writer, v Volume, obj Object, size int64, want Checksum) error {
	r := &checkedReader{volume: v, obj: obj, size: size, want: want}
	if err := r.open(ctx); err != nil {
		return err
	}
	defer r.close()
	buf := xdr.GetBuffer(int(min(size, cachedChunk)))
	defer xdr.PutBuffer(buf)
	for r.offset < size {
		n, err := r.Read(buf)
		if err == nil {
			err = r.watchdog.excuse(func() error {
				_, err := w.Write(buf[:n])
				return err
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
