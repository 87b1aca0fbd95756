package nfs4client

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/xdr"
)

// So many writes to a file, or so many bytes, are kept before they are committed.
const maxUnstable, maxUnstableBytes = 256, 64 << 20

// write is kept until it, and every write before it, is durable.
type write struct {
	file   *File
	offset int64
	data   []byte // pooled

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
	for chunk := range slices.Chunk(p, f.client.ioSize) {
		if err := f.WriteBuffer(ctx, append(xdr.GetBuffer(len(chunk))[:0], chunk...), offset, f.stable); err != nil {
			return err
		}
		offset += int64(len(chunk))
	}
	return nil
}

// WriteBuffer takes over and writes a buffer from xdr.GetBuffer, of at most IOSize bytes. Calls
// may overlap in time if they do not in the file.
func (f *File) WriteBuffer(ctx context.Context, buf []byte, offset int64, stable bool) error {
	f.writing.RLock()
	err := f.send(ctx, &write{file: f, offset: offset, data: buf}, stable)
	f.writing.RUnlock()
	if err != nil {
		return err
	}
	f.resized(func(size int64) int64 { return max(size, offset+int64(len(buf))) })
	if stable || f.keepsTooMuch() {
		return f.Datasync(ctx)
	}
	return nil
}

// remember keeps a write that has been answered. The caller shares mu.
func (n *node) remember(w *write) {
	n.book.Lock()
	defer n.book.Unlock()
	if w.layout != nil {
		w.layout.written = max(w.layout.written, w.offset+int64(len(w.data)))
	}
	n.unstable, n.unstableBytes = append(n.unstable, w), n.unstableBytes+len(w.data)
	n.dirty.Store(true)
}

func (n *node) keepsTooMuch() bool {
	n.mu.RLock()
	defer n.mu.RUnlock()
	n.book.Lock()
	defer n.book.Unlock()
	return len(n.unstable) >= maxUnstable || n.unstableBytes >= maxUnstableBytes
}

// send writes by layout or through the mds, and keeps the write.
func (f *File) send(ctx context.Context, w *write, stable bool) error {
	return f.client.retry(ctx, func() error {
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
		f.mu.RLock()
		defer f.mu.RUnlock()
		w.verifier, w.durable = got.Verifier, got.Stable != nfs4.Unstable
		f.remember(w)
		return nil
	})
}

// Datasync makes the file's bytes durable. Like fdatasync on Linux, it does not tell the mds of
// writes by layout.
func (f *File) Datasync(ctx context.Context) error {
	if !f.dirty.Load() {
		return nil
	}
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
	dirty = n.dirty.Load()
	if err := n.flush(ctx); err != nil {
		return dirty, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	// A file that is still open may have had its layout committed by a recall just now.
	c.locked(func() { dirty = dirty || n.writers > 0 })
	return dirty, n.commitLayout(ctx)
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
	n.unstable, n.unstableBytes = nil, 0
	n.mu.Unlock()
	if first < 0 {
		first = len(lost)
	}
	for _, w := range lost[:first] {
		xdr.PutBuffer(w.data)
	}
	if first == len(lost) {
		n.dirty.Store(false)
		return nil
	}
	for i, w := range lost[first:] {
		if err := w.file.send(ctx, &write{file: w.file, offset: w.offset, data: w.data}, true); err != nil {
			n.keepLost(lost[first+i:])
			return err
		}
	}
	return n.flush(ctx)
}

// keepLost puts back writes that could not be sent again, so that no later sync succeeds without them.
func (n *node) keepLost(lost []*write) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	for _, w := range lost {
		n.remember(&write{file: w.file, offset: w.offset, data: w.data, layout: new(heldLayout)})
	}
}

func (n *node) commit(ctx context.Context) error {
	n.mu.Lock()
	if l := n.held(); l != nil && n.commitDirect(ctx, l) != nil {
		n.giveBack(ctx, l.stateID)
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
func (n *node) commitDirect(ctx context.Context, l *heldLayout) error {
	if !n.awaitsCommit(l) {
		return nil
	}
	return n.onMirror(ctx, l, *l.write, nfs4.OpCommit, func(ctx context.Context, ds DataServer) error {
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
