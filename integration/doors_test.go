package integration

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/terracefs/terrace/integration/internal/cluster"
	"github.com/terracefs/terrace/integration/internal/lab"
	"github.com/terracefs/terrace/internal/testenv"
)

// doors is one share and a client at each way in. No test drops a cache, so a stale one shows.
type doors struct {
	*cluster.Cluster
	host   *lab.Guest // runs Samba and the NFSv3 client
	v4, v3 lab.Mount  // the first is in a container, so that it is not Samba's NFS client
	all    []door     // NFSv4.2 first, and SMB last
	libnfs door
	gate   *tollgate
	random *rand.ChaCha8
}

// TestDoors uses the same files by NFSv4.2, NFSv3, S3 and SMB.
func TestDoors(t *testing.T) {
	t.Parallel()
	gate := new(tollgate)
	opts := cluster.Options{Hosts: 1, S3: true, S3Proxy: gate.proxy, Shares: []string{
		"{name: team, clients: [" + lab.Network + "]}", "{name: far, clients: [192.0.2.0/24]}",
	}}
	cluster.Run(t, opts, func(t *testing.T, c *cluster.Cluster) {
		c.OpenDoors(t, ownerUID, otherUID)
		c.Start(t)
		d := &doors{Cluster: c, gate: gate, host: c.Guest(1), libnfs: libnfsDoor(c.Lab), random: rand.NewChaCha8([32]byte{1})}
		d.v4 = d.host.Container(t, "job").Mount(t, lab.Address+":/team", "/v4")
		d.v3 = mountAsDocumented(t, d.host, "3")
		d.all = []door{mountDoor(c.Lab, "v4.2", d.v4), mountDoor(c.Lab, "v3", d.v3), s3Door(t, "team"), startSamba(t, c.Lab, d.host)}

		t.Run("each door reads what the others write", d.crossReads)
		t.Run("under a delegation", d.underDelegations)
		t.Run("while the file moves", d.whileMoving)
		t.Run("a lock", d.locks)
		t.Run("a private file", d.privateFile)
		t.Run("an address outside clients", d.outsider)
		t.Run("a tree by NFSv3", d.treeByV3)
		t.Run("random calls by NFSv3 and NFSv4.2", d.randomCalls)
	})
}

func (d *doors) randomCalls(t *testing.T) {
	top := pair{attach(t, client{d.v3, d.Lab}), attach(t, client{d.v4, d.Lab})}
	top.in(t, "random").walks(t, rounds(2), (*walk).turnsByClose)
}

func (d *doors) bytes(n int) []byte {
	data := make([]byte, n)
	_, _ = d.random.Read(data)
	return data
}

func (d *doors) readers() []door { return append(slices.Clone(d.all), d.libnfs) }

func (by door) put(t *testing.T, name string, data []byte) {
	t.Helper()
	if err := by.write(ownerUID, name, data); err != nil {
		t.Fatalf("writing %s by %s: %v", name, by.name, err)
	}
}

func (by door) want(t *testing.T, name string, want []byte) {
	t.Helper()
	if got, err := by.read(ownerUID, name); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("reading %s by %s gave %d bytes that are not the %d written; error: %v", name, by.name, len(got), len(want), err)
	}
}

func (d *doors) wantEverywhere(t *testing.T, name string, want []byte) {
	t.Helper()
	for _, reader := range d.readers() {
		reader.want(t, name, want)
	}
}

// crossReads keeps to one name and one size, so that only a fresh look shows each change.
func (d *doors) crossReads(t *testing.T) {
	for _, writer := range slices.Backward(d.readers()) {
		data := d.bytes(mib + 7)
		writer.put(t, "shared", data)
		d.wantEverywhere(t, "shared", data)
	}
}

