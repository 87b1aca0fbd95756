package policies

import (
	"math"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/tiers"
)

// Loads returns what this engine has on each volume and asks of it, for the other servers that use them.
// It reads only memory, and is up to a tick old.
func (e *Engine) Loads() map[namespace.VolumeID]tiers.Load {
	loads := make(map[namespace.VolumeID]tiers.Load)
	for id, usage := range e.volumes.current.Load().usage {
		load := tiers.Load{Bytes: usage.Bytes + usage.Slack, Garbage: usage.Garbage, Wanted: e.evictor.unmet(id)}
		if load.Incoming, _ = e.queue.load(id); e.bandwidth(id) > 0 && e.queue.draws(id) {
			load.Busy = 1
		}
		if load != (tiers.Load{}) {
			loads[id] = load
		}
	}
	return loads
}

// portion returns the part of some bytes that falls to a server which holds own, where the others hold theirs.
func portion(bytes, own, theirs int64) int64 {
	if bytes <= 0 || theirs <= 0 {
		return bytes
	}
	return int64(math.Ceil(float64(bytes) * float64(own) / float64(own+theirs)))
}
