package volumetest

import (
	"io"
	"io/fs"
	"slices"
	"testing"

	"github.com/terracefs/terrace/internal/tiers"
)

const owner = 2_000_000_123

func (s *suite) create(t *testing.T) tiers.Object {
	t.Helper()
	obj, err := s.w.Create(t.Context(), s.id(), owner)
	Must(t, err)
	return obj
}

func (s *suite) writes(t *testing.T) {
	ctx, obj := t.Context(), s.create(t)
	WantContents(t, s.v, obj, nil)

	want := slices.Concat(make([]byte, 100), Bytes(2<<20+9))
	unsynced, err := s.w.WriteAt(ctx, obj, want[100:], 100, false)
	Must(t, err)
	copy(want[50:], Bytes(99))
	synced, err := s.w.WriteAt(ctx, tiers.Object{ID: obj.ID}, Bytes(99), 50, true)
	Must(t, err)
	info, committed, err := s.w.Sync(ctx, obj)
	Must(t, err)
	if unsynced != committed || synced != committed || info.Size != int64(len(want)) {
		t.Errorf("verifiers %x, %x, %x; synced %+v, want %d bytes", unsynced, synced, committed, info, len(want))
	}
	_, err = s.w.Create(ctx, obj.ID, owner)
	WantError(t, err, fs.ErrExist)
	WantContents(t, s.v, obj, want)

	Must(t, s.w.Truncate(ctx, obj, 120))
	Must(t, s.w.Truncate(ctx, obj, 5000))
	WantContents(t, s.v, obj, slices.Concat(want[:120], make([]byte, 5000-120)))
}

func (s *suite) sentinel(t *testing.T) {
	ctx, obj := t.Context(), s.create(t)
	check := func(after string, want bool) {
		t.Helper()
		info, _, err := s.w.Sync(ctx, obj)
		Must(t, err)
		if got := info.Mtime.Unix() == tiers.Sentinel; got != want {
			t.Fatalf("after %s the mtime is %v", after, info.Mtime)
		}
	}
	check("Create", true)
	_, err := s.w.WriteAt(ctx, obj, Bytes(9), 0, false)
	Must(t, err)
	check("a write", false)
	_, err = s.w.SetOwner(ctx, obj, owner+1)
	Must(t, err)
	check("a write and a fence", false)
	Must(t, s.w.Stamp(ctx, obj))
	check("Stamp", true)
	_, err = s.w.SetOwner(ctx, obj, owner+2)
	Must(t, err)
	check("Stamp and a fence", true)
}

func (s *suite) owner(t *testing.T) {
	obj := s.put(t, Bytes(9))
	info, err := s.w.SetOwner(t.Context(), obj, owner)
	Must(t, err)
	if _, direct := s.v.(tiers.Direct); info.ID != obj.ID || info.Size != 9 || direct && info.Handle == "" {
		t.Fatalf("object %x of 9 bytes is described as %+v", obj.ID, info)
	}
	WantContents(t, s.v, info.Object, Bytes(9))
}

func (s *suite) changeMissing(t *testing.T) {
	ctx, obj := t.Context(), s.create(t)
	Must(t, s.v.Remove(ctx, obj.ID))
	_, writeErr := s.w.WriteAt(ctx, obj, Bytes(9), 0, true)
	_, _, syncErr := s.w.Sync(ctx, obj)
	_, ownerErr := s.w.SetOwner(ctx, obj, owner)
	for _, err := range []error{writeErr, syncErr, ownerErr, s.w.Truncate(ctx, obj, 1), s.w.Stamp(ctx, obj)} {
		WantError(t, err, tiers.ErrNotFound)
	}
	if ids := List(t, s.v); len(ids) > 0 {
		t.Fatalf("%x came back", ids)
	}
}

func (s *suite) direct(t *testing.T) {
	e := s.v.(tiers.Direct).Endpoint()
	if len(e.Addresses) == 0 || min(e.ReadSize, e.WriteSize) == 0 || max(e.ReadSize, e.WriteSize) > 1<<20 {
		t.Errorf("the endpoint is %+v", e)
	}
	gone, obj := s.create(t), s.create(t)
	Must(t, s.v.Remove(t.Context(), gone.ID))
	for _, handle := range []string{"", gone.Handle} {
		info, err := s.v.Stat(t.Context(), tiers.Object{ID: obj.ID, Handle: handle})
		if err != nil || obj.Handle == "" || info.Object != obj {
			t.Errorf("with handle %x, %+v is described as %+v, %v", handle, obj, info, err)
		}
	}
}

func (s *suite) holes(t *testing.T) {
	const mib = 1 << 20
	ctx, sparse := t.Context(), s.v.(tiers.Sparse)
	want := slices.Concat(Bytes(mib), make([]byte, 2*mib), Bytes(mib))
	obj := s.put(t, want)
	seek := func(from int64, hole bool, want int64) {
		t.Helper()
		if at, err := sparse.Seek(ctx, obj, from, hole); err != nil || at != want {
			t.Errorf("seeking from %d (hole %v) gave %d, %v; want %d", from, hole, at, err, want)
		}
	}
	seek(0, true, mib)
	seek(mib, false, 3*mib)
	_, err := sparse.Seek(ctx, obj, 4*mib, false)
	WantError(t, err, io.EOF)

	Must(t, sparse.Punch(ctx, obj, 0, mib))
	Must(t, sparse.Punch(ctx, obj, 4*mib-10, mib))
	seek(0, false, 3*mib)
	clear(want[:mib])
	clear(want[4*mib-10:])
	WantContents(t, s.v, obj, want)

	Must(t, sparse.Allocate(ctx, obj, 3*mib, 2*mib))
	WantContents(t, s.v, obj, append(want, make([]byte, mib)...))
}
