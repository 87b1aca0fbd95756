package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/terracefs/terrace/integration/internal/cluster"
	"github.com/terracefs/terrace/internal/testenv"
)

func TestMoverOpensItsHostsVolume(t *testing.T) {
	t.Parallel()
	cluster.Run(t, cluster.Options{Hosts: 1, NAS: true, NoMover: true}, func(t *testing.T, cl *cluster.Cluster) {
		c, host, data := start(t, cl), cl.Guest(1), extent{1, 32 * mib}
		gpu1 := c.mount(t, host, "/mnt")
		gpu1.write(t, "model", data)

		mover := c.StartMover(t, host)
		local := []string{"gpu1"}
		testenv.Eventually(t, "the mover, and then the mds, to list gpu1 as local", func() bool {
			movers := c.Status(t).Movers
			return slices.Equal(c.MoverStatus(t, mover).LocalVolumes, local) &&
				len(movers) == 1 && movers[0].Host == "gpu1" && slices.Equal(movers[0].LocalVolumes, local)
		})

		before := host.Knfsd(t)
		c.Apply(t, "{name: out, path: /ai/model, confine_to: filer}")
		c.awaitCopies(t, "model", "filer")
		c.Apply(t, "{name: back, path: /ai/model, confine_to: gpu1}")
		c.awaitCopies(t, "model", "gpu1")
		if served := host.Knfsd(t).Since(before); served.BytesRead+served.BytesWritten > housekeeping {
			t.Errorf("the mover went through knfsd: %+v", served)
		}
		c.bypassingMDS(t, gpu1, host, func() { gpu1.verifyDirect(t, "model", data) }).wantLocalRead(t)

		testenv.Eventually(t, "the mover to count both jobs", func() bool { return c.MoverStatus(t, mover).Done >= 2 })
		if status := c.MoverStatus(t, mover); status.Failed != 0 || status.BytesMoved < 2*data.length {
			t.Errorf("the mover reports %+v", status)
		}
		if jobs := c.Get(t, mover.API+"/v1/jobs"); !strings.Contains(jobs, "/ai/model") {
			t.Errorf("the mover's jobs do not name the file: %s", jobs)
		}
	})
}

func TestUnreachableVolumeDoesNotStopTheStart(t *testing.T) {
	t.Parallel()
	cluster.Run(t, cluster.Options{Hosts: 2}, func(t *testing.T, cl *cluster.Cluster) {
		c, silent := terrace{cl}, cl.Guest(2)
		silent.Partition(t)
		c.Start(t)
		testenv.Eventually(t, "gpu1 to be up, and gpu2 down with a reason", func() bool {
			status := c.Status(t)
			return status.Volume("gpu1").State == "up" && status.Volume("gpu2").State == "down" && status.Volume("gpu2").Error != ""
		})
		gpu1 := c.mount(t, c.Guest(1), "/mnt")
		c.writeOnOwnHost(t, gpu1, gpu1.Guest, "early", extent{1, mib}).wantLocalWrite(t)

		silent.Heal(t)
		testenv.Eventually(t, "gpu2 to be up", func() bool { return c.Status(t).Volume("gpu2").State == "up" })
		gpu2 := c.mount(t, silent, "/mnt")
		gpu2.verify(t, "early", extent{1, mib})
		c.writeOnOwnHost(t, gpu2, silent, "late", extent{2, mib}).wantLocalWrite(t)
	})
}
