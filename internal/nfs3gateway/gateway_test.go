package nfs3gateway

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/xdr"
)

func TestAHandleSurvivesARenameAndARestart(t *testing.T) {
	f := newFixture(t, time.Hour)
	c := f.as(1000)
	h := c.file("a", 0o644, "kept")
	dir, err := c.make(procMkdir, f.root, "dir", sattr{mode: 0o755})
	f.must(err)
	f.must(c.do(procRename, nil, f.root, "a", dir, "b"))
	f.must(c.do(procRename, nil, f.root, "dir", f.root, "moved"))
	f.powerCut()
	c.wantText(h, "kept")
	if again, err := c.mount("/ai/moved/"); !bytes.Equal(again, dir) {
		t.Errorf("the folder's handle went from %x to %x, %v", dir, again, err)
	}
	f.must(c.do(procRemove, nil, dir, "b"))
	c.file("b", 0o644, "another")
	_, err = c.read(h)
	f.want(err, nfs4.ErrStale)
}

func TestTheCallersPermissionsAreEnforced(t *testing.T) {
	f := newFixture(t, time.Hour)
	owner, other := f.as(1000), f.as(1001)
	h := owner.file("private", 0o600, "secret")
	dir, err := owner.make(procMkdir, f.root, "dir", sattr{mode: 0o700})
	f.must(err)

	_, err = other.read(h)
	f.want(err, nfs4.ErrAccess)
	_, err = other.write(h, 0, fileSync, "mine")
	f.want(err, nfs4.ErrAccess)
	f.want(other.do(procSetAttr, nil, h, sattr{empty: true}, false), nfs4.ErrAccess)
	f.want(other.do(procSetAttr, nil, h, sattr{mode: 0o666}, false), nfs4.ErrPerm)
	f.want(other.do(procCreate, nil, f.root, "private", unchecked, sattr{empty: true}), nfs4.ErrAccess)
	f.want(other.do(procRemove, nil, f.root, "private"), nfs4.ErrPerm)
	f.want(other.do(procRename, nil, f.root, "private", f.root, "taken"), nfs4.ErrPerm)
	f.want(other.do(procLookup, nil, dir, ".."), nfs4.ErrAccess)
	f.want(other.do(procReadDir, nil, dir, uint64(0), uint64(0), 4096), nfs4.ErrAccess)
	f.want(other.do(procMkdir, nil, dir, "x", sattr{}), nfs4.ErrAccess)
	f.want(other.do(procMknod, nil, f.root, "disk", int(namespace.BlockDevice), sattr{}, 8, 0), nfs4.ErrPerm)
	for c, want := range map[client]uint32{owner: 0x0d, other: 0} {
		f.must(c.do(procAccess, func(r *xdr.Reader) {
			if skipAttrs(r); r.Uint32() != want {
				t.Errorf("ACCESS did not grant uid %d just %#x", c.uid, want)
			}
		}, h, 0x3f))
	}
	owner.wantText(h, "secret")
}

func TestTheSharesRulesApply(t *testing.T) {
	f := newFixture(t, time.Hour,
		nfs.Share{Name: "far", Clients: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}},
		nfs.Share{Name: "frozen", ReadOnly: true}, nfs.Share{Name: "squashed", RootSquash: new(true)}, nfs.Share{Name: "small", MaxFiles: 2})
	root := f.as(0)
	for path, want := range map[string]nfs4.Status{"/far": nfs4.ErrAccess, "/ai/../far": nfs4.ErrAccess, "/none": nfs4.ErrNoEnt, "": nfs4.ErrNoEnt} {
		_, err := root.mount(path)
		f.want(err, want)
	}
	share := func(name string) []byte {
		h, err := root.mount(name)
		f.must(err)
		return h
	}
	f.want(root.do(procCreate, nil, share("frozen"), "a", guarded, sattr{}), nfs4.ErrROFS)
	f.want(root.do(procSetAttr, nil, share("squashed"), sattr{mode: 0o777}, false), nfs4.ErrPerm)
	f.must(root.do(procCreate, nil, share("small"), "a", guarded, sattr{}))
	f.want(root.do(procCreate, nil, share("small"), "b", guarded, sattr{}), nfs4.ErrDQuot)
	f.want(root.do(procRename, nil, share("small"), "a", f.root, "a"), nfs4.ErrXDev)

	// A handle is no way past `clients`.
	h := root.file("a", 0o644, "text")
	f.shares[len(f.shares)-1].Clients = f.shares[0].Clients
	f.powerCut()
	_, err := root.read(h)
	f.want(err, nfs4.ErrAccess)
}

