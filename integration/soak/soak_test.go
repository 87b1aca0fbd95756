package soak

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/testenv"
)

var length = flag.Duration("soak", 0, "how long to keep the load up")

// TestSoak restarts the mds only in the first third, since a restart would hide a leak. Movers and
// volumes come and go throughout, but for one mover, which lives from start to end.
func TestSoak(t *testing.T) {
	if *length == 0 {
		t.Skip("give -soak 20m, or run `make soak`")
	}
	seed := testenv.Seed(t)
	s := newSite(t)
	ctx, stop := context.WithTimeout(t.Context(), *length)
	defer stop()

	var load sync.WaitGroup
	users := []*user{s.s3User("s3", seed)}
	for i := range 4 {
		users = append(users, s.nfsUser(fmt.Sprint("user", i), seed+1+uint64(i)))
	}
	for _, u := range users {
		load.Go(func() {
			if err := u.work(ctx); err != nil {
				t.Errorf("%s: %v", u.name, err)
				stop()
			}
		})
	}
	gauges := newGauges(s)
	load.Go(func() { gauges.watch(ctx, *length/240) })
	defer load.Wait()
	defer stop()
	disturb(ctx, s, rand.New(rand.NewPCG(seed, 0)))
	load.Wait()
	if t.Failed() {
		return
	}

	s.must("wait", "/data", "--timeout", "5m")
	for _, u := range users {
		if err := u.verifyAll(); err != nil {
			t.Errorf("%s: %v", u.name, err)
		}
		t.Logf("%s made %d calls, and keeps %d files", u.name, u.calls, len(u.files))
	}
	t.Log(s.must("check"), s.must("scrub"))
	gauges.requireFlat(t)
}

func disturb(ctx context.Context, s *site, rng *rand.Rand) {
	restarts := []func(){
		func() { s.restartMDS(syscall.SIGKILL) },
		func() { s.restartMDS(syscall.SIGTERM) },
	}
	others := []func(){
		func() { s.restartMover(syscall.SIGKILL) },
		func() { s.restartMover(syscall.SIGTERM) },
		func() { s.sideline("pause", fmt.Sprint("gpu", 1+rng.IntN(2)), "--for", "1m") },
		func() { s.sideline("drain", fmt.Sprint("gpu", 1+rng.IntN(2))) },
		func() { s.must("stage", "/data/user0/cold", "--on", "scratch", "--for", "10s") },
	}
	start, counts := time.Now(), [2]int{}
	for turn := 0; nap.Sleep(ctx, *length/80); turn++ {
		if turn%2 == 0 && time.Since(start) < *length/3 {
			restarts[counts[0]%len(restarts)]()
			counts[0]++
		} else {
			others[counts[1]%len(others)]()
			counts[1]++
		}
	}
	s.t.Logf("%d restarts of the mds, and %d other disturbances", counts[0], counts[1])
}
