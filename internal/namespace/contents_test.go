package namespace

import (
	"encoding/hex"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/kv"
)

func volumesOf(c *Contents) (volumes []VolumeID) {
	if c != nil {
		for _, c := range c.Copies {
			volumes = append(volumes, c.Volume)
		}
	}
	return volumes
}

type on = []VolumeID

func (f *fixture) wantCopies(p string, current, kept, garbage on) {
	f.t.Helper()
	ino := f.stat(p)
	if got := [3]on{volumesOf(&ino.Contents), volumesOf(ino.Kept), f.garbage()}; !reflect.DeepEqual(got, [3]on{current, kept, garbage}) {
		f.t.Fatalf("current, kept and garbage are on %v, want %v", got, [3]on{current, kept, garbage})
	}
	f.check()
}

func (f *fixture) rewrite(p string, size int64) {
	f.edit(p, func(_ *Tx, ino *Inode) { ino.Open(ino.Copies[0]) })
	f.edit(p, func(tx *Tx, ino *Inode) {
		ino.Size, ino.Intent.Written = size, true
		ino.Seal(tx.Now)
	})
}

func TestOpeningWithoutWritingMakesNoVersion(t *testing.T) {
	f := newFixture(t)
	f.write("/f", 10, 1, 2, 3)
	before := f.stat("/f")
	f.edit("/f", func(_ *Tx, ino *Inode) { ino.Open(ino.Copies[1]) })
	f.wantCopies("/f", on{2}, nil, nil)
	f.edit("/f", func(tx *Tx, ino *Inode) { ino.Seal(tx.Now) })
	f.wantCopies("/f", on{2, 1, 3}, nil, nil)
	if ino := f.stat("/f"); ino.Version != before.Version || ino.Checksum != before.Checksum || ino.Change() != before.Change() {
		t.Errorf("it was %+v, and is %+v", before, ino)
	}
}

func TestLastSafeVersionIsKept(t *testing.T) {
	f := newFixture(t)
	f.write("/f", 10, 1, 2)
	f.rewrite("/f", 20)
	f.wantCopies("/f", on{1}, on{2}, nil)

	// The second version never had a second copy, so the third keeps the first.
	f.edit("/f", func(tx *Tx, ino *Inode) { ino.Overwrite(newCopy(tx, 1)) })
	f.edit("/f", func(tx *Tx, ino *Inode) {
		ino.Size = 30
		ino.Seal(tx.Now)
	})
	f.wantCopies("/f", on{1}, on{2}, on{1})

	// The third does, so the fourth keeps that, though no verdict has released the first.
	f.edit("/f", func(tx *Tx, ino *Inode) { ino.Copies, ino.Checksum = append(ino.Copies, newCopy(tx, 3)), 30 })
	f.rewrite("/f", 40)
	f.wantCopies("/f", on{1}, on{3}, on{1, 2})

	f.edit("/f", func(tx *Tx, ino *Inode) { ino.Recover(tx.Now) })
	f.wantCopies("/f", on{3}, nil, on{1, 1, 2})
	if ino := f.stat("/f"); ino.Size != 30 || ino.Checksum != 30 || ino.Version != 4 {
		t.Errorf("recovered %+v", ino)
	}
}

func TestRenameOverKeepsTheSafeOneOfTwo(t *testing.T) {
	f := newFixture(t)
	f.write("/new", 10, 1, 2)
	f.rewrite("/new", 20)
	f.write("/f", 30, 3)
	f.must(f.rename(root, "/new", "/f"))
	f.wantCopies("/f", on{1}, on{2}, on{3})
}

func TestRenameOverAFileThatWasOpenedAndNotWritten(t *testing.T) {
	f := newFixture(t)
	f.write("/f", 10, 2)
	f.write("/new", 20, 1)
	old := f.stat("/f").ID
	purge := func(tx *Tx) error { return tx.Purge(old, nil) }
	f.edit("/f", func(_ *Tx, ino *Inode) { ino.Open(ino.Copies[0]) })
	f.must(f.rename(root, "/new", "/f"))
	f.must(f.ns.Update(f.share, purge))
	_, err := f.ns.Change(old, func(tx *Tx, ino *Inode) error {
		ino.Seal(tx.Now)
		return nil
	})
	f.must(err)
	f.must(f.ns.Update(f.share, purge))
	f.wantCopies("/f", on{1}, on{2}, nil)
}

