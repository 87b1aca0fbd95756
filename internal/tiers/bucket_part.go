package tiers

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"sync"

	"github.com/terracefs/terrace/internal/xdr"
)

const (
	partSize = 16 << 20 // larger only where maxParts demands it
	// partMemory is for all the uploads to one volume, however many there are.
	partMemory = 256 << 20
)

var partPool = sync.Pool{New: func() any { return new([partSize]byte) }}

// partWeight is what a buffer of n bytes takes of partMemory. Small objects never wait behind large ones.
func partWeight(n int64) int64 {
	if n <= chunkSize {
		return 0
	}
	return min(max(n, partSize), partMemory)
}

// readPart waits for memory, and fills it with the next n bytes. They go back to freePart.
func (b *bucket) readPart(ctx context.Context, src feed, n int64) (data []byte, err error) {
	if weight := partWeight(n); weight > 0 {
		if err := src.watchdog.excuse(func() error { return b.memory.Acquire(ctx, weight) }); err != nil {
			return nil, context.Cause(ctx)
		}
	}
	if partWeight(n) == partSize {
		data = partPool.Get().(*[partSize]byte)[:n]
	} else {
		data = xdr.GetBuffer(int(n))
	}
	if err := fill(src, data); err != nil {
		b.freePart(data)
		return nil, err
	}
	return data, nil
}

func (b *bucket) freePart(data []byte) {
	if cap(data) == partSize {
		partPool.Put((*[partSize]byte)(data[:partSize]))
	} else {
		xdr.PutBuffer(data)
	}
	b.memory.Release(partWeight(int64(len(data))))
}

func contentMD5(data []byte) string {
	sum := md5.Sum(data)
	return base64.StdEncoding.EncodeToString(sum[:])
}

// upload is the body of a request. net/http may go on reading one after its request has failed,
// so it is locked, and cut off from its buffer before that is used again.
type upload struct {
	moved func()

	mu   sync.Mutex
	data bytes.Reader
}

func newUpload(data []byte, moved func()) *upload {
	u := &upload{moved: moved}
	u.data.Reset(data)
	return u
}

func (u *upload) Read(p []byte) (int, error) {
	u.moved()
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.data.Read(p)
}

func (u *upload) Seek(offset int64, whence int) (int64, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.data.Seek(offset, whence)
}

func (u *upload) release() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.data.Reset(nil)
}
