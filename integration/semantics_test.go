package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/integration/internal/cluster"
	"github.com/terracefs/terrace/integration/internal/lab"
	"github.com/terracefs/terrace/integration/internal/remote"
	"github.com/terracefs/terrace/internal/testenv"
)

// semantics is the cluster of TestSemantics, with both its hosts at the top of the share.
type semantics struct {
	terrace
	pair
}

// TestSemantics does what programs do, on two hosts, and expects what Linux's own server gives.
func TestSemantics(t *testing.T) {
	t.Parallel()
	opts := cluster.Options{Hosts: 2, Folder: true, Shares: []string{
		"{name: squashed, clients: [" + lab.Network + "]}",
		"{name: private, clients: [10.77.0.11], root_squash: false}",
		"{name: models, clients: [" + lab.Network + "], root_squash: false, read_only: true, secure: false}",
	}}
	cluster.Run(t, opts, func(t *testing.T, c *cluster.Cluster) {
		s := semantics{terrace: start(t, c)}
		s.pair = pair{attach(t, s.mount(t, c.Guest(1), "/mnt")), attach(t, s.mount(t, c.Guest(2), "/mnt"))}
		s.Apply(t, "{name: folder, path: /ai/folder, confine_to: scratch}")

		t.Run("df", s.df)
		t.Run("round trips", s.roundTrips)
		t.Run("exports", func(t *testing.T) { s.run(t, nameChecks, dataChecks, appendChecks, rangeChecks, lockChecks) })
		t.Run("folder volume", s.folderVolume)
		t.Run("NFSv4.1", s.minorVersion1)
		t.Run("shares", s.shares)
		t.Run("a client with no volume", s.outsider)
		t.Run("LAYOUTSTATS and LAYOUTERROR", s.layoutReports)
		t.Run("state is reclaimed", s.reclaim)
		t.Run("a silent client loses its lock", s.silentClient)
	})
}

func (s semantics) df(t *testing.T) {
	const size, slack = 256 * mib, 16 * mib
	space := func(p remote.Process) (total, free int64) {
		fs := must(p.Statfs())(t)
		return int64(fs.Blocks) * fs.Bsize, int64(fs.Bavail) * fs.Bsize
	}
	agrees := func() bool {
		total, free := space(s.a.Process)
		total1, free1 := space(s.a.In("/nvme"))
		total2, free2 := space(s.b.In("/nvme"))
		near := func(got, want int64) bool { return max(got-want, want-got) < slack }
		return near(total, total1+total2+cluster.FolderCapacity) && near(free, free1+free2+cluster.FolderCapacity)
	}
	testenv.Eventually(t, "df to show the sum of the volumes", agrees)
	s.Guest(2).Run(t, fmt.Sprintf("fallocate -l %d /nvme/other", size))
	testenv.Eventually(t, "df to show that a disk has less room", agrees)
	s.Guest(2).Run(t, "rm /nvme/other")

	f := s.a.open(t, "huge", unix.O_WRONLY|unix.O_CREAT)
	failsWith(t, unix.ENOSPC, fallocate(f, 0, 0, 1<<40))
	succeeds(t, f.Close())
}

// Clients cannot reach a folder, so its bytes pass through the mds. Only a folder knows its holes.
func (s semantics) folderVolume(t *testing.T) {
	p, data, before := s.in(t, "folder"), noise(1, 3*mib+1), s.Poll(t)
	p.a.put(t, "f", data)
	p.b.holds(t, "f", data)
	s.wantCopies(t, "folder/f", "scratch")
	if now := s.Poll(t); min(now.BytesWritten-before.BytesWritten, now.BytesRead-before.BytesRead) < int64(len(data)) {
		t.Errorf("the mds counts %+v; before, %+v", now, before)
	}
	p.run(t, dataChecks, appendChecks, rangeChecks)

	f := p.a.open(t, "holes", unix.O_RDWR|unix.O_CREAT)
	succeeds(t, f.Write(0, data[:holeyFile]))
	succeeds(t, fallocate(f, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, holeStart, holeEnd-holeStart))
	equal(t, "the hole's start", must(seek(f, 0, unix.SEEK_HOLE))(t), holeStart)
	equal(t, "the hole's end", must(seek(f, holeStart, unix.SEEK_DATA))(t), holeEnd)
	succeeds(t, f.Close())
}

