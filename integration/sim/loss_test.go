package sim

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/report"
)

// replacements give the file "a" new bytes, durably, and leave it open.
var replacements = map[string]func(*cluster, *client) *nfs4client.File{
	"rewrite": func(c *cluster, cl *client) *nfs4client.File { return c.datasynced(cl, "a", sample(300), 4900) },
	"overwrite": func(c *cluster, cl *client) *nfs4client.File {
		f := c.open(cl, "a", os.O_RDWR|os.O_CREATE|os.O_TRUNC)
		c.must(errors.Join(f.WriteAt(c.ctx, sample(300), 0), f.Datasync(c.ctx)))
		return f
	},
	"rename over": func(c *cluster, cl *client) *nfs4client.File {
		f := c.datasynced(cl, "draft", sample(300), 0)
		c.must(cl.Rename(c.ctx, "draft", "a"))
		return f
	},
}

func TestLostVolume(t *testing.T) {
	bothPaths(t, func(t *testing.T, path option) {
		for name, replace := range replacements {
			for _, stillOpen := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s, still open %t", name, stillOpen), func(t *testing.T) {
					t.Parallel()
					testLoss(startCluster(t, longLease), path, replace, stillOpen)
				})
			}
		}
	})
}

func testLoss(c *cluster, path option, replace func(*cluster, *client) *nfs4client.File, stillOpen bool) {
	c.apply("place_on: filer")
	writer, other := c.mount("gpu1", path), c.mount("gpu2")
	c.must(errors.Join(writer.WriteFile(c.ctx, "a", sample(5000)), writer.WriteFile(c.ctx, "safe", sample(700))))
	c.awaitCopies("a", "gpu1", "filer")
	c.awaitCopies("safe", "gpu1", "filer")
	c.holds(other, "a", sample(5000))
	safeAt := c.stat(other, "a").Mtime

	release := c.refuse("put") // the new version never becomes safe
	f := replace(c, writer)
	if !stillOpen {
		c.must(f.Close(c.ctx))
		c.awaitCopies("a", "gpu1")
	}
	reading := c.open(other, "a", os.O_RDONLY)
	c.setDown("gpu1", true)
	loss, err := c.Lose(c.ctx, "gpu1", false)
	if c.must(err); len(loss.Files) != 1 || loss.Files[0].Path != share+"/a" || loss.Files[0].State != report.Recoverable {
		c.t.Fatalf("the loss cost %+v", loss.Files)
	}
	release()

	_, err = other.ReadFile(c.ctx, "a")
	c.fails("opening the lost file", err, nfs4.ErrIO)
	_, err = reading.ReadAll(c.ctx)
	c.fails("reading the lost file", err, nfs4.ErrIO)
	if stillOpen {
		c.fails("writing the lost file", errors.Join(f.WriteAt(c.ctx, sample(10), 0), f.Close(c.ctx)), nfs4.ErrIO)
	}
	c.holds(other, "safe", sample(700))

	recovery, err := c.Recover(c.ctx, share+"/a", false)
	if c.must(err); len(recovery.Files) != 1 || recovery.Files[0].State != report.Recovered {
		c.t.Fatalf("recover reports %+v", recovery.Files)
	}
	c.holds(writer, "a", sample(5000))
	got, err := reading.ReadAll(c.ctx)
	c.must(errors.Join(err, difference(got, sample(5000)), reading.Close(c.ctx)))
	if mtime := c.stat(other, "a").Mtime; !mtime.Equal(safeAt) {
		c.t.Fatalf("the mtime is %v, not the safe version's %v", mtime, safeAt)
	}
	c.finish()
}