func TestAWriteIsDurableWhenTheReplySaysSo(t *testing.T) {
	f := newFixture(t, time.Hour)
	c := f.as(1000)
	synced, committed, loose := c.file("synced", 0o644, "synced"), c.file("committed", 0o644, ""), c.file("loose", 0o644, "")
	verifier, err := c.write(committed, 0, unstable, "committed")
	if f.must(err); c.commit(committed) != verifier {
		t.Error("the verifier changed, and nothing was lost")
	}
	verifier, err = c.write(loose, 0, unstable, "loose")
	f.must(err)
	f.disk.Crash()
	if c.commit(loose) == verifier {
		t.Error("the volume lost a write, and the verifier hides that")
	}
	f.powerCut()
	c.wantText(synced, "synced")
	c.wantText(committed, "committed")
}

func TestACreateTruncatesOnlyWhenAskedTo(t *testing.T) {
	f := newFixture(t, time.Hour)
	c := f.as(1000)
	h, err := c.make(procCreate, f.root, "a", exclusive, uint64(7))
	f.must(err)
	_, err = c.write(h, 0, fileSync, "text")
	f.must(err)
	f.want(c.do(procCreate, nil, f.root, "a", exclusive, uint64(8)), nfs4.ErrExist)
	f.want(c.do(procCreate, nil, f.root, "a", guarded, sattr{empty: true}), nfs4.ErrExist)
	f.powerCut()
	f.must(c.do(procCreate, nil, f.root, "a", exclusive, uint64(7)))
	f.must(c.do(procCreate, nil, f.root, "a", unchecked, sattr{mode: 0o777}))
	if c.wantText(h, "text"); f.inode("a").Mode != 0o600 {
		t.Errorf("the mode became %o", f.inode("a").Mode)
	}
	f.must(c.do(procCreate, nil, f.root, "a", unchecked, sattr{empty: true}))
	c.wantText(h, "")
}

func TestEachNameHasItsOwnError(t *testing.T) {
	f := newFixture(t, time.Hour)
	c := f.as(1000)
	h := c.file("file", 0o644, "text")
	dir, err := c.make(procMkdir, f.root, "dir", sattr{mode: 0o755})
	f.must(err)
	f.must(c.do(procLink, nil, h, dir, "café"))
	f.want(c.do(procRmdir, nil, f.root, "file"), nfs4.ErrNotDir)
	f.want(c.do(procRemove, nil, f.root, "dir"), nfs4.ErrIsDir)
	f.want(c.do(procRmdir, nil, f.root, "dir"), nfs4.ErrNotEmpty)
	f.want(c.do(procMkdir, nil, f.root, "a/b", sattr{}), nfs4.ErrInval)
	f.want(c.do(procLookup, nil, f.root, strings.Repeat("x", 256)), nfs4.ErrNameTooLong)
	f.want(c.do(procSetAttr, nil, h, sattr{empty: true}, true, uint64(1)), errNotSync)
	f.want(c.do(procReadLink, nil, h), nfs4.ErrInval)
	f.want(c.do(procGetAttr, nil, "short"), nfs4.ErrBadHandle)

	const lockProgram = 100021
	if refusal, ok := errors.AsType[*rpc.RefusedError](c.call(lockProgram, 2, nil)); !ok || refusal.Status != rpc.ProgramUnavailable {
		t.Errorf("a lock gave %v", refusal)
	}
}

