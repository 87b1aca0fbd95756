package tiers

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"github.com/terracefs/terrace/internal/xdr"
)

const (
	partSize      = 16 << 20 // larger only where maxParts demands it
	maxParts      = 10_000
	parallelParts = 4
	partMemory    = 256 << 20 // larger parts go fewer at a time
	maxObjectSize = 5 << 40
)

var partPool = sync.Pool{New: func() any { return new([partSize]byte) }}

func getPart(n int64) []byte {
	if n > chunkSize && n <= partSize {
		return partPool.Get().(*[partSize]byte)[:n]
	}
	return xdr.GetBuffer(int(n))
}

func putPart(p []byte) {
	if cap(p) == partSize {
		partPool.Put((*[partSize]byte)(p[:partSize]))
		return
	}
	xdr.PutBuffer(p)
}

// Put buffers each part, so that it can be checksummed and retried whatever src is.
func (b *bucket) Put(ctx context.Context, id uint64, src io.Reader, size int64) error {
	if size < 0 || size > maxObjectSize {
		return b.wrap(fmt.Errorf("an object cannot have %d bytes: S3 takes up to 5 TiB", size))
	}
	if err := b.enter(ctx); err != nil {
		return b.wrap(err)
	}
	moved := func() {}
	if watched, ok := src.(*checkedReader); ok {
		moved = watched.moved
	}
	if size > partSize {
		return b.wrap(b.putParts(ctx, b.key(id), src, size, moved))
	}
	data := getPart(size)
	defer putPart(data)
	if err := fill(src, data); err != nil {
		return b.wrap(err)
	}
	return b.wrap(b.putWhole(ctx, b.key(id), data, moved))
}

// unlessExists has the service refuse to overwrite a key, if it knows how to.
func (b *bucket) unlessExists(put func(minio.PutObjectOptions) error) error {
	// Content-MD5 is signed, so hashing the body again with SHA-256 would add only cost.
	opts := minio.PutObjectOptions{DisableContentSha256: true}
	if !b.unconditional.Load() {
		conditional := opts
		conditional.SetMatchETagExcept("*")
		if err := put(conditional); s3Code(err) != minio.NotImplemented {
			return classify(err)
		}
		b.unconditional.Store(true)
	}
	return classify(put(opts))
}

func (b *bucket) putWhole(ctx context.Context, key string, data []byte, moved func()) error {
	body := newUpload(data, moved)
	defer body.release()
	return b.unlessExists(func(opts minio.PutObjectOptions) error {
		_, err := b.data.PutObject(ctx, b.bucket, key, body, int64(len(data)), body.md5, "", opts)
		return err
	})
}

func (b *bucket) putParts(ctx context.Context, key string, src io.Reader, size int64, moved func()) error {
	if _, err := b.data.StatObject(ctx, b.bucket, key, minio.StatObjectOptions{}); err == nil {
		return fmt.Errorf("%s: %w", key, fs.ErrExist)
	} else if s3Code(err) != minio.NoSuchKey {
		return classify(err)
	}
	uploadID, err := b.data.NewMultipartUpload(ctx, b.bucket, key, minio.PutObjectOptions{})
	if err != nil {
		return classify(err)
	}
	parts, err := b.sendParts(ctx, key, uploadID, src, size, moved)
	if err == nil {
		err = b.unlessExists(func(opts minio.PutObjectOptions) error {
			_, err := b.data.CompleteMultipartUpload(ctx, b.bucket, key, uploadID, parts, opts)
			return err
		})
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		_ = b.data.AbortMultipartUpload(ctx, b.bucket, key, uploadID) // the caller's Remove makes sure
	}
	return err
}

func (b *bucket) sendParts(ctx context.Context, key, uploadID string, src io.Reader, size int64, moved func()) ([]minio.CompletePart, error) {
	step := max(partSize, (size+maxParts-1)/maxParts)
	parts := make([]minio.CompletePart, (size+step-1)/step)
	outer, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	group, ctx := errgroup.WithContext(outer)
	group.SetLimit(int(min(max(partMemory/step, 1), parallelParts)))
	for i := 0; i < len(parts) && ctx.Err() == nil; i++ {
		data := getPart(min(step, size-int64(i)*step))
		if err := fill(src, data); err != nil {
			cancel(err)
			break
		}
		group.Go(func() error {
			defer putPart(data)
			body := newUpload(data, moved)
			defer body.release()
			opts := minio.PutObjectPartOptions{Md5Base64: body.md5, DisableContentSha256: true}
			part, err := b.data.PutObjectPart(ctx, b.bucket, key, uploadID, i+1, body, int64(len(data)), opts)
			parts[i] = minio.CompletePart{PartNumber: i + 1, ETag: part.ETag}
			return classify(err)
		})
	}
	if err := group.Wait(); outer.Err() == nil {
		return parts, err
	}
	return nil, context.Cause(outer)
}

// upload is the body of a request. net/http may go on reading one after its request has failed,
// so it is locked, and cut off from its buffer before that is used again.
type upload struct {
	md5   string
	moved func()

	mu   sync.Mutex
	data bytes.Reader
}

func newUpload(data []byte, moved func()) *upload {
	sum := md5.Sum(data)
	u := &upload{md5: base64.StdEncoding.EncodeToString(sum[:]), moved: moved}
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
