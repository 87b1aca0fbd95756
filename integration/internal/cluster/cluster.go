// Package cluster runs Terrace in the guest lab as an admin would: the built programs, their YAML
// files, their commands and their REST routes. It imports none of the product.
//
// A cluster has one share, /ai, and no objectives at first. Its volumes are gpu1, gpu2, ... (knfsd in
// the guests, at site a), filer (NFS-Ganesha, at site b) and archive (MinIO).
package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/integration/internal/lab"
	"github.com/terracefs/terrace/internal/testenv"
)

// FolderCapacity is the size of the volume "scratch".
const FolderCapacity = 1 << 30

// Options describes a cluster.
type Options struct {
	Kernel     lab.Kernel
	Hosts      int  // GPU hosts, each a guest with a volume
	NAS        bool // add the volume "filer"
	S3         bool // add the volume "archive"
	NoMover    bool // turn off the mover inside the mds
	ManyPaths  bool // give the mds and gpu1 two addresses each, and gpu1 an RDMA port
	MDSInGuest bool // run the mds in one more guest, so that its power can be cut

	// Spare is how many of the last Hosts are left out of the configuration. Capacity caps the others' volumes.
	Spare    int
	Capacity int64

	Folder      bool          // add the folder volume "scratch", of FolderCapacity bytes
	Shares      []string      // more shares, each a YAML mapping on one line
	RepairAfter time.Duration // if not the default
	// S3Proxy, unless nil, returns the endpoint to use in place of MinIO's own.
	S3Proxy func(t *testing.T, endpoint string) string
}

// Cluster is an mds with its volumes.
type Cluster struct {
	*lab.Lab
	// NASDir is the folder that filer exports.
	NASDir string
	// MDSGuest is where the mds runs; nil if it runs beside the test.
	MDSGuest *lab.Guest

	owner   *testing.T // the mds outlives the subtest that starts it
	address string
	data    string
	config  string
	env     []string // of the mds and movers
	token   string
	groups  []string         // of the servers that StartOnMachine has started
	process *testenv.Process // the mds, beside the test
	job     *lab.Job         // the mds, in its guest
}

// Run boots the guests, starts the volumes' servers and calls body, which calls Start when it is ready
// for the mds. Afterwards `mds check` must find all sound.
func Run(t *testing.T, opts Options, body func(t *testing.T, c *Cluster)) {
	t.Helper()
	guests := opts.Hosts
	if opts.MDSInGuest {
		guests++
	}
	lab.Run(t, lab.Options{Guests: guests, Kernel: opts.Kernel}, func(t *testing.T, l *lab.Lab) {
		c := &Cluster{
			Lab: l, owner: t, address: lab.Address, data: l.Path("data"),
			env: []string{"GORACE=halt_on_error=1"},
		}
		if opts.MDSInGuest {
			c.MDSGuest = l.Guest(guests)
			c.address, c.data = c.MDSGuest.Address, "/nvme/terrace"
		}
		c.configure(t, opts)
		body(t, c)
		c.MDS(t, "check")
		c.requireRunning(t)
	})
}

// Start starts the mds and waits until it answers. Its output goes to mds.log.
func (c *Cluster) Start(t testing.TB) {
	t.Helper()
	if c.MDSGuest == nil {
		cmd := exec.Command(c.Build(t, "./cmd/mds"), "serve", "--config", c.config)
		cmd.Env = c.env
		c.process = testenv.StartLogged(c.owner, cmd, c.Path("mds.log"))
	} else {
		c.job = c.startIn(t, c.MDSGuest, "mds", c.BuildForGuests(t, "./cmd/mds"), "serve", "--config", c.config)
	}
	testenv.Eventually(t, "the mds to answer", func() bool {
		c.requireRunning(t)
		return healthy(c.API())
	})
	c.token = c.readToken(t)
}

func (c *Cluster) startIn(t testing.TB, g *lab.Guest, name string, command ...string) *lab.Job {
	t.Helper()
	return g.Start(t, name, "exec "+lab.Command(slices.Concat([]string{"env"}, c.env, command)...))
}

func (c *Cluster) readToken(t testing.TB) string {
	t.Helper()
	if c.MDSGuest != nil {
		return c.MDSGuest.Run(t, lab.Command("cat", c.tokenPath()))
	}
	token, err := os.ReadFile(c.tokenPath())
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(token))
}

func (c *Cluster) requireRunning(t testing.TB) {
	t.Helper()
	if c.process != nil && c.process.Exited() || c.job != nil && c.job.Exited() {
		t.Fatal("the mds has exited; see mds.log")
	}
}

// Kill9 ends the mds with SIGKILL. It must have been running.
func (c *Cluster) Kill9(t testing.TB) {
	t.Helper()
	c.requireRunning(t)
	if c.MDSGuest == nil {
		c.process.Kill()
	} else {
		c.job.Kill(t)
	}
}

// Restart is Kill9 and then Start.
func (c *Cluster) Restart(t testing.TB) {
	t.Helper()
	c.Kill9(t)
	c.Start(t)
}

// API returns the URL of the mds's REST API.
func (c *Cluster) API() string { return "http://" + c.address + ":7049" }

// Mount mounts the share at dir in a guest or a container.
func (c *Cluster) Mount(t testing.TB, g *lab.Guest, dir string, options ...string) lab.Mount {
	t.Helper()
	return g.Mount(t, c.address+":/ai", dir, options...)
}

// Mover is the mover program, running in a guest.
type Mover struct {
	*lab.Job
	// API is the URL of its REST API.
	API string
}

// StartMover starts a mover in a guest and waits until it answers.
func (c *Cluster) StartMover(t testing.TB, g *lab.Guest) Mover {
	t.Helper()
	listen := g.Address + ":7051"
	m := Mover{API: "http://" + listen}
	m.Job = c.startIn(t, g, "mover-"+g.Name,
		"TERRACE_TOKEN="+c.token, c.BuildForGuests(t, "./cmd/mover"), "--mds", c.API(), "--listen", listen)
	testenv.Eventually(t, "the mover on "+g.Name+" to answer", func() bool {
		if m.Exited() {
			t.Fatalf("the mover has exited:\n%s", m.Output(t))
		}
		return healthy(m.API)
	})
	return m
}

// LocalMover is the mover program, running beside the test.
type LocalMover struct {
	*testenv.Process
	API string
}

// StartLocalMover starts a mover beside the test. Its output goes to mover.log.
func (c *Cluster) StartLocalMover(t testing.TB) LocalMover {
	t.Helper()
	listen := fmt.Sprintf("%s:%d", lab.Address, testenv.FreePort(t, lab.Address))
	cmd := exec.Command(c.Build(t, "./cmd/mover"), "--mds", c.API(), "--listen", listen)
	cmd.Env = append([]string{"TERRACE_TOKEN=" + c.token}, c.env...)
	return LocalMover{testenv.StartLogged(c.owner, cmd, c.Path("mover.log")), "http://" + listen}
}

// DataDir returns the folder of the mds's metadata.
func (c *Cluster) DataDir() string { return c.data }

// CutPower pulls the plug on the mds's guest, boots that again and starts the mds.
func (c *Cluster) CutPower(t testing.TB) {
	t.Helper()
	c.requireRunning(t)
	c.MDSGuest.Kill(t)
	c.MDSGuest.Boot(t)
	c.Start(t)
}
