package tiers_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/bubble"
	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/tiers"
)

// poolRig is a pool on a volume in memory, with the record that the mds would keep.
type poolRig struct {
	*tiers.Pool
	volume *memvol.Volume
	member *tiers.Member

	mu        sync.Mutex
	reserved  uint64
	batches   []int
	abandoned []uint64
}

func newPoolRig(t *testing.T, v *memvol.Volume) *poolRig {
	r := &poolRig{volume: v, member: newSet(t, nil).Add(1, tiers.Spec{Name: "vol1"}, v, false)}
	r.Pool = tiers.NewPool(tiers.PoolOptions{
		Member: r.member,
		Reserve: func(n int) (ids []uint64, _ error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.batches = append(r.batches, n)
			for range n {
				r.reserved++
				ids = append(ids, r.reserved)
			}
			return ids, nil
		},
		Abandon: func(ids []uint64) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.abandoned = append(r.abandoned, ids...)
		},
	})
	t.Cleanup(r.Close)
	return r
}

func TestPoolGrowsWithDemand(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		v := memvol.New()
		v.SetHook(func(string, uint64) error {
			time.Sleep(time.Millisecond)
			return nil
		})
		r := newPoolRig(t, v)
		elapse(time.Minute)
		if n := len(v.IDs()); n != 8 {
			t.Fatalf("an idle pool has %d files", n)
		}
		taken := make(map[uint64]bool)
		for range 2500 {
			b, err := r.Take(t.Context())
			must(t, err)
			if taken[b.ID] {
				t.Fatalf("%d was handed out twice", b.ID)
			}
			taken[b.ID] = true
			_, err = v.ClientCommit(b.Handle, b.Owner, b.Owner)
			must(t, err)
		}
		elapse(time.Minute)
		r.Close()
		if left := len(v.IDs()) - len(taken); left <= 512 || left > 1024 || len(r.batches) > 20 {
			t.Errorf("%d in stock after batches of %v", left, r.batches)
		}
	})
}

func TestPoolFailsWithTheCauseAndRecovers(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		v := memvol.New()
		v.SetDown(true)
		r := newPoolRig(t, v)
		_, err := r.Take(t.Context())
		wantError(t, err, tiers.ErrUnreachable)

		v.SetCapacity(0)
		v.SetDown(false)
		elapse(time.Minute)
		_, err = r.Take(t.Context())
		wantError(t, err, tiers.ErrFull)

		v.SetCapacity(1 << 20)
		elapse(6 * time.Second)
		v.SetDown(true)
		b, err := r.Take(t.Context()) // from stock, without the volume
		must(t, err)
		r.member.SetLost(true)
		_, err = r.Take(t.Context())
		wantError(t, err, tiers.ErrUnreachable)

		r.Close()
		accounted := slices.Sorted(slices.Values(slices.Concat(v.IDs(), r.abandoned)))
		if n := len(slices.Compact(accounted)); n != int(r.reserved) || slices.Contains(r.abandoned, b.ID) || len(r.batches) > 25 {
			t.Errorf("%d of %d ids were made or abandoned, in %d tries", n, r.reserved, len(r.batches))
		}
	})
}

func TestReturnedFileGoesToAWaiter(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		v := memvol.New()
		v.SetHook(func(op string, _ uint64) error {
			if op == "create" {
				<-t.Context().Done()
			}
			return nil
		})
		r := newPoolRig(t, v)
		spare := tiers.Backing{Object: tiers.Object{ID: 99}, Owner: 7}
		time.AfterFunc(time.Second, func() { r.Return(spare) })
		if b, err := r.Take(t.Context()); b != spare || err != nil {
			t.Fatalf("got %+v, %v", b, err)
		}
	})
}

func TestFreshOwnerIsNeitherTheReaderNorTheOld(t *testing.T) {
	owners := tiers.OwnerRange{First: 100, Count: 3}
	for range 100 {
		if a, b := owners.Fresh(101), owners.Fresh(102); a != 102 || b != 101 || owners.Reader() != 100 {
			t.Fatalf("got %d and %d", a, b)
		}
	}
}
