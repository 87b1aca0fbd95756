package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/kv/kvtest"
	"github.com/terracefs/terrace/internal/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type store struct {
	*kv.Remote
	seat *Seat
}

// open gives the store a log and a cache so small that most tests outgrow both.
func open(t *testing.T, url, holder string) store {
	t.Helper()
	return openWith(t, url, holder, kv.RemoteOptions{LogLimit: 400, CacheSize: 4000})
}

func openWith(t *testing.T, url, holder string, opts kv.RemoteOptions) store {
	t.Helper()
	seat, err := Take(t.Context(), Options{URL: url, Holder: holder, Lease: time.Second, Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	opts.Dir = t.TempDir()
	r, err := kv.OpenRemote(seat, opts)
	must(t, err)
	t.Cleanup(func() { _ = r.Close() })
	return store{r, seat}
}

var counter = []byte("counter")

func increment(w kv.Writer) error {
	w.Put(1, counter, append([]byte{1}, w.Get(1, counter)...))
	return nil
}

func count(s kv.Store) (n int, err error) {
	err = s.View(func(r kv.Reader) error {
		n = len(r.Get(1, counter))
		return nil
	})
	return n, err
}

func wantCount(t *testing.T, s kv.Store, want int) {
	t.Helper()
	if got, err := count(s); err != nil || got != want {
		t.Fatalf("the counter is %d (%v), want %d", got, err, want)
	}
}

// relay stands between a store and its database.
type relay struct {
	url      string
	dropNext atomic.Int64 // it hangs up in place of the answer that takes this to zero
	cut      atomic.Bool
}

func newRelay(t *testing.T, pg *testenv.PostgresServer, url string) *relay {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	r := &relay{url: strings.Replace(url, pg.Address, l.Addr().String(), 1)}
	carry := func(to, from net.Conn, drop func() bool) {
		defer to.Close()
		defer from.Close()
		for buf := make([]byte, 64<<10); ; {
			n, err := from.Read(buf)
			if err != nil || r.cut.Load() || drop() {
				return
			}
			_, _ = to.Write(buf[:n])
		}
	}
	go func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			if far, err := net.Dial("tcp", pg.Address); err == nil {
				go carry(far, near, func() bool { return false })
				go carry(near, far, func() bool { return r.dropNext.Add(-1) == 0 })
			}
		}
	}()
	return r
}

func TestStore(t *testing.T) {
	t.Parallel()
	pg := testenv.Postgres(t, "synchronous_commit=off")
	t.Run("contract", func(t *testing.T) {
		kvtest.Run(t, func(t *testing.T) func() kv.Store {
			url := pg.NewDatabase(t)
			return func() kv.Store { return open(t, url, "a") }
		})
	})
	for name, test := range map[string]func(*testing.T, *testenv.PostgresServer, string){
		"lost answers": lostAnswers, "deposed": deposed, "calls": calls, "durability": durability, "damaged log": damagedLog,
		"reservation": reservation, "groups": groupsApart, "start cut off": startCutOff,
	} {
		t.Run(name, func(t *testing.T) { test(t, pg, pg.NewDatabase(t)) })
	}
}

func lostAnswers(t *testing.T, pg *testenv.PostgresServer, url string) {
	const rounds = 60
	r := newRelay(t, pg, url)
	s := open(t, r.url, "a")
	for i := range rounds {
		if i%3 == 0 {
			r.dropNext.Store(int64(1 + i/3%4))
		}
		must(t, s.Update(increment))
		wantCount(t, s, i+1)
	}
	if s.seat.Committed() != rounds {
		t.Errorf("%d updates made %d commits", rounds, s.seat.Committed())
	}
	must(t, s.Close())
	wantCount(t, open(t, url, "b"), rounds)
}

func deposed(t *testing.T, pg *testenv.PostgresServer, url string) {
	r := newRelay(t, pg, url)
	old := open(t, r.url, "a")
	must(t, old.Update(increment))
	r.cut.Store(true)
	next := open(t, url, "b")
	if old.seat.Holds() {
		t.Fatal("two hold the seat")
	}
	must(t, next.Update(increment))
	var all sync.WaitGroup
	for _, call := range []func() error{
		func() error { return old.Update(increment) },
		func() error { return old.seat.Append(3, []byte{1, 1, 1, 'k', 'v'}) },
		func() error { _, err := count(old); return err },
	} {
		all.Go(func() {
			if err := call(); !errors.Is(err, ErrDeposed) {
				t.Errorf("the former holder got %v", err)
			}
		})
	}
	r.cut.Store(false)
	all.Wait()

	// With a connection that has never broken, only the epoch stands in the way.
	for _, write := range []func(*Seat) error{
		func(s *Seat) error { return s.Append(3, []byte{1, 1, 1, 'k', 'v'}) },
		func(s *Seat) error {
			return s.Checkpoint(2, func(yield func(kv.Row) bool) { yield(kv.Row{Table: 1, Key: counter}) })
		},
		func(s *Seat) error { return s.Leave("copy") },
	} {
		old, next = next, open(t, url, "b")
		if err := write(old.seat); !errors.Is(err, ErrDeposed) {
			t.Errorf("a write under an old epoch returned %v", err)
		}
	}
	wantCount(t, open(t, url, "b"), 2)
}

