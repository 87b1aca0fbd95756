package bench

import (
	"fmt"
	"testing"

	"github.com/terracefs/terrace/client"
)

// BenchmarkConnections has one session read streams, as a mount does with nconnect and without.
func BenchmarkConnections(b *testing.B) {
	_, address, _ := runMDS(b)
	over := func(connections int) *nfsServer {
		c, err := client.Dial(b.Context(), address, "ai", client.Options{ThroughServer: true, Connections: connections})
		must(b, err)
		b.Cleanup(func() { must(b, c.Close()) })
		return &nfsServer{b, fmt.Sprint("nconnect=", connections), []*client.Client{c}}
	}
	one := over(1)
	compare(b, row{work: over(4).streamReads(), peer: side{name: one.name, run: one.readStreams}, amount: float64(*largeMiB), unit: "MiB", target: 1})
}
