package server_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/schedule"
	"github.com/terracefs/terrace/internal/testenv"
)

const alsoOnNAS = "objectives: [{name: a, place_on: nas}]"

func (c *cluster) expectStates(files []report.Casualty, want ...string) {
	c.t.Helper()
	var got []string
	for _, f := range files {
		got = append(got, f.Path+" "+f.State)
	}
	if !slices.Equal(got, want) {
		c.t.Fatalf("got %q, want %q", got, want)
	}
}

func (c *cluster) status() report.Status {
	c.t.Helper()
	status, err := c.client.Status(c.t.Context())
	c.Must(err)
	return status
}

func every(t *testing.T, line string) *schedule.Schedule {
	when, err := schedule.Parse(line)
	if err != nil {
		t.Fatal(err)
	}
	return when
}

func TestLossOfAVolumeAndRecovery(t *testing.T) {
	c, ctx := newCluster(t), t.Context()
	c.apply(alsoOnNAS)
	for _, name := range []string{"copied", "rewritten", "elsewhere", "open"} {
		c.Write("/ai/d/"+name, "gpu1", "old")
	}
	c.settle()
	c.setDown("nas", true)
	c.Write("/ai/d/rewritten", "gpu1", "newer")
	c.Write("/ai/d/elsewhere", "gpu2", "newer")
	c.Write("/ai/d/only", "gpu1", "newer")
	c.Begin("/ai/d/open", "gpu1", "newer")

	for _, name := range []string{"gpu1", "gpu9"} {
		if _, err := c.client.Lose(ctx, name, false); !errors.As(err, new(report.InputError)) {
			t.Fatalf("losing %s: %v", name, err)
		}
	}
	c.setDown("gpu1", true)
	loss, err := c.client.Lose(ctx, "gpu1", false)
	c.Must(err)
	c.expectStates(loss.Files, "/ai/d/only lost", "/ai/d/open recoverable", "/ai/d/rewritten recoverable")

	// The verdict outlasts a restart, and the volume's return.
	c.stop()
	c.disks["gpu1"].SetDown(false)
	c.start()
	if state := c.status().Volumes[0].State; state != report.Lost {
		t.Fatalf("gpu1 is %s", state)
	}
	listed, err := c.client.Recoverable(ctx, "/ai/d")
	c.Must(err)
	c.expectStates(listed.Files, "/ai/d/elsewhere intact", "/ai/d/only lost", "/ai/d/open recoverable", "/ai/d/rewritten recoverable")
	done, err := c.client.Recover(ctx, "/ai/d", false)
	c.Must(err)
	c.expectStates(done.Files, "/ai/d/elsewhere intact", "/ai/d/only lost", "/ai/d/open recovered", "/ai/d/rewritten recovered")
	c.Expect("/ai/d/elsewhere", "gpu2", "newer")
	done, err = c.client.Recover(ctx, "/ai/d/elsewhere", true)
	c.Must(err)
	c.expectStates(done.Files, "/ai/d/elsewhere recovered")

	c.setDown("nas", false)
	c.settle()
	for _, name := range []string{"copied", "rewritten", "elsewhere", "open"} {
		c.Expect("/ai/d/"+name, "nas", "old")
	}
	c.sound()
}

func TestLossStartsRepairAtOnce(t *testing.T) {
	c := newCluster(t)
	c.apply("objectives: [{name: a, copies: 2}]")
	c.Write("/ai/a", "gpu1", "bytes")
	c.settle()
	loss, err := c.client.Lose(t.Context(), "gpu1", true)
	c.Must(err)
	c.expectStates(loss.Files)
	c.settle()
	c.Expect("/ai/a", "gpu2 nas", "bytes")
}

func TestScrubRecordsMarksAndRepairs(t *testing.T) {
	c := newCluster(t)
	c.apply("objectives: [{name: a, path: /ai/two, place_on: [gpu1, nas]}]")
	for _, path := range []string{"/ai/two/a", "/ai/two/b", "/ai/one"} {
		c.Write(path, "gpu1", path)
	}
	c.settle()
	scrub := func(path string) report.Scrub {
		result, err := c.client.Scrub(t.Context(), path)
		c.Must(err)
		return result
	}
	if r := scrub(""); r.Files != 3 || r.Copies != 5 || r.Recorded != 1 || len(r.Damaged) != 0 || c.Inode("/ai/one").Checksum == 0 {
		t.Fatalf("the first scrub: %+v", r)
	}
	c.disks["nas"].Corrupt(c.Copy("/ai/two/a", "nas").Object)
	c.Must(c.disks["gpu1"].Remove(t.Context(), c.Copy("/ai/two/b", "gpu1").Object))
	c.Scribble(c.Copy("/ai/one", "gpu1"), "/ai/ONE")
	c.expectStates(scrub("/ai/two").Damaged, "/ai/two/a repairable", "/ai/two/b repairable")
	c.settle()
	c.expectStates(scrub("").Damaged, "/ai/one lost")
	c.Expect("/ai/two/a", "gpu1 nas", "/ai/two/a")
	c.Expect("/ai/two/b", "gpu1 nas", "/ai/two/b")

	// A copy that an admin has put right counts again.
	c.Scribble(c.Copy("/ai/one", "gpu1"), "/ai/one")
	c.expectStates(scrub("").Damaged)
	c.Expect("/ai/one", "gpu1", "/ai/one")
	c.sound()

	c.setDown("nas", true)
	if r := scrub(""); r.Unread != 2 || len(r.Damaged) != 0 {
		t.Errorf("with a volume down: %+v", r)
	}
}

func TestScrubRunsOnItsSchedule(t *testing.T) {
	c := newCluster(t, func(c *config.Config) { c.Scrub.Schedule = every(t, "@every 1s") })
	c.Write("/ai/a", "gpu1", "bytes")
	c.Scribble(c.Copy("/ai/a", "gpu1"), "by")
	testenv.Eventually(t, "a warning", func() bool { return strings.Contains(fmt.Sprint(c.status().Warnings), "scrub found damage") })
	if on := c.On("/ai/a"); on != "gpu1!" {
		t.Errorf("the file is on %q", on)
	}
}