func TestOverwriteKeepsEveryCopy(t *testing.T) {
	f := newFixture(t)
	f.write("/f", 10, 1, 2)
	f.edit("/f", func(_ *Tx, ino *Inode) { ino.Open(ino.Copies[0]) })
	f.edit("/f", func(tx *Tx, ino *Inode) { ino.Overwrite(newCopy(tx, 3)) })
	f.edit("/f", func(tx *Tx, ino *Inode) { ino.Seal(tx.Now) })
	f.wantCopies("/f", nil, on{2, 1}, on{3})
}

func TestRenameOverInheritsTheVersion(t *testing.T) {
	for _, open := range []bool{false, true} {
		f := newFixture(t)
		f.write("/f", 10, 1, 2)
		f.write("/tmp", 20, 1)
		old := f.stat("/f").ID
		f.inUse[old] = open
		f.must(f.rename(root, "/tmp", "/f"))
		if open {
			f.wantCopies("/f", on{1}, nil, nil)
			f.must(f.ns.Update(f.share, func(tx *Tx) error { return tx.Purge(old, nil) }))
		}
		f.wantCopies("/f", on{1}, on{1, 2}, nil)
		f.must(f.remove(root, "/f"))
		if got := f.garbage(); !slices.Equal(got, on{1, 1, 2}) {
			t.Errorf("garbage is on %v", got)
		}
	}
}

func TestSaveRefusesToLoseOrInventCopies(t *testing.T) {
	f := newFixture(t)
	f.write("/f", 10, 1)
	f.write("/g", 10, 1)
	taken := f.stat("/g").Copies[0]
	for name, spoil := range map[string]func(*Tx, *Inode){
		"the last copy":       func(_ *Tx, ino *Inode) { ino.Copies = nil },
		"another file's":      func(_ *Tx, ino *Inode) { ino.Copies = append(ino.Copies, taken) },
		"on the wrong volume": func(tx *Tx, ino *Inode) { ino.Copies[0] = Copy{Volume: 3, Object: tx.Reserve(2, 1)[0]} },
		"an abandoned one": func(tx *Tx, ino *Inode) {
			ino.Copies[0] = newCopy(tx, 2)
			tx.Abandon(ino.Copies[0].Object, 0)
		},
	} {
		if f.change("/f", func(tx *Tx, ino *Inode) error { spoil(tx, ino); return nil }) == nil {
			t.Errorf("%s: saved", name)
		}
		f.wantCopies("/f", on{1}, nil, nil)
	}
}

func TestCheckFindsDamage(t *testing.T) {
	for table, want := range map[kv.Table]string{
		tNames: "claims a name", tCookies: "claims a name", tLinks: "links", tOnVolume: "volume index",
		tDue: "due index", tInodes: "index has", tUsage: "counters", tGarbage: "counters",
	} {
		f := addFixture(t, openStore(t), "ai")
		f.write("/f", 10, 1)
		f.write("/g", 10, 1)
		f.must(f.link("/f", "/h"))
		f.must(f.remove(root, "/g"))
		f.check()
		f.must(f.store.Update(func(w kv.Writer) error {
			var last []byte
			for k := range w.Scan(table, nil, nil) {
				last = slices.Clone(k)
			}
			w.Delete(table, last)
			return nil
		}))
		if got := strings.Join(f.faults(), "\n"); !strings.Contains(got, want) {
			t.Errorf("with a key gone from table %d, want %q in %q", table, want, got)
		}
	}
}

// What is stored must stay readable, so this record may never change.
const storedRecord = "ff1fed330102030906000000012a05f20511050805120a0c0000090000000000024d0980a8d6b9070366680052ac026480242011071b0f1a19050000" +
	"0d0000000000026c0d80a8d6b9070366680072ac0264803417150500000b0000000000025c0b80a8d6b9070366680063ac0264802c070174000000000000000813"

