package nfs

import (
	"time"

	"github.com/terracefs/terrace/internal/nfs4"
)

// timedStep is step, told to Options.Timed.
func (c *compound) timedStep() nfs4.Status {
	if c.opts.Timed == nil {
		return c.step()
	}
	ahead, start := *c.r, time.Now()
	status := c.step()
	c.opts.Timed(ahead.Uint32(), uint32(status), time.Since(start))
	return status
}
