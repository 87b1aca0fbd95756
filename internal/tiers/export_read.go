package tiers

import (
	"context"
	"io"
	"math"

	"github.com/terracefs/terrace/internal/nfs3"
	"github.com/terracefs/terrace/internal/xdr"
)

// window is how many calls of one size a transfer keeps in flight: about 8 MiB.
func window(callSize int) int { return min(8<<20/callSize, 32) }

func (e *export) read(ctx context.Context, obj Object, p []byte, offset int64) (_ Object, n int, err error) {
	obj, err = e.withHandle(ctx, obj, repeatable, func(m *mounted, h nfs3.Handle) (err error) {
		if len(p) == 0 {
			_, err = m.GetAttr(ctx, h)
		} else {
			n, err = m.Read(ctx, h, p, offset)
		}
		return err
	})
	return obj, n, err
}

func (e *export) ReadAt(ctx context.Context, obj Object, p []byte, offset int64) (int, error) {
	if err := checkRange(offset, 0); err != nil {
		return 0, e.wrap(err)
	}
	if m := e.current.Load(); m != nil && len(p) > m.ReadSize {
		return readAtByGet(ctx, e, obj, p, offset)
	}
	_, n, err := e.read(ctx, obj, p, offset)
	return n, e.wrap(err)
}

func (e *export) Get(ctx context.Context, obj Object, offset, length int64) (io.ReadCloser, error) {
	if err := checkRange(offset, length); err != nil {
		return nil, e.wrap(err)
	}
	r, err := e.readAhead(ctx, e.read, obj, offset, length)
	if err != nil {
		return nil, e.wrap(err)
	}
	return &stream{ctx: ctx, Reader: r, Closer: r, wrap: e.wrap}, nil
}

// pieceReader reads one piece, and returns the object with the handle that worked.
type pieceReader func(ctx context.Context, obj Object, p []byte, offset int64) (Object, int, error)

func (e *export) readAhead(ctx context.Context, read pieceReader, obj Object, offset, length int64) (io.ReadCloser, error) {
	m, err := e.connect(ctx)
	if err != nil {
		return nil, err
	}
	r := &readAhead{read: read, obj: obj, step: m.ReadSize, next: offset, end: offset + min(length, math.MaxInt64-offset)}
	r.ctx, r.cancel = context.WithCancel(ctx)
	// The first read goes alone: it finds the handle, and most objects end within it.
	r.request()
	if r.advance(); r.err != nil && !atEnd(r.err) {
		defer r.Close()
		return nil, r.err
	}
	return r, nil
}

// readAhead streams a range with a window of READs in flight.
type readAhead struct {
	read      pieceReader
	ctx       context.Context
	cancel    context.CancelFunc
	obj       Object
	step      int
	next, end int64 // what is yet to be requested

	queue  []chan piece
	buf    []byte // pooled; unread is its tail
	unread []byte
	err    error // comes after unread
}

type piece struct {
	obj Object
	buf []byte
	n   int
	err error
}

func (r *readAhead) request() {
	obj, offset, size := r.obj, r.next, min(int64(r.step), r.end-r.next)
	r.next += size
	done := make(chan piece, 1)
	r.queue = append(r.queue, done)
	go func() {
		p := piece{buf: xdr.GetBuffer(int(size))}
		p.obj, p.n, p.err = r.read(r.ctx, obj, p.buf, offset)
		done <- p
	}()
}

// advance waits for the next piece, and fills the window behind it.
func (r *readAhead) advance() {
	p := <-r.queue[0]
	xdr.PutBuffer(r.buf)
	r.queue, r.buf = r.queue[1:], p.buf
	if r.err = p.err; r.err != nil {
		return
	}
	r.obj, r.unread = p.obj, p.buf[:p.n]
	if p.n < len(p.buf) || r.next == r.end && len(r.queue) == 0 {
		r.err = io.EOF
		return
	}
	for r.next < r.end && len(r.queue) < window(r.step) {
		r.request()
	}
}

func (r *readAhead) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		r.advance()
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// Close leaves the buffers of reads in flight to the garbage collector.
func (r *readAhead) Close() error {
	r.cancel()
	xdr.PutBuffer(r.buf)
	r.queue, r.buf, r.unread, r.err = nil, nil, nil, io.ErrClosedPipe
	return nil
}