// counted is a seat that counts its reads.
type counted struct {
	*Seat
	reads *atomic.Int64
}

func (c counted) Read(table kv.Table, key []byte, rows int) (kv.Run, error) {
	c.reads.Add(1)
	return c.Seat.Read(table, key, rows)
}

func calls(t *testing.T, _ *testenv.PostgresServer, url string) {
	seat, err := Take(t.Context(), Options{URL: url, Holder: "a", Lease: time.Minute})
	must(t, err)
	var reads atomic.Int64
	s, err := kv.OpenRemote(counted{seat, &reads}, kv.RemoteOptions{LogLimit: 400})
	must(t, err)
	defer s.Close()
	for i := range 100 {
		must(t, s.Update(func(w kv.Writer) error {
			if key := fmt.Append(nil, i*37%100); w.Get(1, key) == nil {
				w.Put(1, key, []byte("some value"))
			}
			for range w.Scan(1, []byte("5"), nil) {
				continue
			}
			return nil
		}))
	}
	if reads.Load() != 1 || seat.checkpointed.Load() == 0 {
		t.Errorf("a table that began empty took %d reads, up to checkpoint %d", reads.Load(), seat.checkpointed.Load())
	}
}

func durability(t *testing.T, _ *testenv.PostgresServer, url string) {
	var setting string
	must(t, open(t, url, "a").seat.writes.QueryRow(t.Context(), "SHOW synchronous_commit").Scan(&setting))
	if setting != "on" {
		t.Errorf("synchronous_commit is %s", setting)
	}
}

func damagedLog(t *testing.T, _ *testenv.PostgresServer, url string) {
	s := open(t, url, "a")
	must(t, errors.Join(s.Update(increment), s.Update(increment), s.Close()))
	_, err := testenv.Query(url, "DELETE FROM terrace.log WHERE number = 1")
	must(t, err)
	seat, err := Take(t.Context(), Options{URL: url, Holder: "a", Lease: time.Second})
	must(t, err)
	if _, err := kv.OpenRemote(seat, kv.RemoteOptions{}); err == nil || !strings.Contains(err.Error(), "the log has 1 of") {
		t.Errorf("a log with a gap opens with %v", err)
	}
}

func TestDatabaseFailures(t *testing.T) {
	t.Parallel()
	primary := testenv.Postgres(t)
	replica := primary.Replica()
	url := strings.Replace(primary.URL("postgres"), primary.Address, replica.Address+","+primary.Address, 1)
	s := open(t, url, "a")

	var done atomic.Int64
	var writers sync.WaitGroup
	writing, stop := context.WithCancel(t.Context())
	for range 4 {
		writers.Go(func() {
			for writing.Err() == nil {
				if err := s.Update(increment); err != nil {
					t.Error(err)
					return
				}
				done.Add(1)
			}
		})
	}
	progress := func() {
		goal := done.Load() + 20
		testenv.Eventually(t, "more commits", func() bool { return done.Load() > goal || t.Failed() })
	}
	progress()
	primary.Crash()
	primary.Start()
	progress()
	primary.Crash()
	replica.SQL("SELECT pg_promote()")
	progress()
	stop()
	writers.Wait()
	must(t, s.Close())
	s = open(t, url, "b")
	wantCount(t, s, int(done.Load()))

	// The old primary comes back, without the last commits.
	replica.Crash()
	primary.Start()
	if err := s.Update(increment); !errors.Is(err, ErrRewound) {
		t.Errorf("an update on the old primary returned %v", err)
	}

	primary.Crash()
	primary.Start("fsync=off")
	if _, err := Take(t.Context(), Options{URL: url, Holder: "c", Lease: time.Second}); err == nil || !strings.Contains(err.Error(), "fsync = off") {
		t.Errorf("without fsync, got %v", err)
	}
}

func TestPasswordsStayOutOfErrors(t *testing.T) {
	at := fmt.Sprint("127.0.0.1:", testenv.FreePort(t, "127.0.0.1"))
	for _, url := range []string{
		"postgres://u:SECRET@" + at + "/db", "postgres://u:SECRET%zz@" + at, "postgres://u@" + at + "/db?password=SECRET&sslmode=odd",
		"postgres://" + at + "/SECRET@" + at + "/db",
	} {
		_, err := Take(t.Context(), Options{URL: url, Lease: time.Second, Log: slog.New(slog.NewTextHandler(io.Discard, nil))})
		if err == nil || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s gives %v", url, err)
		}
	}
}
