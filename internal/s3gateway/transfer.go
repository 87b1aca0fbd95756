package s3gateway

import (
	"io"
	"sync"
)

// buffers are of the size of an NFS volume's largest READ or WRITE. A call holds two at most.
var buffers = sync.Pool{New: func() any { return new([1 << 20]byte) }}

func borrow() *[1 << 20]byte { return buffers.Get().(*[1 << 20]byte) }

// fill is io.ReadFull, but only a reader's own io.EOF is taken for the end.
func fill(from io.Reader, buf []byte) (n int, err error) {
	for n < len(buf) && err == nil {
		var more int
		more, err = from.Read(buf[n:])
		n += more
	}
	return n, err
}

// transfer copies all of a reader to a writer and to a hash. MD5 is the slowest step, so it works on
// one buffer while that is written and the next is read.
func transfer(to, hash io.Writer, from io.Reader) (total int64, err error) {
	buf, spare := borrow(), (*[1 << 20]byte)(nil)
	var hashing sync.WaitGroup
	defer func() {
		hashing.Wait()
		buffers.Put(buf)
		if spare != nil {
			buffers.Put(spare)
		}
	}()
	for {
		n, err := fill(from, buf[:])
		last, chunk := isEOF(err), buf[:n]
		if err != nil && !last {
			return total, err
		}
		hashing.Wait()
		if last {
			_, _ = hash.Write(chunk) // a hash never fails
		} else {
			hashing.Go(func() { _, _ = hash.Write(chunk) })
		}
		if n > 0 {
			if _, err := to.Write(chunk); err != nil {
				return total, err
			}
		}
		if total += int64(n); last {
			return total, nil
		}
		if spare == nil {
			spare = borrow()
		}
		buf, spare = spare, buf
	}
}