// hold leaves a line of Perl with a file open by NFSv4.2. A shell would not do: it closes a descriptor,
// and so flushes, after each command.
func (d *doors) hold(t *testing.T, open string) *lab.Job {
	t.Helper()
	job := d.v4.Guest.Start(t, fmt.Sprint("holder-", d.random.Uint64()),
		"exec "+commandAs(ownerUID, "perl", "-e", open+` or die $!; syswrite(STDOUT, "held"); sleep`))
	job.Await(t, "held", 1)
	return job
}

// holding requires that work costs such a holder a delegation.
func (d *doors) holding(t *testing.T, open string, work func()) {
	t.Helper()
	job := d.hold(t, open)
	before := d.v4.Stats(t)
	work()
	testenv.Eventually(t, "a delegation to be returned", func() bool { return d.v4.Stats(t).Since(before).Ops["DELEGRETURN"] > 0 })
	job.Kill(t)
}

func (d *doors) underDelegations(t *testing.T) {
	for _, other := range d.all[1:] {
		toRead, toWrite, data := "read-"+other.name, "write-"+other.name, d.bytes(4096)
		d.libnfs.put(t, toRead, d.bytes(4096))
		d.libnfs.put(t, toWrite, []byte("stale bytes"))
		other.want(t, toWrite, []byte("stale bytes"))
		d.Wait(t, "/team") // only a sealed file is delegated

		d.holding(t, `open(F, "<", "`+d.v4.Path(toRead)+`") && sysread(F, $_, 4096)`, func() {
			other.put(t, toRead, data)
			d.all[0].want(t, toRead, data)
		})
		// The holder writes by its layout, behind the mds's back. It syncs, since Linux does not on a recall.
		d.holding(t, `use Fcntl qw(O_RDWR O_DSYNC); sysopen(F, "`+d.v4.Path(toWrite)+`", O_RDWR|O_DSYNC) && syswrite(F, "fresh and longer")`, func() {
			other.want(t, toWrite, []byte("fresh and longer"))
		})
	}
}

// tollgate stands before the volume "archive", and can hold up what is sent there.
type tollgate struct {
	closed  sync.RWMutex
	waiting atomic.Int32
}

func (g *tollgate) proxy(t *testing.T, endpoint string) string {
	onward := httputil.NewSingleHostReverseProxy(must(url.Parse(endpoint))(t))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			g.waiting.Add(1)
			g.closed.RLock()
			defer g.closed.RUnlock()
			g.waiting.Add(-1)
		}
		onward.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// whileMoving reads and then overwrites a file half way through its move to S3, and reads it there.
// The next writer finds it there too.
func (d *doors) whileMoving(t *testing.T) {
	d.Apply(t, "{name: move, path: /team/moving, confine_to: archive}")
	for i, writer := range d.all {
		first, second := d.bytes(mib/4+i), d.bytes(mib/4+i)
		func() {
			d.gate.closed.Lock()
			defer d.gate.closed.Unlock()
			writer.put(t, "moving", first)
			testenv.Eventually(t, "the move to start", func() bool { return d.gate.waiting.Load() > 0 })
			d.wantEverywhere(t, "moving", first)
			writer.put(t, "moving", second)
		}()
		testenv.Eventually(t, "the move to end", func() bool {
			return slices.Equal(d.Where(t, "/team/moving").Current(), []string{"archive"})
		})
		d.wantEverywhere(t, "moving", second)
	}
}

// locks shows that Samba heeds a lock that was taken by NFSv4.2.
func (d *doors) locks(t *testing.T) {
	smb, data := d.all[len(d.all)-1], []byte("text")
	smb.put(t, "locked", data)
	job := d.hold(t, `open(F, "+<", "`+d.v4.Path("locked")+`") && flock(F, 2)`)
	if _, err := smb.read(ownerUID, "locked"); err == nil || !strings.Contains(err.Error(), "LOCK_CONFLICT") {
		t.Errorf("reading a locked file gave %v", err)
	}
	job.Kill(t)
	smb.want(t, "locked", data)
}

var refusal = regexp.MustCompile(`(?i)permission denied|access.?denied|ERR_ACCES|not permitted`)

