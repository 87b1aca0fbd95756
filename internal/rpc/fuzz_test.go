package rpc

import (
	"bufio"
	"bytes"
	"errors"
	"net"
	"slices"
	"testing"

	"github.com/terracefs/terrace/internal/xdr"
)

// FuzzRecord takes a stream apart as a Conn does, but outside serve, which would hide a panic.
func FuzzRecord(f *testing.F) {
	f.Add(record(callWith(0, 0)))
	f.Add(slices.Concat(record(callWith(1, 28, 0, 1, 'a'<<24, 5, 5, 1, 6)), record(echoed)))
	f.Add(slices.Concat(words(8), echoed[:8], record(echoed[8:])))
	f.Add(record(words(7, msgReply, replyDenied, deniedAuth, authBadCred)))
	for _, input := range malformed {
		f.Add(input)
	}
	unused, _ := net.Pipe()
	c := &Conn{nc: unused, handler: echo}
	f.Fuzz(func(t *testing.T, stream []byte) {
		for in := bufio.NewReader(bytes.NewReader(stream)); ; {
			body, err := c.readRecord(in)
			if err != nil || len(body) < 12 {
				return
			}
			if len(body) > min(MaxRecord, len(stream)) {
				t.Fatalf("a stream of %d bytes gave a record of %d", len(stream), len(body))
			}
			var w xdr.Writer
			c.answer(body, &w)
			reply := w.Bytes()[4:]
			err = readReplyHeader(xdr.NewReader(reply[8:]))
			if _, refused := errors.AsType[*RefusedError](err); err != nil && !refused || !bytes.Equal(reply[:4], body[:4]) || len(reply)%4 != 0 {
				t.Fatalf("call %x got the malformed reply %x", body, reply)
			}
			w.Release()
			if err := decodeReply(body, func(r *xdr.Reader) { r.Opaque(MaxRecord) }); err != nil && err.Error() == "" {
				t.Fatalf("reply %x gave an error with no text", stream)
			}
		}
	})
}