func (s semantics) minorVersion1(t *testing.T) {
	g := s.Guest(1)
	g.Run(t, "mkdir /old; mount -t nfs -o vers=4.1 "+lab.Address+":/ai /old; grep -q ' /old .*vers=4.1' /proc/mounts")
	old := lab.Mount{Guest: g, Dir: "/old"}
	pair{s.a.on(old), s.b}.in(t, "old").run(t, dataChecks, appendChecks, lockChecks)
	if stats := old.Stats(t); !stats.FlexFiles || stats.PNFSReads == 0 || stats.PNFSWrites == 0 {
		t.Errorf("the mount did not use pNFS: %+v", stats)
	}
	g.Run(t, "umount /old")
}

func wantRefused(t *testing.T, g *lab.Guest, share, options, why string) {
	t.Helper()
	out, err := g.Try(time.Minute, "mkdir -p /refused; "+lab.Command("mount", "-t", "nfs", "-o", options, lab.Address+":/"+share, "/refused"))
	if err == nil || !strings.Contains(out, why) {
		t.Errorf("%s mounts %s with %s: %v, %q; want %q", g.Name, share, options, err, out, why)
	}
}

func (s semantics) shares(t *testing.T) {
	mount := func(share string) host {
		return s.a.on(s.Guest(1).Mount(t, lab.Address+":/"+share, "/"+share))
	}
	const nobody = 65534
	squashed := mount("squashed")
	squashed.put(t, "root's", []byte("squashed"))
	made := squashed.stat(t, "root's")
	equal(t, "the owner and group", [2]uint32{made.Uid, made.Gid}, [2]uint32{nobody, nobody})
	squashed.as(alice).put(t, "secret", []byte("alice's"))
	succeeds(t, squashed.as(alice).chmod("secret", 0o600))
	failsWith(t, unix.EACCES, squashed.tryOpen("secret", unix.O_RDONLY))
	failsWith(t, unix.EPERM, squashed.chown("secret", 0, 0))

	mount("private").put(t, "f", []byte("gpu1 only"))
	wantRefused(t, s.Guest(2), "private", "vers=4.2", "access denied")

	models := mount("models")
	equal(t, "the number of names", len(models.list(t, nil)), 0)
	failsWith(t, unix.EROFS, models.tryOpen("f", unix.O_WRONLY|unix.O_CREAT))
	failsWith(t, unix.EROFS, models.mkdir("d", 0o755))
	failsWith(t, unix.EROFS, models.chmod(".", 0o700))
	s.Guest(1).Run(t, "umount /squashed /private /models")
}

// Mounts of one server share a connection, so noresvport needs a client of its own: a container, at an
// address that no volume claims.
func (s semantics) outsider(t *testing.T) {
	box := s.Guest(1).Container(t, "outsider")
	box.Run(t, "ip address flush dev eth1; ip address add 10.77.0.31/24 dev eth1")
	wantRefused(t, box, "ai", "vers=4.2,noresvport", "not permitted")
	box.Mount(t, lab.Address+":/models", "/box", "noresvport")
	box.Run(t, "ls /box; umount /box")

	p := pair{s.a.on(s.Mount(t, box, "/box")), s.b}.in(t, "outsider")
	p.copyRange(t)
	// After a refusal the client would copy by itself, and write.
	if calls := p.a.counters(t).Ops; calls["COPY"] == 0 || calls["WRITE"] != 0 {
		t.Errorf("the client sent %d COPY and %d WRITE calls", calls["COPY"], calls["WRITE"])
	}
	box.Run(t, "umount /box")
}

func (s semantics) layoutReports(t *testing.T) {
	p, data := s.in(t, "reports"), noise(1, 77777)
	size, wrote, read := int64(len(data)), s.Traffic(t, "gpu1").Written, s.Traffic(t, "gpu2").Read
	p.a.put(t, "f", data)
	s.Guest(2).Run(t, "echo 1 >/sys/module/nfsv4/parameters/layoutstats_timer")
	f, before := p.b.open(t, "f", unix.O_RDONLY|unix.O_DIRECT), p.b.counters(t)
	accepted := func(op string) bool {
		calls := p.b.counters(t).Since(before)
		return calls.Ops[op] > calls.Errors[op]
	}
	testenv.Eventually(t, "the mds to accept LAYOUTSTATS", func() bool {
		sameBytes(t, "the file", must(f.Read(0, mib))(t), data)
		return accepted("LAYOUTSTATS")
	})
	// The write is told with the layout's return, and the reads by LAYOUTSTATS, since the file is still open.
	testenv.Eventually(t, "the mds to count the bytes", func() bool {
		return s.Traffic(t, "gpu1").Written.Local >= wrote.Local+size && s.Traffic(t, "gpu2").Read.Remote >= read.Remote+size
	})
	if now := s.Traffic(t, "gpu1").Written; now != (cluster.Ways{Local: wrote.Local + size, Remote: wrote.Remote, MDS: wrote.MDS}) {
		t.Errorf("%d bytes took gpu1's writes from %+v to %+v", size, wrote, now)
	}
	s.Guest(2).Run(t, "echo 0 >/sys/module/nfsv4/parameters/layoutstats_timer")
	succeeds(t, f.Close())

	// The client reports a mirror that refuses it, and goes on with the next.
	s.Apply(t, "{name: both, path: /ai/reports, place_on: [gpu1, gpu2]}")
	s.awaitCopies(t, "reports/f", "gpu1", "gpu2")
	s.Guest(2).DropCaches(t)
	f = p.b.open(t, "f", unix.O_RDONLY|unix.O_DIRECT)
	sameBytes(t, "the file", must(f.Read(0, mib))(t), data)
	s.Guest(2).Run(t, fmt.Sprintf("find /nvme/objects -size %dc -exec chown 1:1 {} +; exportfs -f", len(data)))
	sameBytes(t, "the file", must(f.Read(0, mib))(t), data)
	testenv.Eventually(t, "the mds to accept LAYOUTERROR", func() bool { return accepted("LAYOUTERROR") })
	succeeds(t, f.Close())
}

