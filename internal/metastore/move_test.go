package metastore

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/datadir"
	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/testenv"
)

var errCrash = errors.New("crash")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// servable counts the stores that open and hold metadata, and checks that they have all of it.
func servable(t *testing.T, c *config.Config, keys int) (n int) {
	t.Helper()
	visit := func(s kv.Store) {
		must(t, s.View(func(r kv.Reader) error {
			found := 0
			for range kv.Rows(r) {
				found++
			}
			if n++; found != keys {
				return fmt.Errorf("a store opens with %d keys of %d", found, keys)
			}
			return nil
		}))
		must(t, s.Close())
	}
	if s, err := OpenBolt(c.Data, kv.BoltOptions{}); err == nil {
		visit(s)
	}
	if s, err := OpenShared(t.Context(), c, kv.RemoteOptions{}, slog.New(slog.DiscardHandler)); err == nil {
		visit(s)
	}
	return n
}

// move crashes before a step, and reports whether there was one.
func move(t *testing.T, c *config.Config, toBolt bool, step int) (crashed bool) {
	t.Helper()
	o, err := OpenOffline(t.Context(), c)
	must(t, err)
	defer o.Close()
	o.Failpoint = func() error {
		if step--; step == 0 {
			return errCrash
		}
		return nil
	}
	if toBolt {
		_, err = o.ToBolt()
	} else {
		_, err = o.ToPostgres(t.Context())
	}
	if !errors.Is(err, errCrash) {
		must(t, err)
	}
	return err != nil
}

func TestMoves(t *testing.T) {
	const keys = 300
	c := &config.Config{Data: t.TempDir(), Store: config.StoreURL(testenv.Postgres(t).URL("postgres"))}
	fill(t, c, keys)
	t.Run("a crash at each step", func(t *testing.T) { survivesCrashes(t, c, keys) })
	t.Run("one heir", func(t *testing.T) { hasOneHeir(t, c, keys) })
}

func fill(t *testing.T, c *config.Config, keys int) {
	s, err := kv.OpenBolt(datadir.Database(c.Data), kv.BoltOptions{})
	must(t, err)
	must(t, errors.Join(s.Update(func(w kv.Writer) error {
		for i := range keys {
			w.Put(kv.Table(i%5), fmt.Append(nil, i), []byte{byte(i)})
		}
		return nil
	}), s.Close()))
}

// hasOneHeir finishes a move in one folder, after others have begun it.
func hasOneHeir(t *testing.T, c *config.Config, keys int) {
	const beforeSaving, beforeLeaving = 2, 3
	move(t, c, false, 0)
	drafted, stale := &config.Config{Data: t.TempDir(), Store: c.Store}, &config.Config{Data: t.TempDir(), Store: c.Store}
	move(t, drafted, true, beforeLeaving)
	move(t, stale, true, beforeSaving)
	fill(t, stale, keys) // as a restore to PostgreSQL leaves a folder's own database
	move(t, c, true, 0)
	for _, other := range []*config.Config{drafted, stale} {
		o, err := OpenOffline(t.Context(), other)
		must(t, err)
		_, err = o.ToBolt()
		must(t, o.Close())
		if err == nil || servable(t, other, keys) != 0 {
			t.Errorf("a second folder takes the metadata, with the error %v", err)
		}
	}
	if left, _ := filepath.Glob(datadir.Database(c.Data) + draftInfix + "*"); len(left) > 0 || servable(t, c, keys) != 1 {
		t.Errorf("the heir cannot be served, or has the drafts %q left", left)
	}
}

func survivesCrashes(t *testing.T, c *config.Config, keys int) {
	for step, more := 1, true; more; step++ {
		more = false
		for _, toBolt := range []bool{false, true} {
			if move(t, c, toBolt, step) {
				if more = true; servable(t, c, keys) > 1 {
					t.Fatalf("a crash before step %d leaves two copies to serve", step)
				}
				move(t, c, toBolt, 0)
			}
			if n := servable(t, c, keys); n != 1 || exists(witnessPath(c.Data)) == toBolt {
				t.Fatalf("after a move with a crash before step %d, %d copies can be served", step, n)
			}
		}
	}
}
