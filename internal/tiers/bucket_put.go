package tiers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"
)

const (
	maxParts      = 10_000
	parallelParts = 4
	maxObjectSize = 5 << 40
)

// Put buffers each part, so that it can be sent again whatever src is.
func (b *bucket) Put(ctx context.Context, id uint64, src io.Reader, size int64) error {
	if size < 0 || size > maxObjectSize {
		return b.wrap(fmt.Errorf("an object cannot have %d bytes: S3 takes up to 5 TiB", size))
	}
	if err := b.enter(ctx); err != nil {
		return b.wrap(err)
	}
	from := newFeed(src)
	if size > partSize {
		return b.wrap((&multipart{bucket: b, key: b.key(id), src: from, size: size}).run(ctx))
	}
	data, err := b.readPart(ctx, from, size)
	if err != nil {
		return b.wrap(err)
	}
	defer b.freePart(data)
	return b.wrap(b.putWhole(ctx, b.key(id), data, from.watchdog))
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

func (b *bucket) putWhole(ctx context.Context, key string, data []byte, watchdog *watchdog) error {
	body, sum := newUpload(data, watchdog.moved), contentMD5(data)
	defer body.release()
	return b.unlessExists(func(opts minio.PutObjectOptions) error {
		_, err := b.data.PutObject(ctx, b.bucket, key, body, int64(len(data)), sum, "", opts)
		return err
	})
}

// multipart is the upload of one large object. It outlasts an outage, since the service keeps the
// parts that it has, and a part that lands late has the same bytes or finds the upload gone.
type multipart struct {
	bucket  *bucket
	key, id string
	src     feed
	size    int64
}

func (u *multipart) run(ctx context.Context) (err error) {
	b := u.bucket
	if _, err := b.data.StatObject(ctx, b.bucket, u.key, minio.StatObjectOptions{}); err == nil {
		return fmt.Errorf("%s: %w", u.key, fs.ErrExist)
	} else if s3Code(err) != minio.NoSuchKey {
		return classify(err)
	}
	if u.id, err = b.data.NewMultipartUpload(ctx, b.bucket, u.key, minio.PutObjectOptions{}); err != nil {
		return classify(err)
	}
	parts, err := u.sendParts(ctx)
	if err == nil {
		err = u.src.outage.retry(ctx, func() error { return u.complete(ctx, parts) })
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		_ = b.data.AbortMultipartUpload(ctx, b.bucket, u.key, u.id) // the caller's Remove makes sure
	}
	return err
}

func (u *multipart) complete(ctx context.Context, parts []minio.CompletePart) error {
	b := u.bucket
	err := b.unlessExists(func(opts minio.PutObjectOptions) error {
		_, err := b.data.CompleteMultipartUpload(ctx, b.bucket, u.key, u.id, parts, opts)
		return err
	})
	if u.src.copying != nil && (errors.Is(err, fs.ErrExist) || s3Code(err) == minio.NoSuchUpload) {
		return nil // an attempt whose answer was lost has done it, or else reading back will fail
	}
	return err
}

func (u *multipart) sendParts(ctx context.Context) ([]minio.CompletePart, error) {
	step := max(partSize, (u.size+maxParts-1)/maxParts)
	parts := make([]minio.CompletePart, (u.size+step-1)/step)
	outer, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	group, ctx := errgroup.WithContext(outer)
	group.SetLimit(parallelParts)
	for i := 0; i < len(parts) && ctx.Err() == nil; i++ {
		data, err := u.bucket.readPart(ctx, u.src, min(step, u.size-int64(i)*step))
		if err != nil {
			cancel(err)
			break
		}
		parts[i].PartNumber = i + 1
		group.Go(func() error {
			defer u.bucket.freePart(data)
			return u.src.outage.retry(ctx, func() error { return u.sendPart(ctx, &parts[i], data) })
		})
	}
	if err := group.Wait(); outer.Err() == nil {
		return parts, err
	}
	return nil, context.Cause(outer)
}

// sendPart spares a Copy the MD5, which would be most of its work: it reads the object back anyway.
func (u *multipart) sendPart(ctx context.Context, part *minio.CompletePart, data []byte) error {
	if u.src.copying == nil || u.bucket.needsMD5.Load() {
		return u.request(ctx, part, data, contentMD5(data))
	}
	err := u.request(ctx, part, data, "")
	if response, _ := errors.AsType[minio.ErrorResponse](err); response.StatusCode != http.StatusBadRequest {
		return err
	}
	if err = u.request(ctx, part, data, contentMD5(data)); err == nil {
		u.bucket.needsMD5.Store(true)
	}
	return err
}

// request has a watchdog of its own, since the copy's is off while the next part waits for memory.
func (u *multipart) request(ctx context.Context, part *minio.CompletePart, data []byte, md5 string) error {
	ctx, own := newWatchdog(ctx)
	defer own.stop()
	body := newUpload(data, func() { own.moved(); u.src.watchdog.moved() })
	defer body.release()
	opts := minio.PutObjectPartOptions{Md5Base64: md5, DisableContentSha256: true}
	sent, err := u.bucket.data.PutObjectPart(ctx, u.bucket.bucket, u.key, u.id, part.PartNumber, body, int64(len(data)), opts)
	part.ETag = sent.ETag
	return explainStall(ctx, u.key, classify(err))
}
