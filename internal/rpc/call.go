package rpc

import (
	"context"
	"encoding/binary"

	"github.com/terracefs/terrace/internal/xdr"
)

// Call describes one remote call.
type Call struct {
	Program, Version, Procedure uint32
	Cred                        Cred

	// Args encodes the arguments. It may be nil.
	Args func(*xdr.Writer)
	// Bulk follows the arguments, padded and uncopied. Args writes its length.
	Bulk []byte
	// Result decodes the results. It may be nil, and must not keep slices of the Reader.
	Result func(*xdr.Reader)
}

// Call sends a call once and waits for its reply. Unless the error is a *RefusedError, a failed
// call may have run, or may still run.
func (c *Conn) Call(ctx context.Context, call Call) error {
	replies := make(chan []byte, 1)
	c.mu.Lock()
	c.nextXID++
	xid := c.nextXID
	c.pending[xid] = replies
	busy := len(c.pending) > 1
	c.mu.Unlock()
	defer c.takePending(xid)

	var w xdr.Writer
	for _, word := range [...]uint32{0, xid, msgCall, rpcVersion, call.Program, call.Version, call.Procedure} {
		w.Uint32(word)
	}
	writeAuth(&w, call.Cred)
	if call.Args != nil {
		call.Args(&w)
	}
	err := c.send(ctx, &w, call.Bulk, busy)
	w.Release()
	if err != nil {
		return err
	}

	select {
	case record := <-replies:
		return decodeReply(record, call.Result)
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-c.Done():
		if len(replies) > 0 { // the peer answered, then hung up
			return decodeReply(<-replies, call.Result)
		}
		return c.Err()
	}
}

func decodeReply(record []byte, result func(*xdr.Reader)) error {
	defer xdr.PutBuffer(record)
	r := xdr.NewReader(record[8:])
	if err := readReplyHeader(r); err != nil || result == nil {
		return err
	}
	result(r)
	return r.Err()
}

func (c *Conn) takePending(xid uint32) chan []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	replies := c.pending[xid]
	delete(c.pending, xid)
	return replies
}

// deliver hands a reply to its caller, if that still waits.
func (c *Conn) deliver(record []byte) {
	if replies := c.takePending(binary.BigEndian.Uint32(record)); replies != nil {
		replies <- record
		return
	}
	xdr.PutBuffer(record)
}
