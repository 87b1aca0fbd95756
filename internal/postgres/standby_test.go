package postgres

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/testenv"
)

// standBy waits for a seat until it has it or stop is called. The seat, or nil, then comes out of taken.
func standBy(t *testing.T, url, holder string) (taken chan *Seat, stop func()) {
	ctx, stop := context.WithCancel(t.Context())
	taken = make(chan *Seat, 1)
	go func() {
		seat, _ := Take(ctx, Options{URL: url, Holder: holder, Lease: 3 * time.Second, Standby: true, Log: slog.New(slog.DiscardHandler)})
		taken <- seat
	}()
	return taken, stop
}

func awaitStandbys(t *testing.T, s *Seat, want ...string) {
	t.Helper()
	testenv.Eventually(t, "the standbys to show", func() bool {
		got, err := s.Standbys(t.Context())
		return err == nil && slices.Equal(got, want)
	})
}

func reservation(t *testing.T, _ *testenv.PostgresServer, url string) {
	first, _ := standBy(t, url, "a")
	a := <-first
	second, _ := standBy(t, url, "b")
	third, _ := standBy(t, url, "c")
	fourth, stop := standBy(t, url, "d")
	awaitStandbys(t, a, "b", "c", "d")
	stop()
	<-fourth
	awaitStandbys(t, a, "b", "c")

	if !a.Reserve("c") || a.Reserve("b") {
		t.Error("only the first reservation counts")
	}
	must(t, a.Close())
	var c *Seat
	select {
	case c = <-third:
	case <-second:
		t.Fatal("b took a seat that was left to c")
	}
	awaitStandbys(t, c, "b")

	c.Reserve("d")
	must(t, c.Close())
	b := <-second
	if b.Before.Holder != "d" || b.Epoch() != 3 {
		t.Errorf("b has epoch %d after %q, want 3 after the reservation for d", b.Epoch(), b.Before.Holder)
	}
	must(t, b.Close())
}

// startCutOff does to a starting mds what the takeover by another can.
func startCutOff(t *testing.T, _ *testenv.PostgresServer, url string) {
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	_, err = conn.Exec(t.Context(), `SELECT pg_advisory_lock(hashtext('terrace'))`)
	must(t, err)
	taken, _ := standBy(t, url, "a")
	testenv.Eventually(t, "the start to wait for the lock", func() bool {
		tag, err := conn.Exec(t.Context(), `SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
			WHERE datname = current_database() AND wait_event = 'advisory'`)
		return err == nil && tag.RowsAffected() == 1
	})
	must(t, conn.Close(t.Context()))
	seat := <-taken
	if seat == nil {
		t.Fatal("the start failed")
	}
	must(t, seat.Close())
}

// groupsApart has two groups in one database, whose names differ only in what SQL would need quoted.
func groupsApart(t *testing.T, pg *testenv.PostgresServer, url string) {
	for n, group := range []string{"main", "a-b", "a_b"} {
		seat, err := Take(t.Context(), Options{URL: url + "&search_path=terrace", Group: group, Holder: group, Lease: time.Minute})
		must(t, err)
		s, err := kv.OpenRemote(seat, kv.RemoteOptions{Dir: t.TempDir(), LogLimit: 1})
		must(t, err)
		defer s.Close()
		for range n + 1 {
			must(t, s.Update(increment))
		}
		defer wantCount(t, s, n+1)
		if group == "main" {
			must(t, seat.Join("cluster"))
			_, err = seat.Token("secret")
			must(t, err)
		}
	}
	for url, want := range map[string]Membership{url: {"cluster", "secret"}, pg.NewDatabase(t): {}} {
		if got, err := ReadMembership(t.Context(), url); got != want || err != nil {
			t.Errorf("got %v, %v, want %v", got, err, want)
		}
	}
}
