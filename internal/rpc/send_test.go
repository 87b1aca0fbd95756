package rpc

import (
	"bytes"
	"io"
	"net"
	"testing"

	"github.com/terracefs/terrace/internal/xdr"
)

func TestSmallRecordsShareOneWrite(t *testing.T) {
	near, far := net.Pipe()
	c := NewConn(near, nil)
	defer c.Close()
	c.sending <- struct{}{} // another write is under way
	var want []byte
	for i := range byte(20) {
		var w xdr.Writer
		w.Placeholder()
		if err := c.send(t.Context(), &w, []byte{i}, true); err != nil {
			t.Fatal(err)
		}
		want = append(want, 0x80, 0, 0, 4, i, 0, 0, 0)
	}
	<-c.sending
	got := make([]byte, 1000)
	// A pipe hands over one write at a time.
	if n, err := io.ReadAtLeast(far, got, 1); err != nil || !bytes.Equal(got[:n], want) {
		t.Errorf("got %x and %v, want %x", got[:n], err, want)
	}
}
