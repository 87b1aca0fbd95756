package integration

import (
	"io/fs"
	"path/filepath"
	"slices"
	"testing"

	"github.com/terracefs/terrace/integration/internal/cluster"
	"github.com/terracefs/terrace/integration/internal/lab"
	"github.com/terracefs/terrace/internal/testenv"
)

var (
	big      = extent{1, 256 * mib}
	appendix = extent{2, 4099}
)

// spine is the cluster of TestSpine, with both its hosts' mounts.
type spine struct {
	terrace
	gpu1, gpu2 client
}

// TestSpine follows files from a GPU host's own NVMe down to S3 and through a crash of the mds.
func TestSpine(t *testing.T) {
	t.Parallel()
	cluster.Run(t, cluster.Options{Hosts: 2, NAS: true, S3: true}, func(t *testing.T, c *cluster.Cluster) {
		s := spine{terrace: start(t, c)}
		s.gpu1, s.gpu2 = s.mount(t, c.Guest(1), "/mnt"), s.mount(t, c.Guest(2), "/mnt")

		// Each of these needs the ones before it.
		_ = t.Run("1 gpu1 writes to its own NVMe by LOCALIO", s.writeLocally) &&
			t.Run("2 gpu2 reads straight from gpu1", s.readFromPeer) &&
			t.Run("3a the file is tiered under a reader", s.tierUnderReader) &&
			t.Run("3b it is read and appended to in S3", s.useFromS3) &&
			t.Run("4 mounts carry on after kill -9", s.crash)

		t.Run("3c a rewrite replaces both hosts' copies", s.rewrite)
		t.Run("5 a source tree is tiered and compares equal", s.tierTree)
		t.Run("a reader uses its own host's copy", s.readOwnCopy)
		t.Run("a container writes by LOCALIO", s.writeFromContainer)
		t.Run("random calls on files that move", s.randomCallsOnMovingFiles)
	})
}

// Some turns start from finished copies, and the others race the mover.
func (s spine) randomCallsOnMovingFiles(t *testing.T) {
	s.Apply(t, "{name: copied, path: /ai/copied, place_on: [gpu2, filer, archive]}", "{name: cold, path: /ai/cold, confine_to: archive}")
	top := pair{attach(t, s.gpu1), attach(t, s.gpu2)}
	for _, dir := range []string{"copied", "cold"} {
		top.in(t, dir).walks(t, rounds(1), func(w *walk) {
			w.closed = func() {
				if w.IntN(3) == 0 {
					w.note("waits for the mover")
					s.Wait(t, "/ai/"+dir+"/"+w.name)
				}
			}
			w.turnsByClose()
		})
	}
}

func (s spine) writeLocally(t *testing.T) {
	s.writeOnOwnHost(t, s.gpu1, s.gpu1.Guest, "big", big).wantLocalWrite(t)
	s.wantNewFilesOn(t, s.gpu1, s.gpu1.Guest)
	s.wantNewFilesOn(t, s.gpu2, s.gpu2.Guest)
}

func (s spine) readFromPeer(t *testing.T) {
	s.bypassingMDS(t, s.gpu2, s.gpu1.Guest, func() { s.gpu2.verify(t, "big", big) }).wantReadFromKnfsd(t, big.length)
}

func (s spine) tierUnderReader(t *testing.T) {
	const format = "inode %i, size %s, mtime %y, ctime %z"
	before := s.gpu2.stat(t, "big", format)
	r := s.gpu2.keepReading(t, "big", big)
	unchanged := func() {
		t.Helper()
		r.awaitPass(t)
		for _, c := range []client{s.gpu1, s.gpu2} {
			if now := c.stat(t, "big", format); now != before {
				t.Errorf("%s sees %s; it was %s", c.Guest.Name, now, before)
			}
		}
	}

	s.Apply(t, "{name: protect, path: /ai/big, place_on: [filer, archive]}")
	s.awaitCopies(t, "big", "archive", "filer", "gpu1")
	if n := s.objectsOnNAS(t, big.length); n != 1 {
		t.Errorf("the NAS holds %d objects of that size, want 1", n)
	}
	unchanged()

	s.Apply(t, "{name: clear, path: /ai/big, place_on: [filer, archive], exclude_from: nvme}")
	s.awaitCopies(t, "big", "archive", "filer")
	testenv.Eventually(t, "gpu1's object to be deleted", func() bool { return objectsOnHost(t, s.gpu1.Guest, big.length) == 0 })
	unchanged()

	s.Apply(t, "{name: freeze, path: /ai/big, confine_to: s3}")
	s.awaitCopies(t, "big", "archive")
	testenv.Eventually(t, "the NAS's object to be deleted", func() bool { return s.objectsOnNAS(t, big.length) == 0 })
	unchanged()
	r.stop(t)
}

