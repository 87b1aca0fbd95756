package xdr

import "encoding/binary"

// Writer encodes into a pooled buffer. The zero value is ready to use.
type Writer struct {
	buf []byte
}

// Bytes returns what was written. It is valid until the next write or Release.
func (w *Writer) Bytes() []byte { return w.buf }

// Len returns the number of bytes written.
func (w *Writer) Len() int { return len(w.buf) }

// Release hands the buffer back to the pool and empties the Writer.
func (w *Writer) Release() {
	PutBuffer(w.buf)
	w.buf = nil
}

// Reserve appends n bytes for the caller to fill, so that bulk data can be read straight into a
// reply. They hold whatever the buffer last held.
func (w *Writer) Reserve(n int) []byte {
	end := len(w.buf) + n
	if end > cap(w.buf) {
		grown := GetBuffer(max(end, 2*cap(w.buf)))
		copy(grown, w.buf)
		PutBuffer(w.buf)
		w.buf = grown
	}
	w.buf = w.buf[:end]
	return w.buf[end-n:]
}

// Truncate drops all but the first n bytes.
func (w *Writer) Truncate(n int) { w.buf = w.buf[:n] }

// Pad appends zeros up to a multiple of four bytes.
func (w *Writer) Pad() { clear(w.Reserve(Padded(len(w.buf)) - len(w.buf))) }

// Uint32 appends an unsigned int or an enum.
func (w *Writer) Uint32(v uint32) { binary.BigEndian.PutUint32(w.Reserve(4), v) }

// Uint64 appends an unsigned hyper.
func (w *Writer) Uint64(v uint64) { binary.BigEndian.PutUint64(w.Reserve(8), v) }

// Bool appends a boolean.
func (w *Writer) Bool(v bool) {
	if v {
		w.Uint32(1)
	} else {
		w.Uint32(0)
	}
}

// Fixed appends opaque bytes and their padding.
func (w *Writer) Fixed(b []byte) {
	copy(w.Reserve(len(b)), b)
	w.Pad()
}

// Opaque appends bytes of variable length.
func (w *Writer) Opaque(b []byte) {
	w.Uint32(uint32(len(b)))
	w.Fixed(b)
}

// String appends a string.
func (w *Writer) String(s string) {
	w.Uint32(uint32(len(s)))
	copy(w.Reserve(len(s)), s)
	w.Pad()
}

// Placeholder appends a word that Patch fills in later, and returns its position.
func (w *Writer) Placeholder() int {
	w.Uint32(0)
	return len(w.buf) - 4
}

// Patch overwrites the word at a position.
func (w *Writer) Patch(at int, v uint32) { binary.BigEndian.PutUint32(w.buf[at:], v) }

// Nested appends an opaque whose contents are themselves XDR.
func (w *Writer) Nested(body func()) {
	at := w.Placeholder()
	body()
	w.Patch(at, uint32(len(w.buf)-at-4))
}
