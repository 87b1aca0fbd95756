package integration

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/integration/internal/lab"
	"github.com/terracefs/terrace/internal/testenv"
)

// TestLab checks the instruments that the other tests rely on, with no Terrace involved:
// knfsd hands out Flex Files layouts itself.
func TestLab(t *testing.T) {
	t.Parallel()
	lab.Run(t, lab.Options{Guests: 2}, func(t *testing.T, l *lab.Lab) {
		gpu1, gpu2 := l.Guest(1), l.Guest(2)
		gpu1.Export(t, "pnfs")
		mount := func(t *testing.T, g *lab.Guest, dir string) client {
			return client{g.Mount(t, gpu1.Address+":/nvme", dir), l}
		}
		near, far := mount(t, gpu1, "/mnt"), mount(t, gpu2, "/mnt")

		t.Run("counters tell LOCALIO from RPCs", func(t *testing.T) { checkCounters(t, near, far) })
		t.Run("scripts and jobs", func(t *testing.T) { checkScripts(t, gpu2) })
		t.Run("a partition", func(t *testing.T) {
			gpu2.Partition(t)
			if _, err := gpu1.Try(time.Minute, "timeout 1 bash -c ': </dev/tcp/"+gpu2.Address+"/7000'"); err == nil {
				t.Error("gpu1 reached gpu2")
			}
			gpu2.Heal(t)
			far.verifyDirect(t, "near", extent{1, counted})
		})
		t.Run("a power cut", func(t *testing.T) { checkPowerCut(t, gpu2) })
	})
}

const counted = 4 * mib

func checkCounters(t *testing.T, near, far client) {
	server, data := near.Guest, extent{1, counted}
	measure(t, near, server, func() { near.write(t, "near", data) }).wantLocalWrite(t)
	measure(t, near, server, func() { near.verifyDirect(t, "near", data) }).wantLocalRead(t)
	measure(t, far, server, func() { far.verify(t, "near", data) }).wantReadFromKnfsd(t, data.length)
	measure(t, far, server, func() { far.write(t, "far", data) }).wantWriteToKnfsd(t, data.length)

	far.writeAt(t, "far", 5, extent{2, 10})
	far.append(t, "far", extent{3, 1001})
	near.verifyDirect(t, "far", extent{1, 5}, extent{2, 10}, extent{1, data.length - 15}, extent{3, 1001})
	if got := near.stat(t, "near", "%s"); got != "4194304" {
		t.Errorf("size %s", got)
	}
}

func checkScripts(t *testing.T, g *lab.Guest) {
	const odd = `it's "$HOME" \n`
	out, err := g.Try(time.Minute, lab.Command("echo", odd)+" >&2; (exit 3) | cat; echo unreached")
	if out != odd || !errors.Is(err, lab.ExitError(3)) {
		t.Errorf("a failing script gave %q, %v", out, err)
	}
	if _, err := g.Try(time.Second, "sleep 600"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a slow script gave %v", err)
	}
	job := g.Start(t, "sleeper", "sleep 601 & echo $!; wait")
	job.Await(t, "\n", 1)
	job.Kill(t)
	child := strings.TrimSpace(job.Output(t))
	testenv.Eventually(t, "the job's child to die", func() bool {
		return g.Run(t, "cat /proc/"+child+"/cmdline 2>/dev/null || true") == ""
	})
}

func checkPowerCut(t *testing.T, g *lab.Guest) {
	job := g.Start(t, "doomed", "sleep 600")
	g.Run(t, "echo kept >/nvme/synced; sync; echo lost >/nvme/unsynced")
	g.Kill(t)
	if !job.Exited() {
		t.Error("a job outlived its guest")
	}
	g.Boot(t)
	if got := g.Run(t, "cat /nvme/synced; cat /nvme/unsynced 2>/dev/null || true"); got != "kept" {
		t.Errorf("the disk holds %q, want only what was synced", got)
	}
}
