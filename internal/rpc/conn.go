package rpc

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/stack"
	"github.com/terracefs/terrace/internal/xdr"
)

// MaxRecord bounds a message: 1 MiB of data and room for what surrounds it.
const MaxRecord = 1<<20 + 32<<10

const (
	lastFragment = 1 << 31
	maxFragments = 4096
	maxInFlight  = 256 // calls served at once on a connection; the rest wait in the socket
	// stallTimeout ends a connection whose peer stops half way through a record.
	stallTimeout = time.Minute
	workerLife   = time.Second
)

// ErrClosed is the cause of every failure that comes from losing the connection.
var ErrClosed = errors.New("rpc: connection closed")

// Conn is one TCP connection, carrying calls in both directions.
type Conn struct {
	nc      net.Conn
	handler Handler
	ctx     context.Context // ends with the connection
	cancel  context.CancelCauseFunc
	sending chan struct{} // a lock on writes that a caller can give up waiting for
	serving chan struct{} // one token per call being served
	calls   chan []byte   // to the workers that are idle
	workers sync.WaitGroup
	// finishing drops new calls, which the peer will send again. Its replies still arrive.
	finishing atomic.Bool

	queueMu sync.Mutex
	queue   xdr.Writer // small records that a flush is about to write

	mu      sync.Mutex // guards the fields below
	nextXID uint32
	pending map[uint32]chan []byte
}

// NewConn takes over nc. Calls from the peer go to handler; with nil they are refused.
func NewConn(nc net.Conn, handler Handler) *Conn {
	c := &Conn{
		nc:      nc,
		handler: handler,
		sending: make(chan struct{}, 1),
		serving: make(chan struct{}, maxInFlight),
		calls:   make(chan []byte),
		nextXID: rand.Uint32(),
		pending: make(map[uint32]chan []byte),
	}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.workers.Go(func() { c.fail(c.receive()) })
	return c
}

// Close drops the connection. Calls in flight fail with ErrClosed.
func (c *Conn) Close() { c.fail(net.ErrClosed) }

// Done is closed when the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.ctx.Done() }

// Err returns nil while the connection is open, and then why it ended.
func (c *Conn) Err() error { return context.Cause(c.ctx) }

// Remote returns the peer's address.
func (c *Conn) Remote() netip.AddrPort { return addrPort(c.nc.RemoteAddr()) }

// Local returns the address of this end.
func (c *Conn) Local() netip.AddrPort { return addrPort(c.nc.LocalAddr()) }

func addrPort(a net.Addr) netip.AddrPort {
	tcp, ok := a.(*net.TCPAddr)
	if !ok {
		return netip.AddrPort{}
	}
	ap := tcp.AddrPort()
	return netip.AddrPortFrom(ap.Addr().Unmap().WithZone(""), ap.Port())
}

func (c *Conn) fail(cause error) {
	c.cancel(fmt.Errorf("%w: %w", ErrClosed, cause))
	_ = c.nc.Close()
}

// receive routes records until the connection fails.
func (c *Conn) receive() error {
	in := bufio.NewReaderSize(c.nc, 32<<10)
	for {
		record, err := c.readRecord(in)
		if err != nil {
			return err
		}
		if len(record) < 12 {
			return xdr.ErrShort
		}
		switch binary.BigEndian.Uint32(record[4:]) {
		case msgReply:
			c.deliver(record)
		case msgCall:
			if c.finishing.Load() {
				xdr.PutBuffer(record)
				continue
			}
			select {
			case c.serving <- struct{}{}:
				c.dispatch(record)
			case <-c.Done():
				return net.ErrClosed
			}
		default:
			return xdr.ErrValue
		}
	}
}

// dispatch gives a call to an idle worker, whose stack has grown already, or else to a new one.
func (c *Conn) dispatch(record []byte) {
	select {
	case c.calls <- record:
	default:
		c.workers.Go(func() { c.work(record) })
	}
}

// work serves calls for a while, so that an idle connection keeps no worker.
func (c *Conn) work(record []byte) {
	stack.Grow()
	c.serve(record)
	life := time.NewTimer(workerLife)
	defer life.Stop()
	for {
		select {
		case record = <-c.calls:
			c.serve(record)
		case <-life.C:
			return
		case <-c.Done():
			return
		}
	}
}

// holdsRecord reports whether a whole record can be read without waiting.
func holdsRecord(in *bufio.Reader) bool {
	buffered, _ := in.Peek(in.Buffered())
	if len(buffered) < 4 {
		return false
	}
	mark := binary.BigEndian.Uint32(buffered)
	return mark&lastFragment != 0 && int(mark&^lastFragment) <= len(buffered)-4
}

// readRecord joins the fragments of one record (RFC 5531, section 11) in a pooled buffer.
func (c *Conn) readRecord(in *bufio.Reader) ([]byte, error) {
	if _, err := in.Peek(1); err != nil {
		return nil, err
	}
	if !holdsRecord(in) {
		_ = c.nc.SetReadDeadline(time.Now().Add(stallTimeout))
		defer func() { _ = c.nc.SetReadDeadline(time.Time{}) }()
	}

	var record xdr.Writer
	var header [4]byte
	for range maxFragments {
		if _, err := io.ReadFull(in, header[:]); err != nil {
			return nil, err
		}
		mark := binary.BigEndian.Uint32(header[:])
		size := int(mark &^ lastFragment)
		if size > MaxRecord-record.Len() {
			return nil, fmt.Errorf("record exceeds %d bytes", MaxRecord)
		}
		if _, err := io.ReadFull(in, record.Reserve(size)); err != nil {
			return nil, err
		}
		if mark&lastFragment != 0 {
			return record.Bytes(), nil
		}
	}
	return nil, fmt.Errorf("record has over %d fragments", maxFragments)
}