func (s spine) useFromS3(t *testing.T) {
	inode, before := s.gpu1.stat(t, "big", "%i"), s.Status(t)
	s.gpu1.Guest.DropCaches(t)
	s.gpu1.verify(t, "big", big)
	if read := s.Status(t).BytesRead - before.BytesRead; read < big.length {
		t.Errorf("the mds counts %d bytes read through it, want at least %d", read, big.length)
	}
	s.wantCopies(t, "big", "archive")

	s.gpu1.append(t, "big", appendix)
	s.gpu2.verify(t, "big", big, appendix)
	s.awaitCopies(t, "big", "archive")
	if now := s.gpu2.stat(t, "big", "%i"); now != inode {
		t.Errorf("the inode number changed from %s to %s", inode, now)
	}
}

func (s spine) crash(t *testing.T) {
	const list = `cd /mnt; find . -type f ! -name journal -printf '%p %i %s %m %T@\n' | sort`
	fresh := extent{3, 2*mib + 1}
	s.Apply(t, "{name: freeze, path: /ai/big, confine_to: s3}", "{name: later, path: /ai/later, place_on: filer}")
	finishWriting := s.gpu1.holdOpen(t, "journal")
	s.gpu2.write(t, "fresh", fresh)
	before := s.gpu2.Guest.Run(t, list)

	s.Restart(t)

	finishWriting()
	testenv.Eventually(t, "grace to end", func() bool { return !s.Status(t).Grace })
	for _, c := range []client{s.gpu1, s.gpu2} {
		c.Guest.DropCaches(t)
		if after := c.Guest.Run(t, list); after != before {
			t.Errorf("%s lists:\n%s\nbefore the crash:\n%s", c.Guest.Name, after, before)
		}
		if got := c.Guest.Run(t, lab.Command("cat", c.Path("journal"))); got != "before\nafter" {
			t.Errorf("%s reads %q in the file that was open", c.Guest.Name, got)
		}
		c.verifyDirect(t, "fresh", fresh)
	}
	s.wantCopies(t, "big", "archive")
	s.gpu1.verifyDirect(t, "big", big, appendix)

	// The bypass, the applied objectives and the mover all still work. The file is written under a
	// name that no objective covers, or the mover's reads could fall into the measurement.
	s.bypassingMDS(t, s.gpu1, s.gpu1.Guest, func() { s.gpu1.write(t, "draft", fresh) }).wantLocalWrite(t)
	s.gpu1.Guest.Run(t, lab.Command("mv", s.gpu1.Path("draft"), s.gpu1.Path("later")))
	s.awaitCopies(t, "later", "filer", "gpu1")
}

// rewrite drops no caches: the other host must notice each change by itself.
func (s spine) rewrite(t *testing.T) {
	const name = "shared"
	s.Apply(t, "{name: both, path: /ai/shared, place_on: [gpu1, gpu2]}")
	changed := func(other client, contents ...extent) {
		t.Helper()
		other.verify(t, name, contents...)
		other.verifyDirect(t, name, contents...)
		s.awaitCopies(t, name, "gpu1", "gpu2")
		// Both now cache the bytes, and a layout that names their own copy.
		for _, c := range []client{s.gpu1, s.gpu2} {
			c.verify(t, name, contents...)
			c.verifyDirect(t, name, contents...)
		}
	}

	s.gpu1.write(t, name, extent{10, 4 * mib})
	changed(s.gpu2, extent{10, 4 * mib})

	t.Log("in place, by each host")
	s.gpu1.writeAt(t, name, mib+1, extent{11, mib})
	changed(s.gpu2, extent{10, mib + 1}, extent{11, mib}, extent{10, 2*mib - 1})
	s.gpu2.writeAt(t, name, 0, extent{12, 3 * mib})
	changed(s.gpu1, extent{12, 3 * mib}, extent{10, mib})

	t.Log("by O_TRUNC: to the same size, then to a smaller one")
	s.gpu1.write(t, name, extent{13, 4 * mib})
	changed(s.gpu2, extent{13, 4 * mib})
	s.gpu2.write(t, name, extent{14, 2*mib + 7})
	changed(s.gpu1, extent{14, 2*mib + 7})

	t.Log("by ftruncate")
	s.gpu1.Guest.Run(t, lab.Command("truncate", "-s", "1000", s.gpu1.Path(name)))
	changed(s.gpu2, extent{14, 1000})
}

