package lab

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/testenv"
)

const (
	agentPort  = "7000"
	runTimeout = 5 * time.Minute
	strictBash = "set -euo pipefail\n"
)

var errKilled = errors.New("the guest was killed")

// Guest is a Linux machine with its own kernel, its own disk at /nvme and this machine's /usr,
// or a container on one.
type Guest struct {
	Name    string // its host name
	Address string

	*machine
	enter string // the command that enters the container, if this is one
}

// machine is what a guest and its container share.
type machine struct {
	lab   *Lab
	n     int
	agent string

	mu    sync.Mutex      // guards the fields below
	power context.Context // ends when the plug is pulled
	cut   context.CancelCauseFunc
}

func newGuest(l *Lab, n int) *Guest {
	g := &Guest{Name: fmt.Sprintf("gpu%d", n), Address: fmt.Sprintf("10.77.0.1%d", n)}
	g.machine = &machine{lab: l, n: n, agent: net.JoinHostPort(g.Address, agentPort)}
	g.powerOn()
	return g
}

func (m *machine) powerOn() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.power, m.cut = context.WithCancelCause(context.Background())
}

func (m *machine) powered() context.Context {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.power
}

// Run runs a bash script as root, under `set -euo pipefail`, and returns its trimmed output, stderr
// included. It fails the test if the script fails or takes five minutes.
func (g *Guest) Run(t testing.TB, script string) string {
	t.Helper()
	out, err := g.Try(runTimeout, script)
	if err != nil {
		t.Fatalf("%s: %s: %v\n%s", g.Name, script, err, out)
	}
	return out
}

// ExitError is the status of a script that failed.
type ExitError int

func (e ExitError) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// Try is Run for a script that may fail. After the timeout the script goes on running in the guest.
func (g *Guest) Try(timeout time.Duration, script string) (string, error) {
	ctx, cancel := context.WithTimeout(g.powered(), timeout)
	defer cancel()
	statusFile, err := os.CreateTemp(g.lab.Dir, ".status.")
	if err != nil {
		return "", err
	}
	defer os.Remove(statusFile.Name())
	defer statusFile.Close()

	script = strictBash + script
	if g.enter != "" {
		script = g.enter + " bash -c " + Quote(script)
	}
	out, err := g.ask(ctx, statusFile.Name()+" "+base64.StdEncoding.EncodeToString([]byte(script))+"\n")
	if err != nil {
		return out, errors.Join(context.Cause(ctx), err)
	}
	return out, readStatus(statusFile.Name())
}

// ask sends one request to guest/agent and reads the script's output.
func (m *machine) ask(ctx context.Context, request string) (string, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", m.agent)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := io.WriteString(conn, request); err != nil {
		return "", err
	}
	out, err := io.ReadAll(conn)
	return strings.TrimSpace(string(out)), err
}

func readStatus(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	status, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return errors.New("no exit status came back")
	}
	if status != 0 {
		return ExitError(status)
	}
	return nil
}

// Export exports /nvme with knfsd, to privileged ports only. Options are added to the export's own.
func (g *Guest) Export(t testing.TB, options ...string) {
	t.Helper()
	g.Run(t, Command("export-nvme", strings.Join(options, ",")))
}

// DropCaches makes the guest forget the file data, names and inodes that it can.
func (g *Guest) DropCaches(t testing.TB) {
	t.Helper()
	g.Run(t, "sync; echo 3 >/proc/sys/vm/drop_caches")
}

// ContainerAddress is the address that Container takes.
func (g *Guest) ContainerAddress() string { return fmt.Sprintf("10.77.0.2%d", g.n) }

// Container makes a network namespace with a host name of its own, and returns the guest as seen
// from inside. Files and mounts are shared. A guest has room for one container.
func (g *Guest) Container(t testing.TB, name string) *Guest {
	t.Helper()
	g.Run(t, Command("container", name, g.ContainerAddress()))
	return &Guest{
		Name: name, Address: g.ContainerAddress(), machine: g.machine,
		enter: "nsenter --net=/run/container.net --uts=/run/container.uts",
	}
}

// Kill pulls the plug: whatever the guest had not synced is lost, and its scripts fail at once.
func (g *Guest) Kill(t testing.TB) {
	t.Helper()
	output(t, exec.Command(scriptPath(g.lab.root), "kill", strconv.Itoa(g.n)))
	g.mu.Lock()
	defer g.mu.Unlock()
	g.cut(errKilled)
}

// Boot starts a killed guest on the same disk, with no exports, mounts or container.
func (g *Guest) Boot(t testing.TB) {
	t.Helper()
	output(t, exec.Command(scriptPath(g.lab.root), "boot", strconv.Itoa(g.n)))
	g.powerOn()
}

// Partition silently cuts the guest off the network. Until Heal, Run and Boot cannot reach it,
// but its jobs go on and can be watched.
func (g *Guest) Partition(t testing.TB) {
	t.Helper()
	g.setLinks(t, "down")
}

// Heal ends a partition and waits until the guest answers.
func (g *Guest) Heal(t testing.TB) {
	t.Helper()
	g.setLinks(t, "up")
	testenv.Eventually(t, g.Name+" to answer", func() bool {
		_, err := g.Try(10*time.Second, "true")
		return err == nil
	})
}

func (g *Guest) setLinks(t testing.TB, state string) {
	t.Helper()
	for _, link := range []string{"tap", "spare"} {
		output(t, exec.Command("ip", "link", "set", link+strconv.Itoa(g.n), state))
	}
}
