package sim

import (
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/testenv"
)

// onPostgres gives a cluster that has yet to start a database of its own.
func (c *cluster) onPostgres(pg *testenv.PostgresServer) *cluster {
	c.config.Store = config.StoreURL(pg.NewDatabase(c.t))
	return c
}

// TestOnPostgres runs the model test, and the crashes of one story. TERRACE_LONG=1 makes both as large
// as they are on bbolt.
func TestOnPostgres(t *testing.T) {
	t.Parallel()
	pg, seed := testenv.Postgres(t), pickSeed(t)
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
}