func TestRecordFormat(t *testing.T) {
	id := ShareID(3).id
	at := func(seconds int64) time.Time { return time.Unix(seconds, 5) }
	contents := func(n int64) Contents {
		return Contents{n, at(-n), uint64(n) << 40, []Copy{
			{VolumeID(n), uint64(id(uint64(n))), "fh\x00", 2e9, n == 9, true, Extent{}, Origin{}},
			{VolumeID(n + 1), uint64(id(300)), "", 0, n == 11, false, Extent{uint64(id(200)), 512 * n, n}, Origin{}},
		}, n != 13}
	}
	ino := &Inode{
		ID: id(100), Type: Regular, Mode: 0o4755, UID: 1, GID: 2, Links: 3, Atime: at(4), Ctime: at(5), Parent: id(6),
		Device: 7, Target: "t", Verifier: 8, Contents: contents(9), Version: 10, Kept: new(contents(11)), Writer: 12,
		Intent: &Intent{contents(13), true, true, true, -14, 15}, Due: time.UnixMilli(16), Walked: 17,
		cookie: 18, successor: id(19),
	}
	if got := hex.EncodeToString(ino.encode()); got != storedRecord {
		t.Errorf("encoded as %s", got)
	}
	record, _ := hex.DecodeString(storedRecord)
	if got, ok := decodeInode(ino.ID, record); !ok || !reflect.DeepEqual(got, ino) {
		t.Errorf("decoded as %+v", got)
	}
	for n := range record {
		if _, ok := decodeInode(ino.ID, record[:n]); ok {
			t.Errorf("its first %d bytes decode", n)
		}
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	f := newFixture(t)
	f.must(f.store.Update(func(w kv.Writer) error {
		w.Put(tCluster, []byte("format"), []byte{kv.Format + 1})
		return nil
	}))
	if _, err := Open(f.store, time.Now); err == nil || !strings.Contains(err.Error(), "run the release that wrote it") {
		t.Errorf("got %v", err)
	}
}

func TestAnAdoptedCopyKeepsItsOrigin(t *testing.T) {
	origin := Origin{Path: "a/\xff", Stamp: "\x00s"}
	for _, link := range []string{"b", "a/\xff", "ab", "b"} {
		origin.AddLink(link)
	}
	if origin.Links != "b\x00ab\x00" || origin.AddLink(string(make([]byte, maxOriginLinks))) {
		t.Errorf("the links are %.20q", origin.Links)
	}
	id := ShareID(3).id
	want := Copy{Volume: 2, Object: uint64(id(7)), Handle: "fh", Damaged: true, Origin: origin}
	ino := &Inode{ID: id(100), Type: Regular, Contents: Contents{Size: 1, Copies: []Copy{want}}}
	if got, ok := decodeInode(ino.ID, ino.encode()); !ok || got.Copies[0] != want {
		t.Errorf("decoded as %+v", got)
	}
}

func TestAnHeirThatGoesInTheSameTransactionLeaksNothing(t *testing.T) {
	f := newFixture(t)
	f.write("old", 5, 1)
	f.write("new", 5, 2)
	f.must(f.at("new", func(tx *Tx, at Place) error {
		_, err := tx.Rename(root, at, Place{at.Dir, "old"}, nil)
		if err == nil {
			_, err = tx.Remove(root, at.Dir, "old", nil)
		}
		return err
	}))
	if got := f.garbage(); !slices.Equal(got, []VolumeID{1, 2}) {
		t.Errorf("the deletion queue has objects on %v", got)
	}
}

// A scan is batched, and may remove a file that has two versions in one pack.
func TestAPackThatIsEmptiedInABatchStaysGone(t *testing.T) {
	f := newFixture(t)
	var pack uint64
	f.must(f.at("a", func(tx *Tx, at Place) error {
		pack = tx.Reserve(1, 1)[0]
		members := []*NewMember{{Place: at, Offset: 512, Length: 1}, {Place: Place{at.Dir, "b"}, Offset: 1536, Length: 1}}
		return tx.CreatePacked(Pack{ID: pack, Volume: 1, Size: 4096}, members, 2)
	}))
	f.must(f.rename(root, "a", "b"))
	f.must(f.at("b", func(tx *Tx, at Place) error {
		defer tx.Batch()()
		_, err := tx.Remove(root, at.Dir, at.Name, nil)
		return err
	}))
	f.view(func(v *View) {
		if p, named := v.Pack(pack); named {
			t.Errorf("it is both garbage and on record, as %+v", p)
		}
	})
}
