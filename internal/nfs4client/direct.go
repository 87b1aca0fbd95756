package nfs4client

import (
	"context"
	"errors"
	"fmt"

	"github.com/terracefs/terrace/internal/nfs4"
)

// shareLayout returns a layout that allows a mode. Unless it fails, the caller then shares mu.
func (f *File) shareLayout(ctx context.Context, mode nfs4.IOMode) (*heldLayout, error) {
	for !f.noLayout.Load() {
		f.mu.RLock()
		if l := f.layout; l.allows(mode) && l.clientID == f.client.Session().Client.ClientID {
			return l, nil
		}
		f.mu.RUnlock()
		f.mu.Lock()
		err := f.getLayout(ctx, mode)
		f.mu.Unlock()
		if err != nil {
			return nil, err
		}
	}
	return nil, errNoLayout
}

// drop returns a layout on which a call has failed, unless another caller has.
func (f *File) drop(ctx context.Context, l *heldLayout) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.held() == l {
		f.giveBack(ctx, l.stateID)
	}
}

// failed drops a layout, and asks for another try.
func (f *File) failed(ctx context.Context, l *heldLayout, why error) error {
	if errors.Is(why, ErrBarred) {
		f.noLayout.Store(true)
	}
	if f.drop(ctx, l); f.client.ctx.Err() != nil {
		return ErrUnmounted
	}
	return fmt.Errorf("%w: a data server failed: %s", errAgain, why.Error())
}

// ReadsLocally reports whether the last read by layout was of a copy on this host, by a descriptor.
// Before the first, it reports whether that one will be.
func (f *File) ReadsLocally() bool {
	if f.noLayout.Load() {
		return false
	}
	f.probe.Do(func() {
		f.mu.RLock()
		defer f.mu.RUnlock()
		if l := f.layout; l != nil && len(l.read) > 0 && f.borrow(f.client.ctx, l, l.read[0], false) != nil {
			f.local.Store(true)
		}
	})
	return f.local.Load()
}

// WritesLocally reports whether the last write by layout went by a descriptor.
func (f *File) WritesLocally() bool { return f.wroteLocally.Load() && !f.noLayout.Load() }

// readDirect reads from the best mirror that works.
func (f *File) readDirect(ctx context.Context, p []byte, offset int64) (n int, err error) {
	if f.ReadsLocally() { // nothing fences a descriptor, which would go on reading a version that the file has left
		if err := f.client.confirmLease(ctx); err != nil {
			return 0, err
		}
	}
	l, err := f.shareLayout(ctx, nfs4.IORead)
	if err != nil {
		return 0, err
	}
	faulty := false
	for _, m := range l.read {
		err = f.onMirror(ctx, l, m, nfs4.OpRead, func(ctx context.Context, ds DataServer) (err error) {
			_, local := ds.(*localCopy)
			f.local.Store(local)
			n, err = ds.Read(ctx, m, p, offset)
			return err
		})
		if err == nil {
			f.count(l, m.Device, n, 0)
			break
		}
		faulty = faulty || !errors.Is(err, ErrBarred)
	}
	f.mu.RUnlock()
	if err != nil {
		return 0, f.failed(ctx, l, err)
	}
	if faulty {
		f.drop(ctx, l)
	}
	return n, nil
}

func (f *File) writeDirect(ctx context.Context, w *write, stable bool) error {
	l, err := f.shareLayout(ctx, nfs4.IOReadWrite)
	if err != nil {
		return err
	}
	err = f.onMirror(ctx, l, *l.write, nfs4.OpWrite, func(ctx context.Context, ds DataServer) (err error) {
		_, local := ds.(*localCopy)
		f.wroteLocally.Store(local)
		w.durable = stable && !local
		w.verifier, err = ds.Write(ctx, *l.write, w.data, w.offset, stable)
		return err
	})
	if err == nil {
		w.layout = l
		f.count(l, l.write.Device, 0, len(w.data))
		f.remember(w)
	}
	f.mu.RUnlock()
	if err != nil {
		return f.failed(ctx, l, err)
	}
	return nil
}
