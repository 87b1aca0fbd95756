package server_test

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/testenv"
)

func TestShutdownAnswersTheCallInFlight(t *testing.T) {
	c := newCluster(t, func(c *config.Config) {
		c.Volumes, c.NFS.Lease = c.Volumes[:1], time.Minute
		c.Shares[0].RootSquash = new(false)
		c.Shares[0].Clients = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}
	})
	files, err := client.Dial(t.Context(), c.mds.NFSAddr.String(), "ai", client.Options{Timeout: 30 * time.Second, ThroughServer: true})
	c.Must(err)
	defer files.Close()

	reached, release := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() { close(reached); <-release })
	c.disks["gpu1"].SetHook(func(op string, _ uint64) error {
		if op == "put" || op == "write" {
			hold()
		}
		return nil
	})
	written, stopped := make(chan error, 1), make(chan error, 1)
	go func() { written <- files.WriteFile("a", []byte("in flight"), 0o644) }()
	<-reached
	go func() { stopped <- c.mds.Shutdown() }()
	testenv.Eventually(t, "newcomers to be turned away", func() bool { return turnedAway(c.mds.NFSAddr) })
	close(release)
	c.Must(<-written)
	c.Must(<-stopped)

	c.start()
	where, err := c.client.Where(t.Context(), "/ai/a")
	if err != nil || where.Size != int64(len("in flight")) {
		t.Errorf("got %+v and %v", where, err)
	}
}

func turnedAway(address net.Addr) bool {
	conn, err := net.Dial("tcp", address.String())
	if err != nil {
		return true
	}
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(10 * time.Millisecond))
	_, err = conn.Read(make([]byte, 1))
	return errors.Is(err, io.EOF)
}