func (s spine) tierTree(t *testing.T) {
	tree, archive := sourceTree(t, s.Lab)
	files, bytes := totals(t, tree)
	s.gpu1.unpack(t, archive)
	s.Apply(t, "{name: tree, path: /ai/net, place_on: [filer, archive], exclude_from: nvme}")
	s.Wait(t, "/ai/net")

	where := s.Where(t, "/ai/net")
	if !where.Aligned || !where.Safe || where.Files != files || where.Size != bytes {
		t.Errorf("want %d files of %d bytes, aligned and safe; got %+v", files, bytes, where)
	}
	var volumes []string
	for _, total := range where.Volumes {
		volumes = append(volumes, total.Volume)
		if total.Bytes != bytes {
			t.Errorf("%s holds %d bytes, want %d", total.Volume, total.Bytes, bytes)
		}
	}
	if slices.Sort(volumes); !slices.Equal(volumes, []string{"archive", "filer"}) {
		t.Errorf("the tree is on %v", volumes)
	}
	s.gpu2.compareTree(t, archive)

	s.Apply(t, "{name: tree, path: /ai/net, confine_to: s3}")
	s.Wait(t, "/ai/net")
	if got := s.Where(t, "/ai/net").Volumes; len(got) != 1 || got[0].Volume != "archive" {
		t.Errorf("want the tree only in S3, got %+v", got)
	}
	s.gpu1.compareTree(t, archive)
}

func totals(t *testing.T, tree string) (files, bytes int64) {
	t.Helper()
	err := filepath.Walk(tree, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			files++
			bytes += info.Size()
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files, bytes
}

func (s spine) readOwnCopy(t *testing.T) {
	data := extent{20, 8 * mib}
	s.gpu1.write(t, "everywhere", data)
	s.Apply(t, "{name: everywhere, path: /ai/everywhere, place_on: [gpu1, gpu2, filer]}")
	s.awaitCopies(t, "everywhere", "filer", "gpu1", "gpu2")
	// Only LOCALIO reads with no RPC, and it reaches only the reader's own host.
	for _, c := range []client{s.gpu2, s.gpu1} {
		s.bypassingMDS(t, c, c.Guest, func() { c.verifyDirect(t, "everywhere", data) }).wantLocalRead(t)
	}
}

// The container shares neither address nor name with its host; the volume's aliases tie them together.
func (s spine) writeFromContainer(t *testing.T) {
	host, data := s.gpu1.Guest, extent{30, big.length}
	box := s.mount(t, host.Container(t, "job1"), "/box")
	s.writeOnOwnHost(t, box, host, "boxed", data).wantLocalWrite(t)
	s.bypassingMDS(t, box, host, func() { box.verifyDirect(t, "boxed", data) }).wantLocalRead(t)
	s.wantNewFilesOn(t, box, host)
}

// Without LOCALIO, the data still goes to the host's own knfsd.
func TestStockKernels(t *testing.T) {
	t.Parallel()
	for _, kernel := range []lab.Kernel{lab.Stock61, lab.Stock612} {
		t.Run(string(kernel), func(t *testing.T) {
			cluster.Run(t, cluster.Options{Hosts: 2, Kernel: kernel, ManyPaths: kernel == lab.Stock612}, func(t *testing.T, c *cluster.Cluster) {
				s := spine{terrace: start(t, c)}
				s.gpu1, s.gpu2 = s.mount(t, c.Guest(1), "/mnt"), s.mount(t, c.Guest(2), "/mnt")
				s.writeOnOwnHost(t, s.gpu1, s.gpu1.Guest, "big", big).wantWriteToKnfsd(t, big.length)
				s.wantNewFilesOn(t, s.gpu1, s.gpu1.Guest)
				s.readFromPeer(t)
				pair{attach(t, s.gpu1), attach(t, s.gpu2)}.run(t, appendChecks, []check{{"random calls", pair.randomCalls}})
				if kernel == lab.Stock612 {
					t.Run("many paths", s.manyPaths)
				}
			})
		})
	}
}