func TestTheRepliesToMountReadLinkAndFSStat(t *testing.T) {
	f := newFixture(t, time.Hour, nfs.Share{Name: "small", MaxFiles: 10})
	c := f.as(0)
	root, err := c.mount("/small")
	f.must(err)
	link, err := c.make(procSymlink, root, "link", sattr{}, "dir/café")
	f.must(err)
	rest := func(call string, r *xdr.Reader, fields ...any) {
		var want xdr.Writer
		encode(&want, fields...)
		if got := r.Fixed(r.Len()); !bytes.Equal(got, want.Bytes()) {
			t.Errorf("%s ends in %x, want %x", call, got, want.Bytes())
		}
	}
	f.must(c.call(mountProgram, procMount, func(r *xdr.Reader) { rest("MNT", r, root, 1, int(rpc.AuthSys)) }, "/small"))
	f.must(c.do(procReadLink, func(r *xdr.Reader) {
		skipAttrs(r)
		rest("READLINK", r, "dir/café")
	}, link))
	const volume = uint64(1 << 40)
	f.must(c.do(procFSStat, func(r *xdr.Reader) {
		skipAttrs(r)
		rest("FSSTAT", r, volume, volume, volume, uint64(10), uint64(8), uint64(8), 0)
	}, root))

	for cause, want := range map[nfs4.Status]nfs4.Status{nfs4.ErrDelay: nfs4.ErrIO, nfs4.ErrStale: nfs4.ErrNoEnt} {
		f.want(mountStatusOf(cause), want)
	}
}

func TestCallsAreCounted(t *testing.T) {
	f := newFixture(t, time.Hour)
	for _, call := range []struct {
		want            string
		program, number uint32
		args            []any
	}{
		{"NULL 0", nfsProgram, procNull, nil},
		{"GETATTR 0", nfsProgram, procGetAttr, []any{f.root}},
		{"REMOVE 2", nfsProgram, procRemove, []any{f.root, "none"}},
		{"MNT 2", mountProgram, procMount, []any{"/none"}},
		{"EXPORT 0", mountProgram, procExport, nil},
		{"UMNT 0", mountProgram, procUnmount, []any{"/ai"}},
		{"other refused", nfsProgram, procLookup, nil},
		{"other refused", nfsProgram, 999, nil},
		{"other refused", mountProgram, procCommit, nil},
		{"other refused", 100021, procNull, nil},
	} {
		f.lastCounted.Store(new("nothing"))
		err := f.as(0).call(call.program, call.number, nil, call.args...)
		if got := *f.lastCounted.Load(); got != call.want {
			t.Errorf("procedure %d of %d (%v) was counted as %s, want %s", call.number, call.program, err, got, call.want)
		}
	}
}

// countingStore counts the records that are read outside transactions.
type countingStore struct {
	kv.Store
	reads atomic.Int64
}

type countingReader struct {
	kv.Reader
	reads *atomic.Int64
}

func (s *countingStore) View(fn func(kv.Reader) error) error {
	return s.Store.View(func(r kv.Reader) error { return fn(countingReader{r, &s.reads}) })
}

func (r countingReader) Get(t kv.Table, key []byte) []byte {
	r.reads.Add(1)
	return r.Reader.Get(t, key)
}

func (r countingReader) Scan(t kv.Table, prefix, from []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func([]byte, []byte) bool) {
		r.Reader.Scan(t, prefix, from)(func(k, v []byte) bool { return r.reads.Add(1) > 0 && yield(k, v) })
	}
}

func TestAListingIsLinearAndSurvivesChanges(t *testing.T) {
	const files = 5000
	f := newFixture(t, time.Hour)
	counted := &countingStore{Store: f.store}
	f.store = counted
	f.powerCut()
	share, c := f.shares[0].ID, f.as(0)
	f.must(f.ns.Update(share, func(tx *namespace.Tx) (err error) {
		for i := 0; i < files && err == nil; i++ {
			_, _, err = tx.Create(namespace.Cred{}, share.Root(), fmt.Sprint(i), namespace.NewFile{Type: namespace.Regular})
		}
		return err
	}))
	counted.reads.Store(0)
	seen := make(map[string]int)
	for cookie, eof := uint64(0), false; !eof; {
		var names []string
		names, cookie, eof = c.list(f.root, cookie)
		for _, name := range names {
			seen[name]++
		}
		f.must(c.do(procRemove, nil, f.root, names[len(names)-1]))
	}
	for i := range files {
		if n := seen[fmt.Sprint(i)]; n != 1 {
			t.Fatalf("file %d was listed %d times", i, n)
		}
	}
	if n := counted.reads.Load(); len(seen) != files+2 || n > 4*files {
		t.Errorf("listing %d names read %d records", len(seen), n)
	}
}

