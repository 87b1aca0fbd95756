package state

import (
	"context"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/bubble"
	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/namespace"
)

// distant is a store whose reads wait until a time, as they do while PostgreSQL is away.
type distant struct {
	kv.Store
	back atomic.Pointer[time.Time]
}

func (d *distant) View(fn func(kv.Reader) error) error {
	if back := d.back.Load(); back != nil {
		time.Sleep(time.Until(*back))
	}
	return d.Store.View(fn)
}

// withOutage gives a test a client of a table with a lease of 30 s, whose store is away for a while.
func withOutage(t *testing.T, from, to time.Duration, test func(*Table, *Client)) {
	bubble.Test(t, func(t *testing.T) {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		bolt, err := kv.OpenBolt(filepath.Join(t.TempDir(), "db"), kv.BoltOptions{Failpoint: func(string) error { return nil }})
		must(err)
		defer bolt.Close()
		store := &distant{Store: bolt}
		ns, err := namespace.Open(store, time.Now)
		must(err)
		table, err := New(Options{Namespace: ns, Lease: 30 * time.Second, Log: slog.New(slog.DiscardHandler)})
		must(err)
		made, err := table.Exchange(Identity{Owner: "gpu1"}, false)
		must(err)
		client := table.clients[made.ClientID]

		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		defer running.Wait()
		defer stop()
		running.Go(func() { table.Run(ctx) })
		time.AfterFunc(from, func() { store.back.Store(new(time.Now().Add(to - from))) })
		test(table, client)
	})
}

// Linux renews after two thirds of a lease, so an outage can outlast what is left without being long.
func TestAShortOutageCostsNoLease(t *testing.T) {
	withOutage(t, 20*time.Second, 34*time.Second, func(_ *Table, c *Client) {
		start := time.Now()
		<-c.gone
		if lasted := time.Since(start); lasted < 64*time.Second || lasted > 70*time.Second {
			t.Errorf("a silent client lasted %v, want a lease and some slack from the end of the outage", lasted)
		}
	})
}

func TestAnOutageDoesNotCountAgainstARecall(t *testing.T) {
	withOutage(t, 10*time.Second, 39*time.Second, func(table *Table, c *Client) {
		start := time.Now()
		returned := table.pester(c, nil, func(context.Context) error { return nil })
		if lasted := time.Since(start); returned || lasted < 69*time.Second || lasted > 75*time.Second {
			t.Errorf("a recall ended after %v, want a lease and some slack from the end of the outage", lasted)
		}
	})
}
