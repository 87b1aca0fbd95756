package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/testenv"
)

const (
	clientsPerServer = 8

	mdsConfig = `data: state
delete_after: 0s
nfs: {listen: "127.0.0.1:%d"}
api: {listen: "127.0.0.1:%d"}
shares: [{name: ai}]
volumes: [{name: local, url: volume, tier: nvme}]
`
)

// nfsServer is a server in a process of its own, with clients that send every byte through it.
type nfsServer struct {
	b       *testing.B
	name    string
	clients []*client.Client
}

func dialServer(b *testing.B, name, address, share string) *nfsServer {
	s := &nfsServer{b: b, name: name}
	for range clientsPerServer {
		c, err := client.Dial(b.Context(), address, share, client.Options{MinorVersion: 1, ThroughServer: true, Connections: 1})
		must(b, err)
		b.Cleanup(func() { must(b, c.Close()) })
		s.clients = append(s.clients, c)
	}
	return s
}

func startGanesha(b *testing.B) *nfsServer {
	address, _ := testenv.Ganesha4(b)
	return dialServer(b, "NFS-Ganesha", address, testenv.Ganesha4Share)
}

// runMDS builds the mds, and runs it in a new folder with one folder volume.
func runMDS(b *testing.B) (dir, nfsAddress, apiAddress string) {
	dir, nfsAddress, apiAddress, _ = runMDSWith(b, "")
	return dir, nfsAddress, apiAddress
}

// runMDSWith is runMDS with more lines of configuration.
func runMDSWith(b *testing.B, more string) (dir, nfsAddress, apiAddress string, pid int) {
	dir, port, apiPort := b.TempDir(), testenv.FreePort(b, "127.0.0.1"), testenv.FreePort(b, "127.0.0.1")
	binary, config, log := filepath.Join(dir, "mds"), filepath.Join(dir, "terrace.yaml"), filepath.Join(dir, "log")
	execute(b, exec.Command("go", "build", "-buildvcs=false", "-o", binary, "github.com/terracefs/terrace/cmd/mds"))
	must(b, os.WriteFile(config, append(fmt.Appendf(nil, mdsConfig, port, apiPort), more...), 0o600))
	serve := exec.Command(binary, "serve", "--config", config)
	mds := testenv.StartLogged(b, serve, log)
	testenv.Eventually(b, "the mds to start", func() bool { return mds.Exited() || strings.Contains(testenv.Tail(log, 20), "is serving") })
	if mds.Exited() {
		b.Fatalf("the mds has ended:\n%s", testenv.Tail(log, 20))
	}
	return dir, fmt.Sprint("127.0.0.1:", port), fmt.Sprint("127.0.0.1:", apiPort), serve.Process.Pid
}

func startMDS(b *testing.B) *nfsServer {
	_, address, _ := runMDS(b)
	return dialServer(b, "Terrace", address, "ai")
}

func (s *nfsServer) client(n int) *client.Client { return s.clients[n%len(s.clients)] }

// awaitQuiet lets the servers finish what they do in the background, so that it falls in no other run.
func awaitQuiet() {
	for was := time.Duration(-1); ; time.Sleep(200 * time.Millisecond) {
		now := serversCPUTime()
		if was >= 0 && now-was <= clockTick {
			return
		}
		was = now
	}
}

// clockTick is the unit of times in /proc.
const clockTick = 10 * time.Millisecond

// serversCPUTime adds up the running descendants of this process.
func serversCPUTime() time.Duration { return cpuTimeBelow(os.Getpid(), false) }

// cpuTimeBelow adds up the running descendants of a process, and if asked the process itself.
func cpuTimeBelow(top int, itself bool) (total time.Duration) {
	const parentField, userField, systemField = 1, 11, 12 // after the command's name
	parents, times := make(map[int]int), make(map[int]time.Duration)
	paths, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is valid
	for _, path := range paths {
		stat, err := os.ReadFile(path)
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if err != nil || len(fields) <= systemField { // it has just ended
			continue
		}
		pid := number(filepath.Base(filepath.Dir(path)))
		parents[pid] = number(fields[parentField])
		times[pid] = time.Duration(number(fields[userField])+number(fields[systemField])) * clockTick
	}
	if itself {
		total = times[top]
	}
	for pid, took := range times {
		for above := parents[pid]; above != 0; above = parents[above] {
			if above == top {
				total += took
			}
		}
	}
	return total
}

func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}
