package namespace

import (
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/postgres"
	"github.com/terracefs/terrace/internal/testenv"
)

func TestTreeOnPostgres(t *testing.T) {
	t.Parallel()
	seat, err := postgres.Take(t.Context(), postgres.Options{URL: testenv.Postgres(t).URL("postgres"), Holder: "test", Lease: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	store, err := kv.OpenRemote(seat, kv.RemoteOptions{LogLimit: 4 << 10, CacheSize: 64 << 10})
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	behavesLikeTheKernel(t, store)
}
