package client

import (
	"io"

	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/xdr"
)

// readAhead serves a File's Read. What it fetches grows while the reads follow each other, so a
// seek and a small read cost one small call, and a stream keeps several large ones in flight.
type readAhead struct {
	file    *File
	queue   []*fetch // adjoining
	next    int64    // where the next fetch starts
	fetched int64    // since the last jump
}

type fetch struct {
	offset int64
	buf    []byte
	done   chan struct{} // closed when n and err are set
	n      int
	err    error
}

func (r *readAhead) read(p []byte, offset int64) (int, error) {
	for len(r.queue) > 0 && offset >= r.queue[0].offset+int64(len(r.queue[0].buf)) && offset <= r.next {
		r.pop()
	}
	if offset > r.next || offset < r.next && (len(r.queue) == 0 || offset < r.queue[0].offset) {
		r.drop()
		r.next = offset
	}
	if local := r.file.file.ReadsLocally(); len(r.queue) == 0 && (local || len(p) >= nfs4client.Window/2*r.file.file.IOSize()) {
		return r.direct(p, offset)
	}
	fresh := len(r.queue) == 0
	if fresh || !r.file.file.ReadsLocally() {
		r.fill(len(p))
	}
	head := r.queue[0]
	<-head.done
	if start := int(offset - head.offset); head.err == nil && start < head.n {
		return copy(p, head.buf[start:head.n]), nil
	}
	r.drop() // so that the next Read asks again: the file may grow
	switch {
	case head.err != nil:
		return 0, head.err
	case !fresh: // it may have grown already
		return r.read(p, offset)
	}
	return 0, io.EOF
}

// direct spares the copy for a read that fills the pipeline by itself, or is of this host's own disk.
func (r *readAhead) direct(p []byte, offset int64) (int, error) {
	n, err := r.file.file.ReadAt(r.file.client.ctx, p, offset)
	if r.next += int64(n); n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

// fill starts the fetch that is needed, and ahead of it about as much as the stream has had so far.
func (r *readAhead) fill(wanted int) {
	f, had := r.file, r.fetched
	for len(r.queue) == 0 || len(r.queue) < nfs4client.Window && r.next < f.behind.end && r.next-r.queue[0].offset < had/2 {
		size := min(max(int64(wanted), nfs4client.SmallFile, r.fetched), int64(f.file.IOSize()))
		next := &fetch{offset: r.next, buf: xdr.GetBuffer(int(size)), done: make(chan struct{})}
		r.queue, r.next, r.fetched = append(r.queue, next), r.next+size, r.fetched+size
		go func() {
			defer close(next.done)
			next.n, next.err = f.file.ReadAt(f.client.ctx, next.buf, next.offset)
		}()
	}
}

func (r *readAhead) pop() {
	<-r.queue[0].done
	xdr.PutBuffer(r.queue[0].buf)
	r.queue = r.queue[1:]
}

// drop waits for the fetches in flight, and forgets them all.
func (r *readAhead) drop() {
	for len(r.queue) > 0 {
		r.pop()
	}
	r.fetched = 0
}
