package tiers_test

import (
	"context"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/tiers/internal/volumetest"
)

// cable carries connections from an address to a server. While it is out, it drops what it is sent.
type cable struct {
	at  netip.AddrPort
	out atomic.Bool
}

type cabled struct {
	net.Conn
	*cable
}

func (c cabled) Write(p []byte) (int, error) {
	if c.out.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func layCable(t *testing.T, from, to string) *cable {
	l, err := net.Listen("tcp", from)
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	c := &cable{at: netip.MustParseAddrPort(l.Addr().String())}
	go func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			far, err := net.Dial("tcp", to)
			if err != nil {
				return
			}
			go func() { _, _ = io.Copy(near, far) }()
			go func() {
				_, _ = io.Copy(cabled{far, c}, near)
				_, _ = near.Close(), far.Close()
			}()
		}
	}()
	return c
}

func TestAnExportOutlivesEachOfItsAddresses(t *testing.T) {
	t.Parallel()
	server, stranger := volumetest.GoNFS(t, t.TempDir()), volumetest.GoNFS(t, t.TempDir())
	a := layCable(t, "127.0.0.1:0", server)
	port := strconv.Itoa(int(a.at.Port()))
	b := layCable(t, "127.0.0.2:"+port, server)
	layCable(t, "127.0.0.3:"+port, stranger)
	claim(t, open(t, exportURL(server)))
	v := openAs(t, tiers.Spec{URL: exportURL(a.at.String()), Addresses: []string{"127.0.0.1", "127.0.0.2", "127.0.0.3"}}, marker).(tiers.Direct)
	awaitRoutes := func(want ...netip.AddrPort) {
		t.Helper()
		testenv.Eventually(t, "the routes to change", func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			defer cancel()
			_, err := v.Probe(ctx)
			return err == nil && slices.Equal(v.Endpoint().Routes, want)
		})
	}
	awaitRoutes(a.at, b.at) // and never the address of another export

	if v.Endpoint().Addresses[0] == b.at {
		a, b = b, a
	}
	a.out.Store(true)
	awaitRoutes(b.at)
	if _, err := v.Create(t.Context(), 1, 7); err != nil || v.Endpoint().Addresses[0] != b.at || v.Endpoint().RouteFailures == 0 {
		t.Errorf("mounted by %+v: %v", v.Endpoint(), err)
	}
	a.out.Store(false)
	awaitRoutes(slices.SortedFunc(slices.Values([]netip.AddrPort{a.at, b.at}), netip.AddrPort.Compare)...)
}
