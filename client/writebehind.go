package client

import (
	"sync"
	"sync/atomic"

	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/xdr"
)

// writeBehind gathers a File's adjoining writes into full calls, and keeps several in flight.
type writeBehind struct {
	file *File
	end  int64 // of the file, as far as this open knows

	buf    []byte // pooled; not yet sent
	offset int64  // of buf
	// sentTo is the end of all that may be in flight. A write below it could overtake an earlier one.
	sentTo   int64
	unsynced bool

	window  chan struct{}
	sending sync.WaitGroup
	failure atomic.Pointer[error]
}

func (w *writeBehind) err() error {
	if err := w.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (w *writeBehind) pending() bool { return len(w.buf) > 0 || w.unsynced }

func (w *writeBehind) note(err error) {
	if err != nil {
		w.failure.CompareAndSwap(nil, &err)
	}
}

func (w *writeBehind) write(p []byte, offset int64) error {
	size := w.file.file.IOSize()
	adjoins := offset == w.offset+int64(len(w.buf))
	if !adjoins {
		w.send(false)
		w.offset = offset
	}
	for len(p) > 0 && w.err() == nil {
		n := min(len(p), size-len(w.buf))
		if need := len(w.buf) + n; need > cap(w.buf) {
			if adjoins && w.offset >= int64(size) { // a stream will fill it
				need = size
			}
			old := w.buf
			w.buf = xdr.GetBuffer(need)[:len(old)]
			copy(w.buf, old)
			xdr.PutBuffer(old)
		}
		w.buf, p = append(w.buf, p[:n]...), p[n:]
		if w.end = max(w.end, w.offset+int64(len(w.buf))); len(w.buf) == size {
			w.send(false)
		}
	}
	return w.err()
}

// send hands the buffer over to a call, once there is room for one.
func (w *writeBehind) send(stable bool) {
	if len(w.buf) == 0 {
		return
	}
	if w.window == nil {
		w.window = make(chan struct{}, nfs4client.Window)
	}
	// Writes to this host's disk would only queue on the file's lock, and scatter its blocks.
	if w.offset < w.sentTo || w.file.file.WritesLocally() {
		w.sending.Wait()
	}
	buf, offset := w.buf, w.offset
	w.buf, w.offset, w.unsynced = nil, offset+int64(len(buf)), true
	w.sentTo = w.offset
	w.window <- struct{}{}
	w.sending.Go(func() {
		w.note(w.file.file.WriteBuffer(w.file.client.ctx, buf, offset, stable))
		<-w.window
	})
}

// drain returns once the server or the volume has every write, if not durably.
func (w *writeBehind) drain() error {
	w.send(false)
	w.sending.Wait()
	return w.err()
}

func (w *writeBehind) sync() error {
	w.send(!w.unsynced) // a lone write needs no COMMIT
	if w.drain() == nil && w.unsynced {
		w.note(w.file.file.Sync(w.file.client.ctx))
		w.unsynced = false
	}
	return w.err()
}
