package rpc

import (
	"context"
	"net"
	"runtime"
	"time"

	"github.com/terracefs/terrace/internal/xdr"
)

// A busy connection gathers records of up to maxGathered bytes, and maxQueued in all, for one
// system call: that call is most of what a small record costs.
const (
	maxGathered = 16 << 10
	maxQueued   = 128 << 10
)

// send writes one record: w, whose first word is left for the record mark, and then bulk. If busy
// is set, more are likely to follow at once.
func (c *Conn) send(ctx context.Context, w *xdr.Writer, bulk []byte, busy bool) error {
	size := w.Len() + xdr.Padded(len(bulk))
	w.Patch(0, lastFragment|uint32(size-4))
	if busy && size <= maxGathered && ctx.Err() == nil && c.gather(w.Bytes(), bulk) {
		return nil
	}
	var padding [3]byte
	parts := net.Buffers{w.Bytes()}
	if len(bulk) > 0 {
		parts = append(parts, bulk, padding[:xdr.Padded(len(bulk))-len(bulk)])
	}
	select {
	case c.sending <- struct{}{}:
		defer func() { <-c.sending }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	deadline := time.Now().Add(stallTimeout)
	if d, ok := ctx.Deadline(); ok && d.Before(deadline) {
		// A write that is cut short costs every caller the connection, so allow it some time.
		deadline = d.Add(time.Second)
	}
	return c.write(parts, deadline)
}

// buffersWriter is a connection around another, through which net.Buffers could not send its parts in one call.
type buffersWriter interface{ WriteBuffers(net.Buffers) error }

// write needs the sending lock.
func (c *Conn) write(parts net.Buffers, deadline time.Time) error {
	_ = c.nc.SetWriteDeadline(deadline)
	var err error
	if w, ok := c.nc.(buffersWriter); ok {
		err = w.WriteBuffers(parts)
	} else {
		_, err = parts.WriteTo(c.nc)
	}
	if err != nil {
		c.fail(err)
		return c.Err()
	}
	return nil
}

// gather queues a record, unless the queue is full.
func (c *Conn) gather(head, bulk []byte) bool {
	c.queueMu.Lock()
	defer c.queueMu.Unlock()
	if c.queue.Len()+len(head)+len(bulk) > maxQueued {
		return false
	}
	if c.queue.Len() == 0 {
		c.queue.Reserve(maxQueued) // so that it need not grow
		c.queue.Truncate(0)
		go c.flush()
	}
	c.queue.Fixed(head)
	c.queue.Fixed(bulk)
	return true
}

// flush writes the queue, after the goroutines that are ready to run have added to it.
func (c *Conn) flush() {
	runtime.Gosched()
	c.sending <- struct{}{}
	defer func() { <-c.sending }()
	c.queueMu.Lock()
	records := c.queue
	c.queue = xdr.Writer{}
	c.queueMu.Unlock()
	defer records.Release()
	_ = c.write(net.Buffers{records.Bytes()}, time.Now().Add(stallTimeout)) // a failure has closed the connection
}
