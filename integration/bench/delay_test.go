//go:build guest

package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	guests "github.com/terracefs/terrace/integration/internal/cluster"
	"github.com/terracefs/terrace/integration/internal/lab"
	"github.com/terracefs/terrace/integration/internal/remote"
	"github.com/terracefs/terrace/internal/testenv"
)

const (
	closes      = 10
	delayTarget = 2 * time.Second
)

// TestCopyDelay times from before a guest's close(2) until the file's copy is on the NAS, which bounds when it began.
func TestCopyDelay(t *testing.T) {
	guests.Run(t, guests.Options{Hosts: 1, NAS: true}, func(t *testing.T, c *guests.Cluster) {
		c.Start(t)
		testenv.Eventually(t, "the volumes to be up", func() bool { return !strings.Contains(c.Get(t, c.API()+"/v1/volumes"), `"down"`) })
		g := c.Guest(1)
		c.Mount(t, g, "/mnt")
		c.Apply(t, "{name: safe, durability: 6}")
		g.Start(t, "remoted", lab.Command(c.BuildForGuests(t, "./integration/internal/remote/remoted"), g.Address)).Await(t, "listening", 1)
		host, err := remote.Dial(g.Address)
		if err != nil {
			t.Fatal(err)
		}
		for _, way := range []struct {
			name  string
			flags int
		}{{"a new file", unix.O_CREAT}, {"an overwritten one", unix.O_TRUNC}, {"one that is appended to", unix.O_APPEND}} {
			var delays []time.Duration
			for i := range closes {
				f, err := host.In("/mnt").Open(fmt.Sprint(i), unix.O_WRONLY|way.flags, 0o644)
				if err == nil {
					err = f.Write(0, make([]byte, 64<<10))
				}
				began := time.Now()
				if err == nil {
					err = f.Close()
				}
				if err != nil {
					t.Fatalf("writing %s: %v", way.name, err)
				}
				c.Get(t, fmt.Sprint(c.API(), "/v1/wait?safe=true&timeout=20s&path=/ai/", i))
				if delays = append(delays, time.Since(began).Round(time.Millisecond)); !c.Where(t, fmt.Sprint("/ai/", i)).Safe {
					t.Fatalf("%s was not copied", way.name)
				}
			}
			slices.Sort(delays)
			verdict := map[bool]string{true: "met", false: "MISSED"}[delays[closes-1] <= delayTarget]
			fmt.Printf("From close(2) to a finished copy, %s: median %v, longest %v (target %v: %s)\n",
				way.name, delays[closes/2], delays[closes-1], delayTarget, verdict)
		}
	})
}
