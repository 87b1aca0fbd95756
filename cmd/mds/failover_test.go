package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/testenv"
)

const standbyConfig = `
data: state
store: %q
failover: {hook: hook}
nfs: {listen: %q, lease: 3s}
api: {listen: %q}
shares: [{name: ai, secure: false}]
volumes: [{name: fast, url: %q, tier: nvme}]
`

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is some mds programs on one database. A relay stands in for the service address.
type site struct {
	t          *testing.T
	url, dir   string
	ports      int
	mu         sync.Mutex
	connection []net.Conn
}

type node struct {
	*testenv.Process
	dir, nfs, api string
}

func (n node) log() string { return testenv.Tail(filepath.Join(n.dir, "log"), 100) }

func (s *site) start(says string) node {
	s.ports++
	address := func(ip string) string { return fmt.Sprint(ip, ":", testenv.FreePort(s.t, ip)) }
	n := node{dir: s.t.TempDir(), nfs: address(fmt.Sprint("127.0.8.", s.ports)), api: address(fmt.Sprint("127.0.9.", s.ports))}
	config := fmt.Appendf(nil, standbyConfig, s.url, n.nfs, n.api, filepath.Join(s.dir, "volume"))
	hook := fmt.Appendf(nil, "#!/bin/sh\necho hook $1 >>%s/log\n[ $1 = down ] || { cd %s; printf %s >nfs; printf %s >api; }\n", n.dir, s.dir, n.nfs, n.api)
	check(s.t, os.WriteFile(filepath.Join(n.dir, "terrace.yaml"), config, 0o600))
	syscall.ForkLock.RLock() // a child that had the script open would keep it from running
	err := os.WriteFile(filepath.Join(n.dir, "hook"), hook, 0o700)
	syscall.ForkLock.RUnlock()
	check(s.t, err)
	n.Process = testenv.StartLogged(s.t, n.command("serve"), filepath.Join(n.dir, "log"))
	s.t.Cleanup(func() {
		if s.t.Failed() {
			s.t.Log(n.log())
		}
	})
	s.await(n, says)
	return n
}

func (n node) command(args ...string) *exec.Cmd {
	return exec.Command("mds", append(args, "--config", filepath.Join(n.dir, "terrace.yaml"))...)
}

func (s *site) await(n node, says string) {
	s.t.Helper()
	testenv.Eventually(s.t, says, func() bool { return n.Exited() || strings.Contains(n.log(), says) })
	if !strings.Contains(n.log(), says) {
		s.t.Fatalf("the mds has ended, and did not say %q", says)
	}
}

// relay leads to the owner's "nfs" or "api".
func (s *site) relay(service string) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(s.t, err)
	s.t.Cleanup(func() { _ = l.Close() })
	carry := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			s.mu.Lock()
			address, _ := os.ReadFile(filepath.Join(s.dir, service))
			s.connection = append(s.connection, near)
			s.mu.Unlock()
			if far, err := net.Dial("tcp", string(address)); err != nil {
				_ = near.Close()
			} else {
				go carry(far, near)
				go carry(near, far)
			}
		}
	}()
	return l.Addr().String()
}

// reset does to connections what the new holder of an address would.
func (s *site) reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.connection {
		_ = c.Close()
	}
}

// objectWith returns the path of the object that holds a text.
func (s *site) objectWith(text string) string {
	paths, _ := filepath.Glob(filepath.Join(s.dir, "volume/objects/*/*"))
	for _, path := range paths {
		if found, _ := os.ReadFile(path); string(found) == text {
			return path
		}
	}
	s.t.Fatalf("no object holds %q", text)
	return ""
}

type call struct{ op, name, value string }

// files is the model of a folder whose files are replaced whole, and never removed. A restart loses the
// server's record of its replies, so a rename may be sent again, and then finds its draft gone.
var files = porcupine.Model{
	Init:  func() any { return map[string]string{} },
	Equal: func(a, b any) bool { return maps.Equal(a.(map[string]string), b.(map[string]string)) },
	Step: func(state, input, _ any) (bool, any) {
		was, c := state.(map[string]string), input.(call)
		if c.op == "read" {
			return was[c.name] == c.value, was
		}
		next := maps.Clone(was)
		next[c.name] = c.value
		return true, next
	},
}

