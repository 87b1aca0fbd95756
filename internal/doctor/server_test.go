package doctor_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/bubble"
	"github.com/terracefs/terrace/internal/exam"
	"github.com/terracefs/terrace/internal/tiers"
)

// mendable is an export that is insecure until it is fixed. Examining it takes a while.
type mendable struct {
	slowVolume
	takes time.Duration
	fixed *atomic.Bool
}

func (v mendable) Examine(context.Context, exam.Probe) (exam.Volume, error) {
	v.examined.Add(1)
	found := exam.Volume{AnyPort: new(!v.fixed.Load()), Squashed: new(false)}
	time.Sleep(v.takes)
	return found, nil
}

func newMendable(t *testing.T, takes time.Duration) (*clinic, mendable) {
	mds, v := newClinic(t), mendable{slowVolume{examined: new(atomic.Int32)}, takes, new(atomic.Bool)}
	mds.Patience = 0
	mds.set.Add(1, tiers.Spec{Name: "gpu1", URL: "nfs://gpu1/nvme"}, v, true)
	mds.set.Settle(t.Context())
	return mds, v
}

func TestAskingAgainAndAgainSetsOffFewProbes(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		mds, v := newMendable(t, 100*time.Millisecond)
		start := time.Now()
		var callers sync.WaitGroup
		for range 5 {
			callers.Go(func() {
				for time.Since(start) < time.Minute {
					mds.diagnose().has("problem exports gpu1")
				}
			})
		}
		callers.Wait()
		if n := v.examined.Load(); n > 10+60/5+1 {
			t.Errorf("%d examinations in a minute", n)
		}
	})
}

func TestAFixShowsThoughARunIsUnderWay(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		mds, v := newMendable(t, 2*time.Second)
		go mds.diagnose()
		time.Sleep(time.Second)
		v.fixed.Store(true)
		mds.diagnose().has("ok exports gpu1")
	})
}

func TestALateCallerIsAnsweredInTime(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		mds, hung := newClinic(t), slowVolume{examined: new(atomic.Int32), release: make(chan struct{})}
		mds.Patience = 0
		for id := range uint32(256) { // two rounds, which is all the time that a run has
			mds.set.Add(id+1, tiers.Spec{Name: "gpu1", URL: "nfs://gpu1/nvme"}, hung, true)
		}
		mds.set.Settle(t.Context())
		go mds.diagnose()
		time.Sleep(time.Second)
		asked := time.Now()
		mds.diagnose().has("problem volumes gpu1")
		if took := time.Since(asked); took > 25*time.Second {
			t.Errorf("it took %v", took)
		}
		close(hung.release)
		mds.diagnose() // so that no run outlives the test
	})
}
