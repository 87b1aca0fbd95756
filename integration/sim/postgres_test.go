package sim

import (
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/metastore"
	"github.com/terracefs/terrace/internal/testenv"
)

// onPostgres gives a cluster a database of its own, from its next start.
func (c *cluster) onPostgres(pg *testenv.PostgresServer) *cluster {
	c.config.Store = config.StoreURL(pg.NewDatabase(c.t))
	return c
}

// TestOnPostgres runs the model test, and the crashes of one story. TERRACE_LONG=1 makes both as large
// as they are on bbolt.
func TestOnPostgres(t *testing.T) {
	t.Parallel()
	pg, seed := testenv.Postgres(t), testenv.Seed(t)
	steps, told, quota := 250, stories[:1], 1
	if os.Getenv("TERRACE_LONG") == "1" {
		steps, told, quota = 1500, stories, minCrashes/len(stories)+1
	}
	t.Run("model", func(t *testing.T) {
		c := startModel(newCluster(t, longLease).onPostgres(pg))
		clients := c.mountAll()
		m := newModel(c, clients, "tree", rand.New(rand.NewPCG(seed, 0)))
		c.must(m.run(steps, slices.Concat(fileOperations, moves, faults)))
		c.conclude(clients, m)
	})
	for _, s := range told {
		t.Run(s.name, func(t *testing.T) {
			var count tally
			startSweep(newCluster(t, longLease).onPostgres(pg), s, true, rand.New(rand.NewPCG(seed, 1)), &count).run(quota)
			if count.byStep["commit"] == 0 || count.byStep["commit done"] == 0 {
				t.Errorf("no crash came before, or none after, a commit: %v", count.byStep)
			}
		})
	}
	t.Run("migration", func(t *testing.T) { outlastsMigrations(t, pg) })
	t.Run("outage", func(t *testing.T) { outlastsOutage(t, pg) })
}

// outlastsMigrations writes by one handle, there and back.
func outlastsMigrations(t *testing.T, pg *testenv.PostgresServer) {
	c := startCluster(t, longLease)
	cl := c.mount("gpu1")
	f, err := cl.Open(c.ctx, "a", os.O_RDWR|os.O_CREATE, 0o644)
	c.must(err)
	c.must(f.WriteAt(c.ctx, []byte("0"), 0))
	c.onPostgres(pg)
	for i, back := range []bool{false, true} {
		c.stop()
		db, err := metastore.OpenOffline(c.ctx, &c.config)
		c.must(err)
		if back {
			_, err = db.ToBolt()
			c.config.Store = ""
		} else {
			_, err = db.ToPostgres(c.ctx)
		}
		c.must(errors.Join(err, db.Close()))
		c.must(c.start())
		c.must(errors.Join(f.WriteAt(c.ctx, []byte{'1' + byte(i)}, int64(1+i)), f.Sync(c.ctx)))
	}
	c.must(f.Close(c.ctx))
	c.holds(cl, "a", []byte("012"))
	c.finish()
}

// outlastsOutage keeps the database away for longer than a client's lease.
func outlastsOutage(t *testing.T, pg *testenv.PostgresServer) {
	const lease = 2 * time.Second
	c := newCluster(t, lease).onPostgres(pg)
	c.must(c.start())
	c.await(c.volumesDown)
	cl := c.mount("gpu1")
	f, err := cl.Open(c.ctx, "a", os.O_RDWR|os.O_CREATE, 0o644)
	c.must(err)
	c.must(f.WriteAt(c.ctx, []byte("before"), 0))
	pg.Crash()
	time.Sleep(5 * lease / 2) // the length of the fault
	pg.Start()
	c.must(f.WriteAt(c.ctx, []byte(" and after"), 6))
	c.must(f.Close(c.ctx))
	c.holds(cl, "a", []byte("before and after"))
	if strings.Contains(c.log.String(), "its lease lapsed") {
		t.Error("the client lost its state")
	}
	c.finish()
}