func (s semantics) reclaim(t *testing.T) {
	p := s.in(t, "reclaim")
	a, b := p.a.open(t, "locked", unix.O_RDWR|unix.O_CREAT), p.b.open(t, "locked", unix.O_RDWR)
	succeeds(t, lock(a, unix.F_WRLCK, 0, 10))
	succeeds(t, lock(b, unix.F_WRLCK, 10, 10))
	succeeds(t, p.a.tryOpen("delegated", unix.O_RDONLY|unix.O_CREAT)) // a new file's delegation lasts under a second
	delegated := p.a.open(t, "delegated", unix.O_RDWR)
	succeeds(t, lock(delegated, unix.F_WRLCK, 0, 0))
	succeeds(t, delegated.Write(0, []byte("cached")))
	p.b.put(t, "unlinked", []byte("nameless"))
	unlinked := p.b.open(t, "unlinked", unix.O_RDONLY|unix.O_DIRECT)
	succeeds(t, p.a.unlink("unlinked"))

	s.Restart(t)
	s.awaitGrace(t)
	// Had it run to its end, some client would be missing.
	if log := testenv.Tail(s.Path("mds.log"), 20); !strings.Contains(log, "clients_missing=0") || !strings.Contains(log, "clients=2") {
		t.Errorf("grace did not end with the return of two clients:\n%s", log)
	}

	failsWith(t, unix.EAGAIN, lock(b, unix.F_WRLCK, 9, 1))
	failsWith(t, unix.EAGAIN, lock(a, unix.F_WRLCK, 10, 1))
	succeeds(t, a.Write(0, []byte("0123456789")))
	succeeds(t, a.Close())
	succeeds(t, lock(b, unix.F_WRLCK, 0, 10))
	sameBytes(t, "the locked file", must(b.Read(0, 100))(t), []byte("0123456789"))
	sameBytes(t, "the unlinked file", must(unlinked.Read(0, 100))(t), []byte("nameless"))
	other := p.b.open(t, "delegated", unix.O_RDWR)
	failsWith(t, unix.EAGAIN, lock(other, unix.F_RDLCK, 0, 1))
	for _, f := range []remote.File{b, unlinked, other, delegated} {
		succeeds(t, f.Close())
	}
	p.hold(t, "delegated", []byte("cached"))
}

func (c terrace) awaitGrace(t *testing.T) {
	t.Helper()
	testenv.Eventually(t, "grace to end", func() bool { return !c.Poll(t).Grace })
}

func (s semantics) silentClient(t *testing.T) {
	p := s.in(t, "silent")
	a, b := p.a.open(t, "f", unix.O_RDWR|unix.O_CREAT|unix.O_SYNC), p.b.open(t, "f", unix.O_RDWR|unix.O_SYNC)
	succeeds(t, lock(b, unix.F_WRLCK, 0, 0))
	succeeds(t, b.Write(0, []byte("gpu2 was here")))
	got := p.a.awaitLock(t, a)
	s.Guest(2).Partition(t)
	succeeds(t, <-got)
	sameBytes(t, "what was synced under the lock", must(a.Read(0, 100))(t), []byte("gpu2 was here"))
	succeeds(t, a.Write(0, []byte("gpu1")))
	s.Guest(2).Heal(t)

	// The old holder is fenced, and learns that its lock is gone.
	failsWith(t, unix.EIO, b.Write(0, []byte("late")))
	_ = b.Close() // It may report that again.
	succeeds(t, a.Close())
	p.hold(t, "f", []byte("gpu1 was here"))
}
