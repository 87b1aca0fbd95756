package integration

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/terracefs/terrace/integration/internal/cluster"
	"github.com/terracefs/terrace/integration/internal/lab"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/testenv"
)

// longestStall is how soon programs must be served again, with a lease of 10 s.
const longestStall = 15 * time.Second

// These take the name of a case, and its folder.
const (
	failoverFio = `cd /tmp; exec fio --max-jobs=4 --trigger-file=stop-%[1]s --minimal --thread --clocksource=clock_gettime --disk_util=0 \
	--directory=%[2]s --rw=write --bs=32k --thinktime=100ms --fallocate=none --create_on_open=1 --write_lat_log=%[1]s \
	--verify=crc32c --verify_backlog=4 --verify_fatal=1 --name=large --fdatasync=1 --size=1g \
	--name=small --nrfiles=300 --filesize=128k --openfiles=1 --file_service_type=sequential >/dev/null`

	// Linux fails the I/O of a process whose lock is lost. Each number that it prints is acknowledged.
	lockHolder = `set -e; cd %[2]s; exec 9>locked; flock 9; n=0
	until [ -e /tmp/stop-holder-%[1]s ]; do n=$((n+1)); echo $n >&9; sync locked; echo $n >file$n; echo wrote $n; sleep 0.2; done`

	// A stall is in fio's log only once it has ended. This waits for a whole write by each job.
	fioGoesOn = `cd %[2]s; n=$(ls | grep -c small); size=$(stat -c %%s large.0.0)
	until [ -s small.0.$n ] && [ $(stat -c %%s large.0.0) -gt $((size + 32768)) ]; do sleep 0.2; done`
)

func TestFailover(t *testing.T) {
	t.Parallel()
	team := "{name: team, group: east, clients: [" + lab.Network + "], root_squash: false}"
	opts := cluster.Options{Hosts: 1, Folder: true, NoMover: true, Shares: []string{team, "{name: hidden, group: east}"}}
	cluster.Run(t, opts, func(t *testing.T, c *cluster.Cluster) {
		primary := testenv.PostgresAt(t, lab.Address)
		primary.SQL("CREATE DATABASE east")
		replica := primary.Replica()
		database := func(name string) string {
			return strings.Replace(primary.URL(name), primary.Address, primary.Address+","+replica.Address, 1)
		}
		c.UsePostgres(t, database("postgres"), database("east"))
		first := c.StartOnMachine(t, 1, "main")
		east := c.StartOnMachine(t, 4, "east")
		second := c.StartOnMachine(t, 2, "main")
		c.StartOnMachine(t, 5, "east")
		g := c.Guest(1)
		g.Mount(t, cluster.MainAddress+":/", "/mnt")

		t.Run("referrals", func(t *testing.T) { checkReferrals(t, c) })
		t.Run("handover", func(t *testing.T) {
			outlasts(t, g, "/team", func() { c.MDS(t, "handover", "--group", "east", "--to", "mds5") }, func() {
				testenv.Eventually(t, "the former owner to stand by", func() bool {
					if east.Exited() {
						t.Fatal("the former owner has exited")
					}
					return strings.Contains(testenv.Tail(c.Path("mds4.log"), 3), "standing by")
				})
			})
		})
		t.Run("killed", func(t *testing.T) { outlasts(t, g, "/ai", first.Kill, func() {}) })
		c.StartOnMachine(t, 3, "main")
		// A frozen server's kernel accepts calls. Linux may learn of the takeover only by a keepalive, a lease after its last.
		t.Run("frozen", func(t *testing.T) {
			outlasts(t, g, "/ai", func() { second.Signal(syscall.SIGSTOP) }, func() {
				second.Signal(syscall.SIGCONT)
				testenv.Eventually(t, "the former owner to end", second.Exited)
			})
		})
		t.Run("promotion", func(t *testing.T) {
			outlasts(t, g, "/ai", func() {
				primary.Crash()
				replica.SQL("SELECT pg_promote()")
			}, func() {})
		})
	})
}