func TestABadLengthTakesNoMemory(t *testing.T) {
	f := newFixture(t, time.Hour)
	c := f.as(0)
	h := c.file("a", 0o644, "text")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	const huge = 1 << 30
	for _, err := range []error{
		c.call(mountProgram, procMount, nil, huge), c.do(procReadLink, nil, huge), c.do(procFSStat, nil, huge),
		c.do(procLookup, nil, f.root, huge), c.do(procSymlink, nil, f.root, "b", sattr{}, huge),
		c.do(procWrite, nil, h, uint64(0), huge, fileSync, huge), c.do(procWrite, nil, h, uint64(0), huge, fileSync, "lies"),
	} {
		if refusal, ok := errors.AsType[*rpc.RefusedError](err); !ok || refusal.Status != rpc.GarbageArguments {
			t.Errorf("a bad length gave %v", err)
		}
	}
	f.must(c.do(procReadDirPlus, nil, f.root, uint64(0), uint64(0), huge, huge))
	f.want(c.do(procWrite, nil, h, uint64(1<<63), 1, fileSync, "x"), nfs4.ErrFBig)
	raw := f.dial()
	_, err := raw.Write([]byte{0xff, 0xff, 0xff, 0xff})
	f.must(err)
	if reply, _ := io.ReadAll(raw); len(reply) > 0 {
		t.Errorf("a record of 2 GiB was answered with %x", reply)
	}
	c.wantText(h, "text")
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 32<<20 {
		t.Errorf("%d bytes were allocated", after.TotalAlloc-before.TotalAlloc)
	}
}

// A panic in a procedure would end the connection.
func TestNonsenseGetsAnAnswer(t *testing.T) {
	f := newFixture(t, time.Hour)
	c, random := f.as(1000), rand.New(rand.NewPCG(1, 2))
	pieces := []any{f.root, f.as(0).file("a", 0o644, "text"), "a", "b", "", "..", 0, 1, 2, 5, -1, uint64(0), sattr{}, sattr{empty: true}}
	for range 2000 {
		args := []any{pieces[random.IntN(2)]}
		for range random.IntN(6) {
			args = append(args, pieces[random.IntN(len(pieces))])
		}
		number := uint32(1 + random.IntN(procCommit+1))
		if err := c.do(number, nil, args...); errors.Is(err, rpc.ErrClosed) || errors.Is(err, nfs4.ErrServerFault) {
			t.Fatalf("procedure %d with %v: %v", number, args, err)
		}
	}
}

func TestACallThatIsSentAgainRunsOnce(t *testing.T) {
	f := newFixture(t, time.Hour)
	c, raw := f.as(65534), f.dial()
	var w xdr.Writer
	encode(&w, 0, 42, 0, 2, nfsProgram, version, procRemove, uint64(0), uint64(0), f.root, "a")
	w.Patch(0, 1<<31|uint32(w.Len()-4))
	remove := func() []byte {
		_, err := raw.Write(w.Bytes())
		f.must(err)
		reply := make([]byte, 124)
		_, err = io.ReadFull(raw, reply)
		f.must(err)
		return reply
	}
	c.file("a", 0o644, "first")
	first := remove()
	c.file("a", 0o644, "second")
	if again := remove(); !bytes.Equal(again, first) || f.inode("a").Size != 6 {
		t.Errorf("the replies were %x and %x", first, again)
	}
}

func TestWritesInARowAreOneVersion(t *testing.T) {
	f := newFixture(t, time.Hour)
	c := f.as(1000)
	h := c.file("a", 0o644, "x")
	for i := range uint64(50) {
		_, err := c.write(h, i, fileSync, "y")
		f.must(err)
		c.commit(h)
	}
	f.must(c.do(procSetAttr, nil, h, sattr{empty: true}, false))
	if ino := f.inode("a"); ino.Version != 0 || ino.Intent == nil {
		t.Errorf("the file was sealed %d times while it was being written", ino.Version)
	}
}

func TestAFileIsSealedWhenItsWritesStop(t *testing.T) {
	f := newFixture(t, 5*time.Millisecond)
	c := f.as(1000)
	h := c.file("a", 0o644, "")
	_, err := c.write(h, 0, unstable, "never committed")
	f.must(err)
	testenv.Eventually(t, "the seal", func() bool { return f.inode("a").SealedAt(1) })
	f.powerCut()
	c.wantText(h, "never committed")
}
