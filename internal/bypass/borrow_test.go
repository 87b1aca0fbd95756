package bypass

import (
	"crypto/rand"
	"net"
	"os"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

func TestABorrowerKeepsItsConnectionUntilTheLenderHangsUp(t *testing.T) {
	address := Address(rand.Text(), 1)
	l, err := net.ListenUnix(Network, &net.UnixAddr{Name: address})
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	var connections atomic.Int32
	go func() {
		for conn, err := l.AcceptUnix(); err == nil; conn, err = l.AcceptUnix() {
			connections.Add(1)
			for range 3 {
				_, _ = conn.Read(make([]byte, MaxMessage))
				_, _, _ = conn.WriteMsgUnix([]byte("granted"), unix.UnixRights(int(os.Stdin.Fd())), nil)
			}
			_ = conn.Close()
		}
	}()
	var b Borrower
	defer b.Close()
	for range 6 {
		file, err := b.Borrow(t.Context(), address, 0, Request{})
		if err != nil {
			t.Fatal(err)
		}
		_ = file.Close()
	}
	if n := connections.Load(); n != 2 {
		t.Errorf("six requests took %d connections, with three allowed on each", n)
	}
}