// checkReferrals walks from main's root, which is mounted at /mnt, into a share of each group.
func checkReferrals(t *testing.T, c *cluster.Cluster) {
	g := c.Guest(1)
	if got := g.Run(t, "ls -l /mnt >/dev/null; echo /mnt/*/"); got != "/mnt/ai/ /mnt/team/" {
		t.Errorf("the root lists %q", got)
	}
	mds := "TERRACE_NFS=" + cluster.MainAddress + " " + c.BuildForGuests(t, "./cmd/mds")
	g.Run(t, mds+" ls /mnt/team") // which Linux has yet to mount
	for i, share := range []string{"ai", "team"} {
		g.Run(t, "cd /mnt/"+share)
		walker, data := client{lab.Mount{Guest: g, Dir: "/mnt/" + share}, c.Lab}, extent{int64(i + 1), mib}
		measure(t, walker, g, func() { walker.write(t, "f", data) }).wantLocalWrite(t)
		measure(t, walker, g, func() { walker.verifyDirect(t, "f", data) }).wantLocalRead(t)
	}
	if got := g.Run(t, "findmnt -no SOURCE /mnt/team"); got != cluster.EastAddress+":/team" {
		t.Errorf("the share of east is mounted from %q", got)
	}
	g.Mount(t, cluster.MainAddress+":/team", "/direct")
	g.Mount(t, cluster.EastAddress+":/ai", "/back")
	g.Run(t, "cmp /direct/f /mnt/team/f; cmp /back/f /mnt/ai/f; umount /direct /back")

	c.StartLocalMover(t)
	c.Apply(t, "{name: a, path: /ai/f, place_on: scratch}", "{name: b, path: /team/f, place_on: scratch}")
	for _, file := range []string{"/ai/f", "/team/f"} {
		c.Wait(t, file)
		if got := c.Where(t, file).Current(); !slices.Equal(got, []string{"gpu1", "scratch"}) {
			t.Errorf("%s is on %v", file, got)
		}
	}
	if got := g.Run(t, c.AdminEnv()+" "+mds+" where --json /mnt/team/f"); !strings.Contains(got, `"/team/f"`) {
		t.Errorf("where, below a referral: %s", got)
	}
}

// outlasts runs fio and a lock holder in a share through a fault, and through what follows once they have gone on.
func outlasts(t *testing.T, g *lab.Guest, share string, fault, afterwards func()) {
	name := path.Base(t.Name())
	dir := path.Join("/mnt", share, name)
	g.Run(t, "mkdir "+dir)
	fio := g.Start(t, "fio-"+name, fmt.Sprintf(failoverFio, name, dir))
	g.Run(t, fmt.Sprintf("until [ -s %s/small.0.1 ]; do sleep 0.2; done", dir))
	holder := g.Start(t, "holder-"+name, fmt.Sprintf(lockHolder, name, dir))
	written := func() int { return strings.Count(holder.Output(t), "wrote") }
	holder.Await(t, "wrote", 2)

	start := time.Now()
	fault()
	holder.Await(t, "wrote", written()+2)
	resumed := time.Since(start) // with up to two whole rounds of the holder, so it is no measure of the stall
	afterwards()
	later := written() + 5
	g.Run(t, fmt.Sprintf(fioGoesOn, name, dir))
	holder.Await(t, "wrote", later)
	requireLocked(t, path.Join(share, name, "locked"))

	g.Run(t, fmt.Sprintf("touch /tmp/stop-%[1]s /tmp/stop-holder-%[1]s", name))
	fio.Wait(t)
	holder.Wait(t)
	g.DropCaches(t)
	g.Run(t, fmt.Sprintf(`set -e; cd %s; seq %d >/tmp/want; cmp /tmp/want locked; sed s/^/file/ /tmp/want | xargs cat | cmp /tmp/want
		! dmesg | grep -iE 'lost [0-9]+ locks|lock reclaim failed'`, dir, written()))

	latency, gap := fioStalls(t, g, name)
	t.Logf("files were being made again after %.1f s; fio's longest completion latency was %.1f s, and its longest gap between completions %.1f s",
		resumed.Seconds(), latency.Seconds(), gap.Seconds())
	if max(latency, gap) > longestStall {
		t.Errorf("fio was held up for more than %v", longestStall)
	}
}

// requireLocked asks the server, as another client. The guest's kernel would answer from its own list.
func requireLocked(t *testing.T, file string) {
	t.Helper()
	address := map[bool]string{false: cluster.MainAddress, true: cluster.EastAddress}[strings.HasPrefix(file, "/team/")]
	dial := func(ctx context.Context) (net.Conn, error) { return rpc.Dial(ctx, address+":2049") }
	other, err := nfs4client.Mount(t.Context(), nfs4client.Options{Config: nfs4client.Config{Dial: dial, Owner: t.Name()}, Patience: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	err = other.Do(t.Context(), other.At(file).LockT(nfs4client.Range{Kind: nfs4.LockWrite, Length: 1}, "another"))
	if left := other.Unmount(t.Context()); left != nil || !errors.Is(err, nfs4.ErrDenied) {
		t.Errorf("testing the lock on %s: %v; unmounting: %v", file, err, left)
	}
}

// fioStalls reads fio's logs of completions. The gaps between those also hold its opens, syncs and closes.
func fioStalls(t *testing.T, g *lab.Guest, name string) (latency, gap time.Duration) {
	for job := 1; job <= 2; job++ {
		var last time.Duration
		for line := range strings.SplitSeq(g.Run(t, fmt.Sprintf("cat /tmp/%s_clat.%d.log", name, job)), "\n") {
			var at, took time.Duration
			if _, err := fmt.Sscanf(line, "%d, %d,", &at, &took); err != nil {
				t.Fatalf("fio logged %q: %v", line, err)
			}
			if at *= time.Millisecond; last != 0 {
				gap = max(gap, at-last)
			}
			latency, last = max(latency, took), at
		}
	}
	return latency, gap
}
