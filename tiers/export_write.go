package tiers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/terracefs/terrace/internal/nfs3"
	"github.com/terracefs/terrace/internal/xdr"
)

// commitEvery bounds what a Put leaves uncommitted, and so how long one COMMIT takes.
const commitEvery = 128 << 20

var errRestarted = fmt.Errorf("%w: the server restarted, and may have dropped the writes", ErrUnreachable)

// writeBatch is a window of WRITEs to one object, which must all meet the same verifier.
type writeBatch struct {
	export *export
	obj    Object
	step   int
	sync   bool // ask for each to be durable
	calls  errgroup.Group

	mu       sync.Mutex // guards the fields below
	answered bool
	verifier Verifier
	unstable bool // a COMMIT is owed
	err      error
}

func (e *export) newBatch(ctx context.Context, obj Object) (*writeBatch, error) {
	m, err := e.connect(ctx)
	if err == nil && obj.Handle == "" {
		obj, err = e.find(ctx, obj.ID)
	}
	if err != nil {
		return nil, err
	}
	b := &writeBatch{export: e, obj: obj, step: m.WriteSize}
	b.calls.SetLimit(window(b.step))
	return b, nil
}

// write sends all of p, carrying on after a short write.
func (b *writeBatch) write(ctx context.Context, p []byte, offset int64) {
	for obj := b.obj; len(p) > 0 && b.failure() == nil; {
		var w nfs3.Written
		var err error
		obj, err = b.export.withHandle(ctx, obj, changing, func(m *mounted, h nfs3.Handle) (err error) {
			w, err = m.Write(ctx, h, p, offset, b.sync)
			return err
		})
		b.note(Verifier(w.Verifier), w.Durable, err)
		p, offset = p[w.Count:], offset+int64(w.Count)
	}
}

func (b *writeBatch) note(verifier Verifier, durable bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil && b.answered && verifier != b.verifier {
		err = errRestarted
	}
	switch {
	case err == nil:
		b.answered, b.verifier, b.unstable = true, verifier, b.unstable || !durable
	case b.err == nil, errors.Is(err, ErrInDoubt): // a doubt must not hide behind an earlier failure
		b.err = err
	}
}

func (b *writeBatch) failure() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.err
}

// spawn runs fn as soon as the window has room.
func (b *writeBatch) spawn(fn func()) {
	b.calls.Go(func() error {
		fn()
		return nil
	})
}

// wait returns when no WRITE is in flight.
func (b *writeBatch) wait() error {
	_ = b.calls.Wait()
	return b.err
}

// flush makes the writes so far durable.
func (b *writeBatch) flush(ctx context.Context) error {
	if err := b.wait(); err != nil || !b.unstable {
		return err
	}
	_, verifier, err := b.export.commit(ctx, b.obj)
	if err == nil && verifier != b.verifier {
		err = errRestarted
	}
	b.answered, b.unstable = false, false
	return err
}

func (e *export) WriteAt(ctx context.Context, obj Object, p []byte, offset int64, sync bool) (Verifier, error) {
	if err := checkRange(offset, 0); err != nil {
		return 0, e.wrap(err)
	}
	if len(p) == 0 { // there is no other way to learn the verifier
		_, verifier, err := e.Sync(ctx, obj)
		return verifier, err
	}
	b, err := e.newBatch(ctx, obj)
	if err != nil {
		return 0, e.wrap(err)
	}
	b.sync = sync && len(p) <= b.step // several share one COMMIT
	for len(p) > b.step {
		part, at := p[:b.step], offset
		b.spawn(func() { b.write(ctx, part, at) })
		p, offset = p[b.step:], offset+int64(b.step)
	}
	b.write(ctx, p, offset)
	if err = b.wait(); err == nil && sync {
		err = b.flush(ctx)
	}
	return b.verifier, e.wrap(err)
}

func (e *export) Put(ctx context.Context, id uint64, src io.Reader, size int64) error {
	if err := checkRange(0, size); err != nil {
		return e.wrap(err)
	}
	obj, _, err := e.create(ctx, id, nfs3.Change{Mode: new(uint32(privateMode))})
	if err != nil {
		return e.wrap(err)
	}
	if err := e.store(ctx, obj, src, size); err != nil {
		return e.undo(ctx, id, e.wrap(err))
	}
	return nil
}

// store writes a new object's contents, but for its holes.
func (e *export) store(ctx context.Context, obj Object, src io.Reader, size int64) error {
	b, err := e.newBatch(ctx, obj)
	if err != nil {
		return err
	}
	b.sync = size <= int64(b.step)
	endsInHole := false
	for offset, flushed := int64(0), int64(0); offset < size && b.failure() == nil; {
		chunk, at := xdr.GetBuffer(int(min(size-offset, int64(b.step)))), offset
		if err := fill(src, chunk); err != nil {
			_ = b.wait() // they go to a file that is about to be removed
			return err
		}
		offset += int64(len(chunk))
		endsInHole = isHole(chunk, (len(chunk)-1)/holeSize*holeSize)
		b.spawn(func() {
			for start, data := range dataRuns(chunk) {
				b.write(ctx, data, at+int64(start))
			}
			xdr.PutBuffer(chunk)
		})
		if offset-flushed >= commitEvery {
			if err := b.flush(ctx); err != nil {
				return err
			}
			flushed = offset
		}
	}
	if endsInHole { // it would leave the file short
		b.write(ctx, zeros[:1], size-1)
	}
	return b.flush(ctx)
}