func wantRefusal(t *testing.T, what string, err error) {
	t.Helper()
	if err == nil || !refusal.MatchString(err.Error()) {
		t.Errorf("%s gave %v, want a refusal", what, err)
	}
}

func (d *doors) privateFile(t *testing.T) {
	// The folder lets anyone replace a file, so that only the file's own mode stands in the way.
	d.v4.Guest.Run(t, commandAs(ownerUID, "bash", "-ec", "cd /v4; mkdir -m 777 open; umask 077; printf secret >open/private"))
	for _, by := range d.readers() {
		by.want(t, "open/private", []byte("secret"))
		_, err := by.read(otherUID, "open/private")
		wantRefusal(t, "a read by "+by.name, err)
	}
	for _, by := range d.all {
		wantRefusal(t, "a write by "+by.name, by.write(otherUID, "open/private", []byte("mine")))
	}
	d.wantEverywhere(t, "open/private", []byte("secret"))
}

func (d *doors) outsider(t *testing.T) {
	v3 := fmt.Sprintf("vers=3,proto=tcp,port=%d,mountport=%[1]d,nolock", cluster.NFS3Port)
	for _, options := range []string{"vers=4.2", v3} {
		wantRefusal(t, "a mount with "+options, tryIn(d.host, "mkdir -p /far; mount -t nfs -o "+options+" mds:/far /far"))
	}
	// Nor is a listed machine believed from a port that any of its users could have.
	wantRefusal(t, "a mount from an unreserved port", tryIn(d.host, "mount -t nfs -o "+v3+",noresvport mds:/team /far"))
	_, err := tryHere("nfs-ls", libnfsURL(ownerUID, "far"))
	wantRefusal(t, "a listing by libnfs", err)
	wantRefusal(t, "a write by S3", s3Door(t, "far").write(ownerUID, "a", nil))

	// The guest calls itself, from an address of its own that `hosts allow` does not cover.
	d.host.Run(t, "ip addr add 192.0.2.7/32 dev lo")
	if tryIn(d.host, lab.Command("smbclient", "//192.0.2.7/team", "-U", smbLogin(ownerUID), "-c", "ls")) == nil {
		t.Error("Samba let an outsider in")
	}
	if log, err := os.ReadFile(d.Path("smbd.log")); !strings.Contains(string(log), "Denied connection from 192.0.2.7") {
		t.Errorf("Samba did not refuse the address: %s%v", log, err)
	}
}

// treeByV3 has the Linux client use each kind of name, and go on through a restart of the mds.
func (d *doors) treeByV3(t *testing.T) {
	d.host.Run(t, commandAs(ownerUID, "bash", "-euc", `cd `+d.v3.Dir+`; mkdir -p tree/{a,gone}; cd tree
		(set -C; echo text >a/file); ln a/file hard; ln -s a/file soft; mkfifo pipe; rmdir gone
		chmod 2750 a/file; touch -d @1000000000 a/file; mv a b; touch many-{1..60}; rm many-1; df .`))
	const describe = ` && find . -mindepth 1 -printf '%p %y %m %n %U %s %T@ %C@ %l\n' | sort`
	byV3 := d.host.Run(t, "cd "+d.v3.Path("tree")+describe)
	if byV4 := d.v4.Guest.Run(t, "cd "+d.v4.Path("tree")+describe); byV3 != byV4 || !strings.Contains(byV3, "./hard f 2750 2 1000 5 1000000000.0") {
		t.Errorf("by NFSv3:\n%s\nby NFSv4.2:\n%s", byV3, byV4)
	}
	job := d.host.Start(t, "appender", commandAs(ownerUID, "bash", "-ec", `exec 3>`+d.v3.Path("log")+`; printf before >&3; echo open
		until [ -e /tmp/restarted ]; do sleep 0.1; done; printf ' after' >&3`))
	job.Await(t, "open", 1)
	d.Restart(t)
	d.host.Run(t, "touch /tmp/restarted")
	job.Wait(t)
	d.libnfs.want(t, "log", []byte("before after"))
}
