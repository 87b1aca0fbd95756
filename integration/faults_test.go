package integration

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/integration/internal/cluster"
	"github.com/terracefs/terrace/integration/internal/remote"
	"github.com/terracefs/terrace/internal/testenv"
)

// resumeLimit is how soon after the end of grace I/O must go on.
const resumeLimit = 10 * time.Second

// faults is a cluster of TestFaults, with both its hosts at the top of the share.
type faults struct {
	terrace
	pair
	s3    s3Proxy
	mover cluster.LocalMover
}

// TestFaults breaks one part after another under running programs. It has limits on time, so no other
// test runs beside its two labs, which mostly wait.
func TestFaults(t *testing.T) {
	t.Run("hosts", func(t *testing.T) {
		t.Parallel()
		f := new(faults)
		opts := cluster.Options{Hosts: 2, NAS: true, S3: true, S3Proxy: f.s3.start, NoMover: true, RepairAfter: 3 * time.Second}
		cluster.Run(t, opts, func(t *testing.T, c *cluster.Cluster) {
			f.start(t, c)
			// A failure may leave the cluster broken.
			_ = t.Run("flaky S3", f.flakyS3) &&
				t.Run("killed mover", f.killedMover) &&
				t.Run("append during an outage", f.appendDuringOutage) &&
				t.Run("partition", f.partition) &&
				t.Run("power cut", f.hostPowerCut) &&
				t.Run("lost volume", f.lostVolume)
		})
	})
	t.Run("mds", func(t *testing.T) {
		t.Parallel()
		cluster.Run(t, cluster.Options{Hosts: 2, NoMover: true, MDSInGuest: true}, func(t *testing.T, c *cluster.Cluster) {
			f := new(faults)
			f.start(t, c)
			_ = t.Run("power cut", f.mdsPowerCut) &&
				t.Run("crash with a client", f.crashWithClient) &&
				t.Run("full volumes", f.fullVolumes)
		})
	})
}

func (f *faults) start(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	f.terrace = start(t, c)
	f.mover = f.StartLocalMover(t)
	f.pair = pair{attach(t, f.mount(t, c.Guest(1), "/mnt")), attach(t, f.mount(t, c.Guest(2), "/mnt"))}
}

// begin makes a scenario's folder, and puts its objectives in force beside the standing ones.
func (f *faults) begin(t *testing.T, dir string, objectives ...string) pair {
	t.Helper()
	f.Apply(t, slices.Concat(standing, objectives)...)
	p := f.in(t, dir)
	p.in(t, "on-gpu1")
	p.in(t, "on-gpu2")
	return p
}

// awaitSafe waits until the movers have caught up with all that fio wrote.
func (f *faults) awaitSafe(t *testing.T, p pair) {
	t.Helper()
	f.MDS(t, "wait", "--safe", "--timeout", "2m", "/ai/"+path.Base(p.a.dir)+"/fio")
}

func (f *faults) awaitVolume(t *testing.T, name, state string) {
	t.Helper()
	testenv.Eventually(t, name+" to be "+state, func() bool { return f.Poll(t).Volume(name).State == state })
}

// rebootGPU2 brings the host back as its boot scripts would. No admin command follows.
func (f *faults) rebootGPU2(t *testing.T) {
	t.Helper()
	f.Guest(2).Boot(t)
	f.Guest(2).Export(t)
	f.awaitVolume(t, "gpu2", "up")
}

func (f *faults) remountGPU2(t *testing.T) {
	t.Helper()
	f.b = attach(t, f.mount(t, f.Guest(2), "/mnt"))
}

// dataSynced leaves a new file open after fdatasync alone, which tells the mds nothing.
func (h host) dataSynced(t *testing.T, name string, data []byte) remote.File {
	t.Helper()
	f := h.open(t, name, unix.O_WRONLY|unix.O_CREAT|unix.O_APPEND)
	succeeds(t, errors.Join(f.Write(0, data), f.Do(unix.SYS_FDATASYNC)))
	return f
}

// background runs a call that is expected to wait.
func background(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	return done
}

