package client_test

import (
	"bytes"
	"os"
	"testing"
	"time"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/nfs4"
)

// closeDuring runs closer while the relay holds up a call, and fails if closer does not wait for that.
func closeDuring(t *testing.T, r *relay, marker []byte, call, closer func() error) {
	t.Helper()
	closed := make(chan error, 1)
	r.trap.Store(&trap{marker: marker, then: func() {
		go func() { closed <- closer() }()
		select {
		case err := <-closed:
			t.Error("Close returned while a call was in flight")
			closed <- err
		case <-time.After(200 * time.Millisecond):
		}
	}})
	if err := call(); err != nil || r.trap.Load() != nil {
		t.Fatalf("got %v, or the call was not seen", err)
	}
	must(t, <-closed)
}

func TestCloseWaitsForCallsInFlight(t *testing.T) {
	cl := startCluster(t, folderVolume(t))
	r, data := cl.relay(), seeded(1, 100)
	opts := client.Options{ThroughServer: true}

	t.Run("a Client for a File that is closing", func(t *testing.T) {
		c := dial(t, r.Addr().String(), "ai", opts)
		f, err := c.Create("written")
		must(t, err)
		_, err = f.Write(data)
		must(t, err)
		closeDuring(t, r, data, f.Close, c.Close)
		wantFile(t, cl.dial(opts), "written", data)
	})

	// A read that came after the CLOSE would open the file again, and nothing would close it.
	t.Run("a File for ReadAt", func(t *testing.T) {
		c := dial(t, r.Addr().String(), "ai", opts)
		must(t, c.WriteFile("read", data, 0o644))
		f, err := c.OpenFile("read", os.O_RDONLY, 0)
		must(t, err)
		got := make([]byte, len(data))
		closeDuring(t, r, []byte{0, 0, 0, byte(nfs4.OpRead)}, func() error {
			_, err := f.ReadAt(got, 0)
			return err
		}, f.Close)
		if !bytes.Equal(got, data) {
			t.Error("read other bytes than were written")
		}
	})
}