// perform replaces or reads a file, and fills in what it read.
func perform(c *client.Client, op *call) error {
	if op.op == "read" {
		text, err := c.ReadFile(op.name)
		if op.value = string(text); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	if err := c.WriteFile(op.value, []byte(op.value), 0o644); err != nil {
		return err
	}
	if err := c.Rename(op.value, op.name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// history is the calls of some clients, which go on until stop.
type history struct {
	done    atomic.Int64
	stop    atomic.Bool
	running sync.WaitGroup
	mu      sync.Mutex
	calls   []porcupine.Operation
}

func (h *history) record(t *testing.T, c *client.Client, id int, start time.Time) {
	rng := rand.New(rand.NewPCG(1, uint64(id)))
	for i := 0; !h.stop.Load(); i++ {
		op := call{[]string{"read", "replace"}[rng.IntN(2)], fmt.Sprint("file", rng.IntN(3)), fmt.Sprint("draft", id, "-", i)}
		sent := time.Since(start)
		if err := perform(c, &op); err != nil {
			t.Errorf("%v: %v", op, err)
			return
		}
		h.mu.Lock()
		h.calls = append(h.calls, porcupine.Operation{ClientId: id, Input: op, Call: int64(sent), Return: int64(time.Since(start))})
		h.mu.Unlock()
		h.done.Add(1)
	}
}

func (h *history) goesOn(t *testing.T) {
	goal := h.done.Load() + 40
	testenv.Eventually(t, "the clients to go on", func() bool { return h.done.Load() > goal || t.Failed() })
}

func TestTakeoversAreLinearizable(t *testing.T) {
	t.Parallel()
	s := &site{t: t, url: testenv.Postgres(t).URL("postgres"), dir: t.TempDir()}
	first := s.start("is serving")
	second := s.start("standing by")
	address, start := s.relay("nfs"), time.Now()
	dial := func() *client.Client {
		c, err := client.Dial(t.Context(), address, "ai", client.Options{Connections: 1, ThroughServer: true})
		check(t, err)
		t.Cleanup(func() { _ = c.Close() })
		return c
	}
	var h history
	for id := range 3 {
		c := dial()
		h.running.Go(func() { h.record(t, c, id, start) })
	}
	defer h.running.Wait()
	defer h.stop.Store(true)
	streamer := dial()
	stream, err := streamer.Create("stream")
	check(t, err)
	write := func(text string) {
		_, err := io.WriteString(stream, text)
		check(t, errors.Join(err, stream.Sync()))
		h.goesOn(t)
	}
	write("before, ")

	first.Kill()
	s.await(second, "is serving")
	write("killed, ")

	third := s.start("standing by")
	object := s.objectWith("before, killed, ")
	second.Signal(syscall.SIGSTOP)
	s.await(third, "is serving")
	s.reset()
	write("frozen, ")
	// What a write that the frozen owner was about to make would do.
	check(t, os.WriteFile(object, []byte("stray"), 0o600))
	second.Signal(syscall.SIGCONT)
	if status, log := second.Wait(), second.log(); status != 1 || !strings.Contains(log, "another mds has taken over") || strings.Count(log, "hook down") < 2 {
		t.Errorf("the former owner ended with status %d", status)
	}
	write("woken, ")

	token, err := os.ReadFile(filepath.Join(first.dir, "state", "admin.token"))
	check(t, err)
	env := append(os.Environ(), "TERRACE_TOKEN="+strings.TrimSpace(string(token)), "TERRACE_API="+s.relay("api"))
	mds := func(status int, says string, args ...string) {
		t.Helper()
		cmd := third.command(args...)
		cmd.Env = env
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != status || !strings.Contains(string(out), says) {
			t.Fatalf("mds %s: %v, want status %d and %q in:\n%s", args, cmd.ProcessState, status, says, out)
		}
	}
	mds(0, "no standby is waiting for the group main", "status")
	mds(2, "no standby is waiting", "handover")
	fourth := s.start("standing by")
	mds(2, `no standby on "elsewhere"`, "handover", "--to", "elsewhere")
	object = s.objectWith("before, killed, frozen, woken, ")
	host, _ := os.Hostname()
	mds(0, "has taken over the group main", "handover", "--group", "main", "--to", host)
	s.await(fourth, "is serving")
	write("handed over, ")
	testenv.Eventually(t, "the last owner to stand by", func() bool { return strings.Count(third.log(), "standing by") == 2 })
	mds(0, "has taken over", "handover")
	write("and back")
	if s.objectWith("before, killed, frozen, woken, handed over, and back") != object {
		t.Error("a handover had an open file copied")
	}
	h.stop.Store(true)
	h.running.Wait()

	check(t, stream.Close())
	if text, err := dial().ReadFile("stream"); string(text) != "before, killed, frozen, woken, handed over, and back" {
		t.Errorf("the file that stayed open holds %q, %v", text, err)
	}
	if !porcupine.CheckOperations(files, h.calls) {
		t.Errorf("a history of %d calls is not linearizable", len(h.calls))
	}
	mds(0, "", "check")
	mds(0, "volume fast is a folder, which a standby", "status")
}
