// Package volumetest is the contract that every kind of volume keeps.
package volumetest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/iotest"

	"golang.org/x/sync/errgroup"

	"github.com/terracefs/terrace/internal/tiers"
)

// Run claims a volume that holds no objects and checks all that it promises, with the further
// promises of each interface that it implements. It leaves only the marker and empty folders.
func Run(t *testing.T, v tiers.Volume) {
	for range 2 { // a claim may be repeated after a crash
		space, err := v.Claim(t.Context())
		Must(t, err)
		if space.Free < 0 || space.Free > space.Total {
			t.Fatalf("space is %+v", space)
		}
	}
	s := &suite{v: v, next: 1<<56 | 0xff0}
	s.run(t, "an object reads back at any size", s.sizes)
	s.run(t, "ranges end with the object", s.ranges)
	s.run(t, "zeros read back wherever they lie", s.zeros)
	s.run(t, "a missing object is not found", s.missing)
	s.run(t, "a put never overwrites", s.noOverwrite)
	s.run(t, "a failed put leaves nothing", s.failedPut)
	s.run(t, "a listing has every object", s.listing)
	s.run(t, "bad ranges and ended contexts are refused", s.refusals)
	s.run(t, "a copy is verified", s.copies)
	if s.w, _ = v.(tiers.Writable); s.w != nil {
		s.run(t, "writes change an object in place", s.writes)
		s.run(t, "the mtime shows a write", s.sentinel)
		s.run(t, "an owner is set by id alone", s.owner)
		s.run(t, "changing a missing object does not create it", s.changeMissing)
	}
	if _, ok := v.(tiers.Direct); ok {
		s.run(t, "clients can be sent to it", s.direct)
	}
	if _, ok := v.(tiers.Sparse); ok {
		s.run(t, "holes are kept, found and made", s.holes)
	}
}

type suite struct {
	v    tiers.Volume
	w    tiers.Writable
	next uint64
}

// run removes whatever a case has made.
func (s *suite) run(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		defer func() {
			for _, id := range List(t, s.v) {
				Must(t, s.v.Remove(t.Context(), id))
			}
		}()
		test(t)
	})
}

func (s *suite) id() uint64 {
	s.next++
	return s.next
}

func (s *suite) put(t *testing.T, data []byte) tiers.Object {
	t.Helper()
	id := s.id()
	// A plain reader: a volume may not count on seeking.
	Must(t, s.v.Put(t.Context(), id, struct{ io.Reader }{bytes.NewReader(data)}, int64(len(data))))
	return tiers.Object{ID: id}
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantError ends the test unless err matches all of want.
func WantError(t testing.TB, err error, want ...error) {
	t.Helper()
	for _, w := range want {
		if !errors.Is(err, w) {
			t.Fatalf("got error %v, want %q", err, w)
		}
	}
}

// Bytes returns n random bytes, the same each time.
func Bytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n), byte(n >> 8), byte(n >> 16)}).Read(data)
	return data
}

