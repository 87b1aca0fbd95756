package tiers

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/terracefs/terrace/internal/nfs3"
)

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
	doubted  []*mounted // the session of each WRITE that got no answer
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
			if w, err = m.Write(ctx, h, p, offset, b.sync); err == nil {
				m.verifier.Store(w.Verifier)
			} else if errors.Is(err, nfs3.ErrNoReply) {
				b.doubt(m)
			}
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

func (b *writeBatch) doubt(m *mounted) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.doubted = append(b.doubted, m)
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
