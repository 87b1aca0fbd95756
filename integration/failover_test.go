package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/terracefs/terrace/integration/cluster"
	"github.com/terracefs/terrace/integration/lab"
	"github.com/terracefs/terrace/internal/testenv"
)

const (
	failoverFio = `cd /tmp; exec fio --max-jobs=4 --trigger-file=stop-%[1]s --minimal --thread --clocksource=clock_gettime --disk_util=0 \
	--directory=/mnt/%[1]s --rw=write --bs=32k --thinktime=100ms --fallocate=none --create_on_open=1 \
	--verify=crc32c --verify_backlog=4 --verify_fatal=1 --name=large --fdatasync=1 --size=1g \
	--name=small --nrfiles=1000 --filesize=128k --openfiles=1 --file_service_type=sequential >/dev/null`

	// Linux fails the I/O of a process whose lock is lost. Each number that it prints is acknowledged.
	lockHolder = `set -e; cd /mnt/%[1]s; exec 9>locked; flock 9; n=0
	until [ -e /tmp/stop-holder-%[1]s ]; do n=$((n+1)); echo $n >&9; sync locked; echo $n >file$n; echo wrote $n; sleep 0.2; done`
)

func TestFailover(t *testing.T) {
	t.Parallel()
	cluster.Run(t, cluster.Options{Hosts: 1}, func(t *testing.T, c *cluster.Cluster) {
		primary := testenv.PostgresAt(t, lab.Address)
		replica := primary.Replica()
		c.UsePostgres(t, strings.Replace(primary.URL("postgres"), primary.Address, primary.Address+","+replica.Address, 1))
		first, second := c.StartOnMachine(t, 1), c.StartOnMachine(t, 2)
		g := c.Guest(1)
		// A frozen server's kernel accepts calls, so only a keepalive shows that its address has moved.
		c.Mount(t, g, "/mnt", "timeo=30")

		t.Run("killed", func(t *testing.T) { outlasts(t, g, first.Kill, func() {}) })
		c.StartOnMachine(t, 3)
		t.Run("frozen", func(t *testing.T) {
			outlasts(t, g, func() { second.Signal(syscall.SIGSTOP) }, func() {
				second.Signal(syscall.SIGCONT)
				testenv.Eventually(t, "the former owner to end", second.Exited)
			})
		})
		t.Run("promotion", func(t *testing.T) {
			outlasts(t, g, func() {
				primary.Crash()
				replica.SQL("SELECT pg_promote()")
			}, func() {})
		})
	})
}

// outlasts runs fio and a lock holder through a fault, and through what follows once they have gone on.
func outlasts(t *testing.T, g *lab.Guest, fault, afterwards func()) {
	name := t.Name()[strings.LastIndex(t.Name(), "/")+1:]
	g.Run(t, "mkdir /mnt/"+name)
	fio := g.Start(t, "fio-"+name, fmt.Sprintf(failoverFio, name))
	holder := g.Start(t, "holder-"+name, fmt.Sprintf(lockHolder, name))
	written := func() int { return strings.Count(holder.Output(t), "wrote") }
	g.Run(t, fmt.Sprintf("until [ -s /mnt/%s/small.0.1 ]; do sleep 0.2; done", name))
	holder.Await(t, "wrote", 2)

	start := time.Now()
	fault()
	holder.Await(t, "wrote", written()+2)
	t.Logf("files were being made again %.1f s after the fault", time.Since(start).Seconds())
	afterwards()
	holder.Await(t, "wrote", written()+5)

	g.Run(t, fmt.Sprintf("touch /tmp/stop-%[1]s /tmp/stop-holder-%[1]s", name))
	fio.Wait(t)
	holder.Wait(t)
	g.DropCaches(t)
	g.Run(t, fmt.Sprintf(`set -e; cd /mnt/%s; seq %d >/tmp/want; cmp /tmp/want locked; sed s/^/file/ /tmp/want | xargs cat | cmp /tmp/want
		! dmesg | grep -iE 'lost [0-9]+ locks|lock reclaim failed'`, name, written()))
}
