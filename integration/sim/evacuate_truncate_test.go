package sim

import (
	"errors"
	"testing"
)

func TestFailedTruncationInMidMoveLosesNothing(t *testing.T) {
	c := startCluster(t, longLease)
	cl, have := c.mount("gpu1", throughMDS), sample(100_000)
	f := c.datasynced(cl, "a", have, 0)
	c.midMove(c.openOn("a"), func() {
		c.onStep.Store(new(func(step string) error { return unless(step != "truncate", "the disk refuses") }))
		defer c.onStep.Store(nil)
		if f.Truncate(c.ctx, 10) == nil {
			c.must(errors.New("the truncation did not fail"))
		}
	})
	c.must(f.Close(c.ctx))
	c.finish()
	c.holds(c.mount("gpu2"), "a", have)
}
