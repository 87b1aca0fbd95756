package mover_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/bubble"
	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/mover"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

// startCrew runs one mover for two sites, which stand for two groups.
func startCrew(t *testing.T, jobs int, first, second *site, through job.Coordinator) *mover.Crew {
	volumes, err := first.engine.Volumes(t.Context())
	first.Must(err)
	crew := mover.NewCrew(mover.Options{
		Coordinator: first.engine, Jobs: jobs, OpenLocal: nothingLocal, Log: rig.Quiet,
		Open: func(spec tiers.Spec, marker tiers.Marker) (tiers.Volume, error) {
			if marker.Cluster == volumes[0].Marker.Cluster {
				return first.disks[spec.Name], nil
			}
			return second.disks[spec.Name], nil
		},
	}, func(context.Context) (map[string]job.Coordinator, error) {
		return map[string]job.Coordinator{"east": through}, nil
	})
	var running sync.WaitGroup
	running.Go(func() { _ = crew.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return crew
}

func TestCrewKeepsToOneLimitOverAllGroups(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		const files, limit = 20, 8
		sites, release := []*site{newSite(t, nil), newSite(t, nil)}, make(chan struct{})
		var atOnce atomic.Int32
		for _, s := range sites {
			for i := range files {
				s.Write(fmt.Sprint("/ai/", i), "gpu1", "bytes")
			}
			s.disks["nas"].SetHook(func(op string, _ uint64) error {
				if op == "put" {
					atOnce.Add(1)
					<-release
				}
				return nil
			})
		}
		crew := startCrew(t, limit, sites[0], sites[1], sites[1].engine)
		time.Sleep(time.Second)
		if got := atOnce.Load(); got != limit {
			t.Errorf("%d copies run at once", got)
		}
		close(release)
		testenv.Eventually(t, "the copies", func() bool { return crew.Status().Done == 2*files })
		if status := crew.Status(); status.Failed != 0 || len(crew.Jobs()) != 2*files || !sites[1].copied("/ai/0") {
			t.Errorf("the mover says %+v", status)
		}
	})
}

// deaf is a server that hands out jobs, and then never hears of their end.
type deaf struct{ job.Coordinator }

func (deaf) Report(ctx context.Context, _ job.Result) (job.Verdict, error) {
	<-ctx.Done()
	return job.Unknown, ctx.Err()
}

func TestSilentGroupHoldsUpNoOther(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		first, second := newSite(t, nil), newSite(t, nil)
		second.Write("/ai/stuck", "gpu1", "bytes")
		crew := startCrew(t, 1, first, second, deaf{second.engine})
		testenv.Eventually(t, "the job that never ends", func() bool { return crew.Status().Running == 1 })
		first.Write("/ai/a", "gpu1", "bytes")
		testenv.Eventually(t, "the other group's copy", func() bool { return first.copied("/ai/a") })
	})
}
