package mover_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/terracefs/terrace/internal/bubble"
	"github.com/terracefs/terrace/internal/job"
	"github.com/terracefs/terrace/internal/mover"
	"github.com/terracefs/terrace/internal/rig"
)

// stoppedMeanwhile stops its mover while the first jobs are on their way there.
type stoppedMeanwhile struct {
	job.Coordinator
	stop context.CancelFunc
}

func (c stoppedMeanwhile) Lease(ctx context.Context, req job.Request) (job.Grant, error) {
	grant, err := c.Coordinator.Lease(ctx, req)
	if len(grant.Jobs) > 0 {
		c.stop()
		return job.Grant{}, ctx.Err()
	}
	return grant, err
}

func TestStoppedMoverGivesBackAGrantThatItNeverGot(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s := newSite(t, nil)
		s.Write("/ai/a", "gpu1", strings.Repeat("x", mib))
		ctx, stop := context.WithCancel(t.Context())
		first := mover.New(mover.Options{Coordinator: stoppedMeanwhile{s.engine, stop}, Name: "first", OpenLocal: nothingLocal, Log: rig.Quiet})
		s.Must(first.Run(ctx))

		s.startMover("second", 1)
		time.Sleep(10 * time.Second) // of a lease of 30
		if synctest.Wait(); !s.copied("/ai/a") {
			t.Errorf("the job is still the first mover's: %+v", s.engine.Jobs(0))
		}
	})
}