func (f *faults) flakyS3(t *testing.T) {
	p := f.begin(t, "s3", "{name: out, path: /ai/s3/fio/*/small, place_on: archive}", "{name: cold, path: /ai/s3/cold, confine_to: archive}")
	cold, data := p.in(t, "cold"), noise(1, 2*mib+100)
	const files = 6
	for i := range files {
		cold.a.put(t, fmt.Sprint(i), data[i:])
	}
	f.Wait(t, "/ai/s3/cold")
	loads := f.startLoad(t, p)

	f.s3.flaky.Store(true)
	defer f.s3.flaky.Store(false)
	for i := range files - 1 {
		cold.b.stores(t, fmt.Sprint(i), data[i:])
	}
	last := fmt.Sprint(files - 1)
	succeeds(t, cold.b.dataSynced(t, last, []byte("more")).Close())
	testenv.Eventually(t, "every kind of fault to recur", func() bool { return f.s3.leastSpoiled() >= 4 })
	f.s3.flaky.Store(false)

	finish(t, loads)
	f.Apply(t, "{name: all, path: /ai/s3, confine_to: archive}")
	f.Wait(t, "/ai/s3")
	cold.a.stores(t, last, append(data[files-1:], "more"...))
	for _, l := range loads {
		l.verify(t, l.host, l.written(t))
	}
}

// The mover dies after an upload has landed, and before it can say so.
func (f *faults) killedMover(t *testing.T) {
	p := f.begin(t, "mover", "{name: out, path: /ai/mover/fio/*/small, place_on: archive}")
	loads := f.startLoad(t, p)
	f.s3.holding.Store(true)
	testenv.Eventually(t, "uploads to be under way", func() bool { return f.s3.held.Load() >= 2 })
	f.mover.Kill()
	f.s3.holding.Store(false)
	f.mover = f.StartLocalMover(t)
	finish(t, loads)
	f.awaitSafe(t, p)
	f.Wait(t, "/ai/mover/fio/gpu1/small")
	f.Wait(t, "/ai/mover/fio/gpu2/small")
}

// Only the volume knows where the first host stopped, since an unlock sends no LAYOUTCOMMIT.
func (f *faults) appendDuringOutage(t *testing.T) {
	p := f.begin(t, "outage")
	const name, flags = "on-gpu1/log", unix.O_WRONLY | unix.O_CREAT | unix.O_APPEND
	first, second := p.a.open(t, name, flags), p.b.open(t, name, flags)
	succeeds(t, writeLocked(first, "first\n"))

	f.Guest(1).Run(t, "exportfs -ua")
	f.awaitVolume(t, "gpu1", "down")
	refusals := func() int64 { stats := p.b.counters(t); return stats.Errors["GETATTR"] + stats.Errors["LAYOUTGET"] }
	before := refusals()
	added := background(func() error { return writeLocked(second, "second\n") })
	testenv.Eventually(t, "the second host to be told to wait", func() bool { return refusals() > before })
	f.Guest(1).Export(t)

	succeeds(t, errors.Join(<-added, first.Close(), second.Close()))
	p.hold(t, name, []byte("first\nsecond\n"))
}

func (f *faults) partition(t *testing.T) {
	p := f.begin(t, "silent",
		"{name: nas, path: /ai/silent/nas, place_on: [gpu2, filer]}",
		"{name: s3, path: /ai/silent/s3, place_on: [gpu2, archive]}",
		"{name: twice, path: /ai/silent/twice, copies: 2}")
	data := noise(2, 300000)
	for _, name := range []string{"nas", "s3", "twice"} {
		p.b.put(t, name, data)
		f.Wait(t, "/ai/silent/"+name)
	}
	loads := f.startLoad(t, p)
	var readers []remote.File
	for _, name := range []string{"nas", "s3"} { // Each gets a layout that starts with gpu2, the fastest tier.
		r := p.a.open(t, name, unix.O_RDONLY|unix.O_DIRECT)
		sameBytes(t, name, must(r.Read(0, mib))(t), data)
		readers = append(readers, r)
	}

	f.Guest(2).Partition(t)
	cut := time.Now()
	for _, r := range readers {
		sameBytes(t, "the other copy", must(r.Read(0, mib))(t), data)
		succeeds(t, r.Close())
	}
	t.Logf("reads failed over in %v", time.Since(cut).Round(10*time.Millisecond))
	p.a.put(t, "on-gpu2/new", data)
	p.a.stores(t, "on-gpu2/new", data)
	testenv.Eventually(t, "two copies elsewhere", func() bool {
		copies := f.Where(t, "/ai/silent/twice").Current()
		return len(copies) == 2 && !slices.Contains(copies, "gpu2")
	})
	testenv.Eventually(t, "gpu2's lease to lapse", func() bool { return f.Poll(t).Clients == 1 })
	f.Guest(2).Heal(t)

	finish(t, loads)
	f.awaitCopies(t, "silent/nas", "filer", "gpu2")
	if copies := f.Where(t, "/ai/silent/twice").Current(); !slices.Contains(copies, "gpu2") {
		t.Errorf("gpu2's copy does not count again: %v", copies)
	}
	p.hold(t, "twice", data)
	f.awaitSafe(t, p)
}

