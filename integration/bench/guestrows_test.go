//go:build guest

package bench

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"testing"

	guests "github.com/terracefs/terrace/integration/internal/cluster"
	"github.com/terracefs/terrace/integration/internal/lab"
	"github.com/terracefs/terrace/internal/testenv"
)

const (
	guestFiles    = 48
	checkpointMiB = 32
)

const sentByConnection = `awk '/^device/ { ours = $5 == "/mnt" } ours && $1 == "xprt:" { printf "%s ", $8 }' /proc/self/mountstats`

// mounted is one side of the guest rows.
type mounted struct {
	lab.Mount
	name string
	// settle waits for the RPCs that follow the writing of a folder.
	settle func(dir string)
}

func TestGuestRows(t *testing.T) {
	guests.Run(t, guests.Options{Hosts: 1}, func(t *testing.T, c *guests.Cluster) {
		c.Start(t)
		testenv.Eventually(t, "the volume to be up", func() bool { return c.Status(t).Volumes[0].State == "up" })
		g := c.Guest(1)
		address, _ := testenv.Ganesha4At(t, lab.Address)
		_, port, _ := net.SplitHostPort(address)
		g.Run(t, "mkdir /peer; mount -t nfs -o vers=4.1,port="+port+" "+lab.Address+":"+testenv.Ganesha4Share+" /peer")
		sides := []mounted{
			{c.Mount(t, g, "/mnt", "nconnect=4"), "Terrace", func(dir string) { c.Wait(t, "/ai/"+dir) }},
			{lab.Mount{Guest: g, Dir: "/peer"}, "Ganesha", func(string) {}},
		}
		for _, m := range sides {
			m.smallFiles(t, "create", "warm") // connects to the data server
			for round := range minRounds {
				m.countCalls(t, fmt.Sprint("round", round))
			}
			m.checkpoints(t)
		}
		fmt.Println("Terrace, RPCs on each connection of nconnect=4:", g.Run(t, sentByConnection))
		g.Run(t, "umount /peer")
	})
}

func (m mounted) smallFiles(t *testing.T, verb, dir string) lab.Calls {
	m.Guest.Run(t, "mkdir -p "+m.Path(dir))
	return m.Guest.Trace(t, func() { m.settle(dir) }, lab.SmallFiles(verb, m.Path(dir), guestFiles)...)
}

func (m mounted) countCalls(t *testing.T, dir string) {
	report := func(work string, calls lab.Calls) {
		fmt.Printf("%s, %-13s RPCs per file: %.2f waited for (%v); %.2f in the background (%v)\n", m.name, work+",",
			float64(calls.Own.Total())/guestFiles, calls.Own, float64(calls.Background.Total())/guestFiles, calls.Background)
	}
	report("create", m.smallFiles(t, "create", dir))
	m.Guest.DropCaches(t)
	report("first read", m.smallFiles(t, "read", dir))
	report("second read", m.smallFiles(t, "read", dir))
	m.Guest.DropCaches(t)
	report("ls -l", m.Guest.Trace(t, func() {}, "ls", "-ln", m.Path(dir)))
	report("create, dated", m.smallFiles(t, "date", dir+"-dated"))
}

// checkpoint prints the bytes that all interfaces, loopback too, carried from open to the end of fsync.
const checkpoint = `use IO::Handle;
sub carried {
	open(my $dev, "<", "/proc/net/dev") or die $!;
	my $sum;
	/:(.*)/ and $sum += (split " ", $1)[0] + (split " ", $1)[8] while <$dev>;
	$sum
}
my ($name, $mib) = @ARGV;
my ($bytes, $before) = ("x" x 2**20, carried());
open(my $f, ">", $name) or die "$name: $!";
syswrite($f, $bytes) == 2**20 or die "$name: $!" for 1 .. $mib;
$f->sync or die "$name: $!";
print carried() - $before;
close($f) or die "$name: $!";`

func (m mounted) checkpoints(t *testing.T) {
	var carried []int
	for round := range minRounds {
		name := m.Path(fmt.Sprint("checkpoint", round))
		n, err := strconv.Atoi(m.Guest.Run(t, lab.Command("perl", "-e", checkpoint, name, fmt.Sprint(checkpointMiB))))
		if err != nil {
			t.Fatal(err)
		}
		carried = append(carried, n)
	}
	slices.Sort(carried)
	fmt.Printf("%s, a checkpoint of %d MiB: %.4f %% on the network before fsync returns (bytes: %v)\n",
		m.name, checkpointMiB, 100*float64(carried[len(carried)/2])/(checkpointMiB<<20), carried)
}