// List returns a volume's ids in order.
func List(t testing.TB, v tiers.Volume) (ids []uint64) {
	t.Helper()
	for id, err := range v.List(t.Context()) {
		Must(t, err)
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return ids
}

func get(t testing.TB, v tiers.Volume, obj tiers.Object, offset, length int64) []byte {
	t.Helper()
	body, err := v.Get(t.Context(), obj, offset, length)
	Must(t, err)
	data, err := io.ReadAll(body)
	Must(t, errors.Join(err, body.Close()))
	return data
}

// WantContents ends the test unless an object holds exactly want.
func WantContents(t testing.TB, v tiers.Volume, obj tiers.Object, want []byte) {
	t.Helper()
	info, err := v.Stat(t.Context(), obj)
	Must(t, err)
	if info.ID != obj.ID || info.Size != int64(len(want)) {
		t.Fatalf("object %x of %d bytes is described as %+v", obj.ID, len(want), info)
	}
	if got := get(t, v, obj, 0, math.MaxInt64); !bytes.Equal(got, want) {
		t.Fatalf("read %d bytes that differ from the %d stored", len(got), len(want))
	}
}

func (s *suite) sizes(t *testing.T) {
	for _, size := range []int{0, 1, 4097, 1 << 20, 1<<20 + 1, 17<<20 + 3} {
		data := Bytes(size)
		WantContents(t, s.v, s.put(t, data), data)
	}
}

func (s *suite) ranges(t *testing.T) {
	const size = 2<<20 + 77
	data := Bytes(size)
	obj := s.put(t, data)
	for _, r := range [][2]int64{
		{0, 0}, {0, 1}, {5, 0}, {1, 1 << 20}, {1<<20 - 3, 7}, {3, size}, {size - 1, 1}, {size - 1, 9}, {size, 1}, {size + 9, 9},
	} {
		want := data[min(r[0], size):min(r[0]+r[1], size)]
		if got := get(t, s.v, obj, r[0], r[1]); !bytes.Equal(got, want) {
			t.Errorf("Get of %v gave %d bytes that differ from the %d there", r, len(got), len(want))
		}
		p := make([]byte, r[1])
		if n, err := s.v.ReadAt(t.Context(), obj, p, r[0]); err != nil || !bytes.Equal(p[:n], want) {
			t.Errorf("ReadAt of %v gave %d bytes and %v, want the %d there", r, n, err, len(want))
		}
	}
	body, err := s.v.Get(t.Context(), obj, 0, size)
	Must(t, err)
	Must(t, body.Close()) // with reads ahead in flight
	WantContents(t, s.v, obj, data)
}

func (s *suite) zeros(t *testing.T) {
	hole := make([]byte, 1<<20+5)
	for _, data := range [][]byte{
		{0}, hole, slices.Concat(hole, Bytes(9)), slices.Concat(Bytes(9), hole), slices.Concat(Bytes(70_000), hole, Bytes(3)),
	} {
		WantContents(t, s.v, s.put(t, data), data)
	}
}

func (s *suite) missing(t *testing.T) {
	ctx := t.Context()
	removed, err := s.v.Stat(ctx, s.put(t, Bytes(9)))
	Must(t, err)
	for _, obj := range []tiers.Object{removed.Object, {ID: s.id()}, {ID: 0x777000}} {
		Must(t, s.v.Remove(ctx, obj.ID))
		Must(t, s.v.Remove(ctx, obj.ID))
		_, err := s.v.Stat(ctx, obj)
		WantError(t, err, tiers.ErrNotFound)
		_, err = s.v.ReadAt(ctx, obj, make([]byte, 1), 0)
		WantError(t, err, tiers.ErrNotFound)
		for length := range int64(2) {
			_, err = s.v.Get(ctx, obj, 0, length)
			WantError(t, err, tiers.ErrNotFound)
		}
	}
}

func (s *suite) noOverwrite(t *testing.T) {
	obj := s.put(t, Bytes(9))
	for _, size := range []int64{5, 17 << 20} {
		WantError(t, s.v.Put(t.Context(), obj.ID, bytes.NewReader(make([]byte, size)), size), fs.ErrExist)
	}
	WantContents(t, s.v, obj, Bytes(9))
}

func (s *suite) failedPut(t *testing.T) {
	broken := errors.New("the source broke")
	for _, size := range []int64{9, 17 << 20} {
		id, most := s.id(), make([]byte, size-1)
		WantError(t, s.v.Put(t.Context(), id, bytes.NewReader(most), size), io.ErrUnexpectedEOF)
		WantError(t, s.v.Put(t.Context(), id, io.MultiReader(bytes.NewReader(most), iotest.ErrReader(broken)), size), broken)
		_, err := s.v.Stat(t.Context(), tiers.Object{ID: id})
		WantError(t, err, tiers.ErrNotFound)
	}
}

func (s *suite) listing(t *testing.T) {
	want := []uint64{0, 1, 1 << 24, math.MaxUint64}
	for range 150 {
		want = append(want, s.id())
	}
	var group errgroup.Group
	group.SetLimit(16)
	for _, id := range want {
		group.Go(func() error { return s.v.Put(t.Context(), id, bytes.NewReader([]byte{1}), 1) })
	}
	Must(t, group.Wait())
	slices.Sort(want)
	if got := List(t, s.v); !slices.Equal(got, want) {
		t.Fatalf("listed %x, want %x", got, want)
	}
	for _, err := range s.v.List(t.Context()) {
		Must(t, err)
		break // the runtime panics if the listing goes on
	}
}

func (s *suite) refusals(t *testing.T) {
	obj := s.put(t, Bytes(9))
	_, getErr := s.v.Get(t.Context(), obj, -1, 1)
	_, readErr := s.v.ReadAt(t.Context(), obj, make([]byte, 1), -1)
	putErr := s.v.Put(t.Context(), s.id(), bytes.NewReader(nil), -1)
	if getErr == nil || readErr == nil || putErr == nil {
		t.Errorf("negative numbers: Get %v, ReadAt %v, Put %v", getErr, readErr, putErr)
	}

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	WantError(t, s.v.Put(ended, s.id(), bytes.NewReader(Bytes(9)), 9), context.Canceled)
	WantError(t, s.v.Remove(ended, obj.ID), context.Canceled)
	var last error
	for _, err := range s.v.List(ended) {
		last = err
	}
	WantError(t, last, context.Canceled)
	if got := List(t, s.v); !slices.Equal(got, []uint64{obj.ID}) {
		t.Fatalf("refused calls left %x", got)
	}
}

func (s *suite) copies(t *testing.T) {
	for _, size := range []int64{0, 1 << 20} {
		data := Bytes(int(size))
		transfer := tiers.Transfer{From: s.v, Source: s.put(t, data), To: s.v, Target: s.id(), Size: size + 1}
		_, err := tiers.Copy(t.Context(), transfer)
		WantError(t, err, tiers.ErrSource, tiers.ErrCorrupt)

		transfer.Size = size
		transfer.Want, err = tiers.Sum(t.Context(), s.v, transfer.Source, size)
		Must(t, err)
		_, err = tiers.Copy(t.Context(), transfer)
		Must(t, err)
		WantContents(t, s.v, tiers.Object{ID: transfer.Target}, data)
	}
}