func (f *faults) hostPowerCut(t *testing.T) {
	p, data := f.begin(t, "cut"), noise(3, 100001)
	loads := f.startLoad(t, p)
	written := loads[1].written(t)
	awaitProgress(t, loads[1]) // so all of that has been synced
	p.b.dataSynced(t, "on-gpu1/synced", data)
	p.b.dataSynced(t, "on-gpu2/synced", data)

	f.Guest(2).Kill(t)
	p.a.stores(t, "on-gpu1/synced", data)
	f.rebootGPU2(t)
	since := must(p.a.Now())(t)
	f.remountGPU2(t)
	p.b = f.b.in("cut")

	awaitProgress(t, loads[0])
	survived, stall := loads[0].stop(t, since)
	t.Logf("I/O resumed within %v", stall.Round(10*time.Millisecond))
	loads[0].verify(t, p.b, survived)
	loads[1].verify(t, p.a, written)
	p.hold(t, "on-gpu2/synced", data)
	f.awaitSafe(t, p)
}

func (f *faults) lostVolume(t *testing.T) {
	p := f.begin(t, "lost", "{name: safe-too, path: /ai/lost/model, durability: 6}")
	safe := noise(4, 200000)
	p.b.put(t, "model", safe)
	f.Wait(t, "/ai/lost/model")
	// While it is open, the new version has one copy.
	next := p.b.open(t, "model", unix.O_WRONLY|unix.O_TRUNC|unix.O_SYNC)
	succeeds(t, next.Write(0, noise(5, 100000)))
	p.b.put(t, "only", safe)
	reader := p.a.open(t, "model", unix.O_RDONLY|unix.O_DIRECT)
	sameBytes(t, "the new version", must(reader.Read(0, mib))(t), noise(5, 100000))
	writer := p.a.open(t, "on-gpu2/log", unix.O_WRONLY|unix.O_CREAT|unix.O_SYNC)
	direct := p.a.open(t, "on-gpu2/direct", unix.O_WRONLY|unix.O_CREAT|unix.O_DIRECT)
	succeeds(t, errors.Join(writer.Write(0, []byte("one")), direct.Write(0, []byte("one"))))
	p.b.put(t, "unread", safe)
	cached := p.a.open(t, "unread", unix.O_RDONLY)

	f.Guest(2).Kill(t)
	waiting := map[string]<-chan error{
		"a direct read":  background(func() error { return errorOf(reader.Read(0, mib)) }),
		"a read":         background(func() error { return errorOf(cached.Read(0, mib)) }),
		"an open":        background(func() error { return errorOf(p.a.get("only", 0)) }),
		"a write":        background(func() error { return writer.Write(3, []byte("two")) }),
		"a direct write": background(func() error { return direct.Write(3, []byte("two")) }),
	}
	f.awaitVolume(t, "gpu2", "down")
	for what, call := range waiting {
		if len(call) > 0 {
			t.Fatalf("%s did not wait for the host: %v", what, <-call)
		}
	}
	cost := f.MDS(t, "volume", "lost", "gpu2")
	for _, name := range []string{"model", "only", "on-gpu2/log"} {
		if !strings.Contains(cost, "/ai/lost/"+name) {
			t.Errorf("%s is not among the losses:\n%s", name, cost)
		}
	}
	for what, call := range waiting {
		if err := <-call; !errors.Is(err, unix.EIO) {
			t.Errorf("%s ended with %v, want EIO", what, err)
		}
	}
	for _, file := range []remote.File{reader, cached, writer, direct} {
		_ = file.Close() // It may report the loss again.
	}

	f.MDS(t, "recover", "/ai/lost/model")
	p.a.holds(t, "model", safe)
	p.a.stores(t, "model", safe)
	p.a.put(t, "only", []byte("anew"))
	p.a.stores(t, "only", []byte("anew"))
	for _, name := range []string{"unread", "on-gpu2/log", "on-gpu2/direct"} {
		succeeds(t, p.a.unlink(name))
	}
}

