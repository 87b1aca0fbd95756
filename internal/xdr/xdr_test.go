package xdr_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"

	reference "github.com/buildbarn/go-xdr/pkg/runtime"

	"github.com/terracefs/terrace/internal/xdr"
)

func TestAgreesWithAnotherCodec(t *testing.T) {
	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	for _, size := range []int{0, 1, 2, 3, 4, 5, 1023, 1024, 9000, 1<<20 + 1, 2 << 20} {
		word, hyper, flag, data := random.Uint32(), random.Uint64(), size%2 == 0, make([]byte, size)
		_, _ = source.Read(data)
		text := "café"[:min(size, 3)] + "é"

		var want bytes.Buffer // writes to it cannot fail
		_, _ = reference.WriteUnsignedInt(&want, word)
		_, _ = reference.WriteVariableLengthOpaque(&want, uint32(size), data)
		_, _ = reference.WriteUnsignedHyper(&want, hyper)
		_, _ = reference.WriteUTF8String(&want, 5, text)
		_, _ = reference.WriteFixedLengthOpaque(&want, data)
		_, _ = reference.WriteBool(&want, flag)

		var w xdr.Writer
		w.Uint32(word)
		w.Opaque(data)
		w.Uint64(hyper)
		w.String(text)
		w.Fixed(data)
		w.Bool(flag)
		if !bytes.Equal(w.Bytes(), want.Bytes()) {
			t.Errorf("size %d is encoded differently", size)
		}
		w.Release()

		r := xdr.NewReader(want.Bytes())
		same := r.Uint32() == word && bytes.Equal(r.Opaque(size), data) && r.Uint64() == hyper &&
			r.String(5) == text && bytes.Equal(r.Fixed(size), data) && r.Bool() == flag
		if !same || r.Err() != nil || r.Len() != 0 {
			t.Errorf("size %d is decoded differently: %v, with %d bytes left", size, r.Err(), r.Len())
		}
	}
}

func TestBounds(t *testing.T) {
	for name, c := range map[string]struct {
		input string
		read  func(*xdr.Reader)
		want  error
	}{
		"short word":      {"\x00\x00\x00", func(r *xdr.Reader) { r.Uint32() }, xdr.ErrShort},
		"short hyper":     {"\x00\x00\x00\x00", func(r *xdr.Reader) { r.Uint64() }, xdr.ErrShort},
		"negative length": {"abcd", func(r *xdr.Reader) { r.Fixed(-1) }, xdr.ErrShort},
		"no padding":      {"\x00\x00\x00\x01a", func(r *xdr.Reader) { r.Opaque(9) }, xdr.ErrShort},
		"over its limit":  {"\x00\x00\x00\x04abcd", func(r *xdr.Reader) { r.Opaque(3) }, xdr.ErrTooLong},
		"huge opaque":     {"\xff\xff\xff\xffabcd", func(r *xdr.Reader) { r.Opaque(1 << 30) }, xdr.ErrTooLong},
		"long array":      {"\x00\x00\x00\x02abcdefgh", func(r *xdr.Reader) { r.Count(1) }, xdr.ErrTooLong},
		"absent elements": {"\x40\x00\x00\x00abcd", func(r *xdr.Reader) { r.Count(1 << 30) }, xdr.ErrShort},
		"bad boolean":     {"\x00\x00\x00\x02abcd", func(r *xdr.Reader) { r.Bool() }, xdr.ErrValue},
	} {
		r := xdr.NewReader([]byte(c.input))
		c.read(r)
		if r.Uint32() != 0 || r.Count(9) != 0 || r.String(9) != "" || !errors.Is(r.Err(), c.want) {
			t.Errorf("%s: got %v, want %v and then only zeros", name, r.Err(), c.want)
		}
	}
}

func TestOpaqueIsASliceOfTheInputThatCannotGrowIntoIt(t *testing.T) {
	input := []byte("\x00\x00\x00\x04abcdnext")
	if got := xdr.NewReader(input).Opaque(4); &got[0] != &input[4] || cap(got) != 4 {
		t.Fatalf("got a copy, or a capacity of %d", cap(got))
	}
}

func TestPaddingHidesWhatTheBufferHeld(t *testing.T) {
	var w xdr.Writer
	w.Fixed(bytes.Repeat([]byte{0xff}, 64))
	w.Truncate(0)
	at := w.Placeholder()
	w.Nested(func() { w.String("a") })
	w.Patch(at, 7)
	if want := "\x00\x00\x00\x07\x00\x00\x00\x08\x00\x00\x00\x01a\x00\x00\x00"; string(w.Bytes()) != want {
		t.Fatalf("got %q", w.Bytes())
	}
}
