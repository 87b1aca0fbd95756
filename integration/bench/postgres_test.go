package bench

import (
	"fmt"
	"testing"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

// creating times the writing of new small files, a folder for each thread.
func (c *cluster) creating(name string) (_ side, made *int) {
	s, made := dialServer(c.b, name, c.mds.NFSAddr.String(), "ai"), new(int)
	for i := range smallThreads {
		must(c.b, s.client(i).Mkdir(fmt.Sprint(i), 0o755))
	}
	return side{name: name, finish: c.settle, run: func() {
		inParallel(c.b, smallThreads, *smallFiles, func(i int) error {
			return s.client(i).WriteFile(fmt.Sprint(i%smallThreads, "/", *made+i), noise[:smallSize], 0o644)
		})
		*made += *smallFiles
	}}, made
}

func BenchmarkPostgres(b *testing.B) {
	pg := testenv.Postgres(b)
	shared := startClusterOn(b, config.StoreURL(pg.URL("postgres")), "objectives: []", folder(b, "near", tiers.NVMe))
	work, made := shared.creating("PostgreSQL")
	peer, _ := startCluster(b, "objectives: []", folder(b, "near", tiers.NVMe)).creating("bbolt")
	before := shared.mds.DatabaseCalls()
	compare(b, row{work: work, peer: peer, amount: float64(*smallFiles), unit: "files", target: 0.5})
	fmt.Printf("  database calls per file: %.3f\n", float64(shared.mds.DatabaseCalls()-before)/float64(*made))
	fmt.Printf("  bytes per file in the records and their index: %s\n",
		pg.SQL(fmt.Sprint("SELECT pg_total_relation_size('terrace.records') / ", *made)))
}
