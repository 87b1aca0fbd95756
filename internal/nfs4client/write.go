package nfs4client

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/terracefs/terrace/internal/nfs4"
)

// maxUnstable is how many writes to a file are kept before they are committed.
const maxUnstable = 256

// write is kept until it, and every write before it, is durable.
type write struct {
	file   *File
	offset int64
	data   []byte

	layout   *heldLayout // nil if it went through the mds
	verifier uint64
	durable  bool
}

// WriteAt writes all of p. Unless the file was opened with O_SYNC, that is durable only after
// Datasync, Sync or Close.
func (f *File) WriteAt(ctx context.Context, p []byte, offset int64) error {
	if f.access&nfs4.ShareWrite == 0 {
		return nfs4.ErrOpenMode
	}
	f.writing.Lock()
	defer f.writing.Unlock()
	for chunk := range slices.Chunk(p, maxIO) {
		if err := f.send(ctx, &write{file: f, offset: offset, data: bytes.Clone(chunk)}, f.stable); err != nil {
			return err
		}
		offset += int64(len(chunk))
		f.resized(func(size int64) int64 { return max(size, offset) })
		if f.stable || len(f.pending()) >= maxUnstable {
			if err := f.flush(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// send writes by layout or through the mds, and keeps the write.
func (f *File) send(ctx context.Context, w *write, stable bool) error {
	return retry(ctx, func() error {
		if err := f.writeDirect(ctx, w, stable); !errors.Is(err, errNoLayout) {
			return err
		}
		how := uint32(nfs4.Unstable)
		if stable {
			how = nfs4.FileSync
		}
		var got *Written
		err := f.try(ctx, func(c *Compound, open nfs4.StateID) { got = c.Write(open, uint64(w.offset), how, w.data) })
		if err != nil {
			return err
		}
		if got.Count < uint64(len(w.data)) {
			return io.ErrShortWrite
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		w.verifier, w.durable, f.unstable = got.Verifier, got.Stable != nfs4.Unstable, append(f.unstable, w)
		return nil
	})
}

func (f *File) writeDirect(ctx context.Context, w *write, stable bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	l, err := f.layoutFor(ctx, nfs4.IOReadWrite)
	if err != nil {
		return err
	}
	fault := f.client.onMirror(ctx, *l.write, nfs4.OpWrite, func(ds DataServer) (err error) {
		w.verifier, err = ds.Write(ctx, *l.write, w.data, w.offset, stable)
		return err
	})
	if fault != nil {
		return f.fail(ctx, *fault)
	}
	l.written = max(l.written, w.offset+int64(len(w.data)))
	w.layout, w.durable, f.unstable = l, stable, append(f.unstable, w)
	return nil
}

// Datasync makes the file's bytes durable. Like fdatasync on Linux, it does not tell the mds of
// writes by layout.
func (f *File) Datasync(ctx context.Context) error {
	f.writing.Lock()
	defer f.writing.Unlock()
	return f.flush(ctx)
}

// Sync makes the file's bytes durable, and tells the mds of them.
func (f *File) Sync(ctx context.Context) error {
	_, err := f.client.syncHandle(ctx, f.handle)
	return err
}

// syncHandle reports whether there was anything to sync.
func (c *Client) syncHandle(ctx context.Context, h Handle) (dirty bool, err error) {
	n := c.acquire(h)
	defer c.release(n)
	n.writing.Lock()
	defer n.writing.Unlock()
	dirty = len(n.pending()) > 0
	if err := n.flush(ctx); err != nil {
		return dirty, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	// A file that is still open may have had its layout committed by a recall just now.
	dirty = dirty || slices.ContainsFunc(c.openFiles(), func(f *File) bool { return f.node == n && f.access&nfs4.ShareWrite != 0 })
	return dirty, n.commitLayout(ctx)
}

func (n *node) pending() []*write {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.unstable)
}

// flush commits the writes. From the first that may have been lost, it sends them again in order,
// and durably. The caller holds n.writing.
func (n *node) flush(ctx context.Context) error {
	if err := n.commit(ctx); err != nil {
		return err
	}
	n.mu.Lock()
	first := slices.IndexFunc(n.unstable, func(w *write) bool { return !w.durable })
	lost := n.unstable
	n.unstable = nil
	n.mu.Unlock()
	if first < 0 {
		return nil
	}
	for _, w := range lost[first:] {
		if err := w.file.send(ctx, &write{file: w.file, offset: w.offset, data: w.data}, true); err != nil {
			return err
		}
	}
	return n.flush(ctx)
}

func (n *node) commit(ctx context.Context) error {
	n.mu.Lock()
	if l := n.held(); l != nil {
		if fault := n.commitDirect(ctx, l); fault != nil {
			_ = n.fail(ctx, *fault)
		}
	}
	throughMDS := n.awaitsCommit(nil)
	n.mu.Unlock()
	if !throughMDS {
		return nil
	}
	commit := At(n.handle)
	verifier := commit.Commit()
	if err := n.client.Do(ctx, commit); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.committed(nil, *verifier)
	return nil
}

// commitDirect commits what was written by a layout. The caller holds n.mu.
func (n *node) commitDirect(ctx context.Context, l *heldLayout) *Fault {
	if !n.awaitsCommit(l) {
		return nil
	}
	return n.client.onMirror(ctx, *l.write, nfs4.OpCommit, func(ds DataServer) error {
		verifier, err := ds.Commit(ctx, *l.write)
		if err == nil {
			n.committed(l, verifier)
		}
		return err
	})
}

func (n *node) awaitsCommit(l *heldLayout) bool {
	return slices.ContainsFunc(n.unstable, func(w *write) bool { return w.layout == l && !w.durable })
}

func (n *node) committed(l *heldLayout, verifier uint64) {
	for _, w := range n.unstable {
		w.durable = w.durable || w.layout == l && w.verifier == verifier
	}
}
