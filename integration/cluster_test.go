package integration

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/terracefs/terrace/integration/internal/cluster"
	"github.com/terracefs/terrace/integration/internal/lab"
	"github.com/terracefs/terrace/internal/testenv"
)

// terrace is a cluster with the checks that several tests make of it. Names are relative to the share.
type terrace struct{ *cluster.Cluster }

// start starts the mds and waits until every volume is up.
func start(t *testing.T, c *cluster.Cluster) terrace {
	t.Helper()
	c.Start(t)
	testenv.Eventually(t, "every volume to be up", func() bool {
		return !slices.ContainsFunc(c.Status(t).Volumes, func(v cluster.Volume) bool { return v.State != "up" })
	})
	return terrace{c}
}

func (c terrace) mount(t *testing.T, g *lab.Guest, dir string) client {
	t.Helper()
	return client{c.Mount(t, g, dir), c.Lab}
}

// wantCopies checks which volumes, in alphabetical order, hold a current copy.
func (c terrace) wantCopies(t *testing.T, name string, volumes ...string) {
	t.Helper()
	if where := c.Where(t, "/ai/"+name); !slices.Equal(where.Current(), volumes) {
		t.Fatalf("want current copies on %v, got %+v", volumes, where)
	}
}

// awaitCopies is wantCopies, once the file meets its objectives.
func (c terrace) awaitCopies(t *testing.T, name string, volumes ...string) {
	t.Helper()
	c.Wait(t, "/ai/"+name)
	c.wantCopies(t, name, volumes...)
}

// bypassingMDS is measure, for work none of whose data may pass through the mds.
func (c terrace) bypassingMDS(t *testing.T, cl client, server *lab.Guest, work func()) traffic {
	t.Helper()
	before := c.Status(t)
	tr := measure(t, cl, server, work)
	after := c.Status(t)
	if read, written := after.BytesRead-before.BytesRead, after.BytesWritten-before.BytesWritten; read != 0 || written != 0 {
		t.Errorf("%d bytes were read and %d written through the mds, want none", read, written)
	}
	return tr
}

// writeOnOwnHost writes a file, checks that its only copy is on host's disk, and returns the traffic.
func (c terrace) writeOnOwnHost(t *testing.T, cl client, host *lab.Guest, name string, data extent) traffic {
	t.Helper()
	before := objectsOnHost(t, host, data.length)
	tr := c.bypassingMDS(t, cl, host, func() { cl.write(t, name, data) })
	c.wantCopies(t, name, host.Name)
	if size := c.Where(t, "/ai/"+name).Size; size != data.length {
		t.Errorf("the mds gives the size as %d, want %d", size, data.length)
	}
	if added := objectsOnHost(t, host, data.length) - before; added != 1 {
		t.Errorf("%s's disk gained %d objects of that size, want 1", host.Name, added)
	}
	return tr
}

// wantNewFilesOn writes enough files that they would not all land on host by chance.
func (c terrace) wantNewFilesOn(t *testing.T, cl client, host *lab.Guest) {
	t.Helper()
	const files = 16
	dir := "from-" + cl.Guest.Name
	cl.Guest.Run(t, fmt.Sprintf("mkdir %[1]s; for i in {1..%d}; do echo $i >%[1]s/$i; done", lab.Quote(cl.Path(dir)), files))
	if totals := c.Where(t, "/ai/"+dir).Volumes; len(totals) != 1 || totals[0].Volume != host.Name || totals[0].Files != files {
		t.Errorf("want %s's %d files on %s, got %+v", cl.Guest.Name, files, host.Name, totals)
	}
}

// findObjects is the command that prints a dot for each object of that size in a volume's folder.
// An object may be deleted while it looks.
func findObjects(dir string, size int64) []string {
	return []string{"find", dir + "/objects", "-ignore_readdir_race", "-type", "f", "-size", fmt.Sprintf("%dc", size), "-printf", "."}
}

func objectsOnHost(t *testing.T, g *lab.Guest, size int64) int {
	t.Helper()
	return strings.Count(g.Run(t, lab.Command(findObjects("/nvme", size)...)), ".")
}

func (c terrace) objectsOnNAS(t *testing.T, size int64) int {
	t.Helper()
	command := findObjects(c.NASDir, size)
	out, err := exec.Command(command[0], command[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("find: %v\n%s", err, out)
	}
	return strings.Count(string(out), ".")
}
