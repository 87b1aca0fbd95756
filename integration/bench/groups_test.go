package bench

import (
	"bytes"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/testenv"
)

// federation is some servers, each in a process of its own with one share, on one database and one volume.
type federation struct {
	b       *testing.B
	pg      *testenv.PostgresServer
	dir     string
	groups  []string
	nfs     []string
	running []*testenv.Process
	pids    []int
	servers []*nfsServer

	database   string
	postmaster int
}

func startFederation(b *testing.B, pg *testenv.PostgresServer, servers int) *federation {
	f := &federation{b: b, pg: pg, dir: b.TempDir()}
	store := pg.NewDatabase(b)
	u, err := url.Parse(store)
	must(b, err)
	f.database, f.postmaster = path.Base(u.Path), number(pg.SQL("SELECT split_part(pg_read_file('postmaster.pid'), chr(10), 1)"))
	var groups, shares []string
	for i := range servers {
		name, ip := fmt.Sprint("group", i), fmt.Sprintf("127.%d.13.%d", servers, i+1)
		if i == 0 {
			name = "main"
		}
		port := testenv.FreePort(b, ip)
		groups = append(groups, fmt.Sprintf("{name: %s, address: %s, ports: {nfs: %d, api: %d}}", name, ip, port, testenv.FreePort(b, ip)))
		shares = append(shares, fmt.Sprintf("{name: %s, group: %[1]s}", name))
		f.groups, f.nfs = append(f.groups, name), append(f.nfs, fmt.Sprint(ip, ":", port))
	}
	config := fmt.Sprintf("data: state\nstore: %q\ngroups: [%s]\nshares: [%s]\nvolumes: [{name: local, url: volume, tier: nvme}]\n",
		store, strings.Join(groups, ", "), strings.Join(shares, ", "))
	must(b, os.WriteFile(filepath.Join(f.dir, "terrace.yaml"), []byte(config), 0o600))
	execute(b, exec.Command("go", "build", "-buildvcs=false", "-o", f.dir, "github.com/terracefs/terrace/cmd/mds"))
	f.start()
	for i, group := range f.groups {
		s := dialServer(b, group, f.nfs[i], group)
		for folder := range smallThreads {
			must(b, s.client(folder).Mkdir(fmt.Sprint(folder), 0o755))
		}
		f.servers = append(f.servers, s)
	}
	return f
}

func (f *federation) start() {
	f.running, f.pids = nil, nil
	for _, group := range f.groups {
		log := filepath.Join(f.b.TempDir(), "log")
		serve := exec.Command(filepath.Join(f.dir, "mds"), "serve", "--config", filepath.Join(f.dir, "terrace.yaml"), "--group", group)
		mds := testenv.StartLogged(f.b, serve, log)
		testenv.Eventually(f.b, "the mds to start", func() bool { return mds.Exited() || strings.Contains(testenv.Tail(log, 20), "is serving") })
		if mds.Exited() {
			f.b.Fatalf("the mds has ended:\n%s", testenv.Tail(log, 20))
		}
		f.running, f.pids = append(f.running, mds), append(f.pids, serve.Process.Pid)
	}
}

// spent is what the servers and the database have done so far, or for each file: CPU time in µs, and statements.
type spent struct{ mds, database, calls float64 }

func (f *federation) spent() spent {
	var own time.Duration
	for _, pid := range f.pids {
		own += cpuTimeBelow(pid, true)
	}
	database := cpuTimeBelow(f.postmaster, true)
	calls := f.pg.SQL("SELECT coalesce(sum(s.calls), 0) FROM pg_stat_statements s JOIN pg_database d ON d.oid = s.dbid WHERE datname = '" + f.database + "'")
	return spent{float64(own.Microseconds()), float64(database.Microseconds()), float64(number(calls))}
}

// each does something to one round's files on every server at once, and returns the cost for each file,
// with all that the servers do about it afterwards.
func (f *federation) each(round int, do func(s *nfsServer, thread int, name string) error) spent {
	syscall.Sync()
	before := f.spent()
	inParallel(f.b, len(f.servers), len(f.servers), func(server int) error {
		inParallel(f.b, smallThreads, *smallFiles, func(i int) error {
			return do(f.servers[server], i, fmt.Sprint(i%smallThreads, "/", round, "-", i))
		})
		return nil
	})
	awaitQuiet()
	after, files := f.spent(), float64(len(f.servers)**smallFiles)
	return spent{(after.mds - before.mds) / files, (after.database - before.database) / files, (after.calls - before.calls) / files}
}

func createSmall(s *nfsServer, thread int, name string) error {
	return s.client(thread).WriteFile(name, noise[:smallSize], 0o644)
}

func readSmall(s *nfsServer, thread int, name string) error {
	data, err := s.client(thread).ReadFile(name)
	if err == nil && !bytes.Equal(data, noise[:smallSize]) {
		err = fmt.Errorf("%s has other bytes", name)
	}
	return err
}

// BenchmarkGroups gives each of one, two and four servers the same load, and compares the costs for each file.
func BenchmarkGroups(b *testing.B) {
	pg := testenv.Postgres(b, "shared_preload_libraries=pg_stat_statements", "max_connections=200")
	pg.SQL("CREATE EXTENSION pg_stat_statements")
	sizes := []int{1, 2, 4}
	var federations []*federation
	for _, servers := range sizes {
		federations = append(federations, startFederation(b, pg, servers))
	}
	creates, reads := make([][]spent, len(sizes)), make([][]spent, len(sizes))
	for round := range 1 + *rounds {
		for turn := range sizes {
			i := (round + turn) % len(sizes)
			if create, read := federations[i].each(round, createSmall), federations[i].each(round, readSmall); round > 0 {
				creates[i], reads[i] = append(creates[i], create), append(reads[i], read)
			}
		}
	}
	fmt.Printf("\nGroups: the cost of each file, in µs of CPU time and database calls\n")
	for i, servers := range sizes {
		fmt.Printf("  %d servers: create %s; read %s\n", servers, medianSpent(creates[i]), medianSpent(reads[i]))
	}
	one, four := medianSpent(creates[0]), medianSpent(creates[2])
	fmt.Printf("  a create on four costs %.2f x the CPU time and %.2f x the calls of one on one\n", (four.mds+four.database)/(one.mds+one.database), four.calls/one.calls)

	alone := federations[0]
	alone.running[0].Signal(syscall.SIGTERM)
	alone.running[0].Wait()
	alone.start()
	fmt.Printf("  1 server, with an empty cache: read %s\n", alone.each(1, readSmall))
	b.ReportMetric(0, "ns/op")
}

func (s spent) String() string {
	return fmt.Sprintf("%4.0f in the mds, %3.0f in PostgreSQL, %.4f calls", s.mds, s.database, s.calls)
}

func medianSpent(all []spent) spent {
	median := func(of func(spent) float64) float64 {
		var values []float64
		for _, s := range all {
			values = append(values, of(s))
		}
		slices.Sort(values)
		return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	}
	return spent{median(func(s spent) float64 { return s.mds }), median(func(s spent) float64 { return s.database }), median(func(s spent) float64 { return s.calls })}
}