func (f *faults) mdsPowerCut(t *testing.T) {
	p, data := f.begin(t, "cut"), noise(6, 100001)
	loads := f.startLoad(t, p)
	p.a.put(t, "closed", data)
	succeeds(t, p.a.rename("closed", "renamed"))
	synced := p.b.dataSynced(t, "synced", data)

	f.CutPower(t)
	f.awaitGrace(t)
	// By the guests' own logs, so the test's pace plays no part.
	if stall := finish(t, loads); stall > resumeLimit {
		t.Errorf("after the end of grace, a job was held up for %v", stall)
	}
	p.hold(t, "renamed", data)
	p.a.stores(t, "synced", data)
	succeeds(t, errors.Join(synced.Write(0, []byte("more")), synced.Close()))
	p.hold(t, "synced", append(data, "more"...))
	f.awaitSafe(t, p)
}

// Nobody who knew the files' sizes survives.
func (f *faults) crashWithClient(t *testing.T) {
	p, data := f.begin(t, "both"), noise(7, 100001)
	p.b.dataSynced(t, "on-gpu1/synced", data)
	p.b.dataSynced(t, "on-gpu2/synced", data)
	f.Guest(2).Kill(t)
	f.Restart(t)
	// Grace now runs to its end, and a client that is told to wait pauses for longer each time.
	created := background(func() error { return p.a.tryOpen("new", unix.O_WRONLY|unix.O_CREAT) })
	f.awaitGrace(t)
	over := time.Now()
	succeeds(t, <-created)
	if stall := time.Since(over).Round(10 * time.Millisecond); stall > resumeLimit {
		t.Errorf("an open took until %v after the end of grace", stall)
	} else {
		t.Logf("I/O resumed within %v", stall)
	}
	f.rebootGPU2(t)
	f.remountGPU2(t)
	p.b = f.b.in("both")
	p.hold(t, "on-gpu1/synced", data)
	p.hold(t, "on-gpu2/synced", data)
}

// fill leaves a host's disk with that much room, for root too.
func (f *faults) fill(t *testing.T, n, room int) {
	t.Helper()
	f.Guest(n).Run(t, fmt.Sprintf(`cd /nvme; sync -f .; fallocate -l %d room
		fallocate -l 100G filler || true; head -c 64M /dev/zero >crumbs || true; rm room; sync -f .`, room))
}

func (f *faults) fullVolumes(t *testing.T) {
	const piece = 256 << 10
	p, data := f.begin(t, "full"), noise(8, 8*piece)
	w := p.a.open(t, "moves", unix.O_WRONLY|unix.O_CREAT)
	succeeds(t, errors.Join(w.Write(0, data[:piece]), w.Do(unix.SYS_FSYNC)))
	f.wantCopies(t, "full/moves", "gpu1")
	f.fill(t, 1, piece)
	succeeds(t, errors.Join(w.Write(piece, data[piece:]), w.Do(unix.SYS_FSYNC)))
	f.wantCopies(t, "full/moves", "gpu2")
	p.b.stores(t, "moves", data)

	f.fill(t, 2, piece)
	failsWith(t, unix.ENOSPC, errors.Join(w.Write(len(data), noise(9, 8*mib)), w.Do(unix.SYS_FSYNC)))
	_ = w.Close() // It may report that again.
	if got := must(p.b.get("moves", unix.O_DIRECT))(t); !bytes.HasPrefix(got, data) {
		t.Errorf("what was synced before the disk filled is not among these %d bytes", len(got))
	}

	for n := range 2 {
		f.Guest(n+1).Run(t, "rm /nvme/filler /nvme/crumbs")
	}
	testenv.Eventually(t, "df to show room", func() bool {
		fs := must(p.a.Statfs())(t)
		return fs.Bavail > fs.Blocks*2/3
	})
	p.a.put(t, "after", data)
	p.hold(t, "after", data)
}
