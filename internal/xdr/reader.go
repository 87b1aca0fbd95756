// Package xdr encodes and decodes RFC 4506 data without reflection.
//
// A Reader bounds every length and returns slices of its input, so bulk data is never copied.
// Its first error sticks: decode a whole structure, then check Err once.
package xdr

import (
	"encoding/binary"
	"errors"
)

// The ways in which input can be malformed.
var (
	ErrShort   = errors.New("xdr: input ends early")
	ErrTooLong = errors.New("xdr: length exceeds its bound")
	ErrValue   = errors.New("xdr: value out of range")
)

// Reader decodes from a byte slice. After an error every method returns zero values.
type Reader struct {
	buf []byte
	err error
}

// NewReader reads from buf, which must outlive the slices that the Reader returns.
func NewReader(buf []byte) *Reader { return &Reader{buf: buf} }

// Err returns the first error.
func (r *Reader) Err() error { return r.err }

// Len returns the number of unread bytes.
func (r *Reader) Len() int { return len(r.buf) }

// Fail records an error that the caller found, such as an unknown union arm.
func (r *Reader) Fail(err error) {
	if r.err == nil {
		r.err, r.buf = err, nil
	}
}

// Fixed reads n opaque bytes and their padding.
func (r *Reader) Fixed(n int) []byte {
	if n < 0 || n > len(r.buf) || Padded(n) > len(r.buf) {
		r.Fail(ErrShort)
		return nil
	}
	b := r.buf[:n:n]
	r.buf = r.buf[Padded(n):]
	return b
}

// Uint32 reads an unsigned int or an enum.
func (r *Reader) Uint32() uint32 {
	if b := r.Fixed(4); b != nil {
		return binary.BigEndian.Uint32(b)
	}
	return 0
}

// Uint64 reads an unsigned hyper.
func (r *Reader) Uint64() uint64 {
	if b := r.Fixed(8); b != nil {
		return binary.BigEndian.Uint64(b)
	}
	return 0
}

// Enum reads a value from 0 to last.
func (r *Reader) Enum(last uint32) uint32 {
	v := r.Uint32()
	if v > last {
		r.Fail(ErrValue)
		return 0
	}
	return v
}

// Bool reads a boolean, which must be 0 or 1.
func (r *Reader) Bool() bool { return r.Enum(1) == 1 }

// Count reads the length of an array of at most limit elements, each of four bytes or more.
func (r *Reader) Count(limit int) int {
	n := int64(r.Uint32())
	switch {
	case n > int64(limit):
		r.Fail(ErrTooLong)
	case n*4 > int64(len(r.buf)):
		r.Fail(ErrShort)
	default:
		return int(n)
	}
	return 0
}

// Opaque reads at most limit bytes of variable length.
func (r *Reader) Opaque(limit int) []byte {
	n := int64(r.Uint32())
	if n > int64(limit) {
		r.Fail(ErrTooLong)
		return nil
	}
	return r.Fixed(int(n))
}

// String reads a string of at most limit bytes.
func (r *Reader) String(limit int) string { return string(r.Opaque(limit)) }

// Padded rounds n up to XDR's unit of four bytes.
func Padded(n int) int { return (n + 3) &^ 3 }
