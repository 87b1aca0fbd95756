package tiers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
)

func (b *bucket) ReadAt(ctx context.Context, obj Object, p []byte, offset int64) (int, error) {
	ctx, cancel := withRequestTimeout(ctx)
	defer cancel()
	return readAtByGet(ctx, b, obj, p, offset)
}

func (b *bucket) Get(ctx context.Context, obj Object, offset, length int64) (io.ReadCloser, error) {
	err := checkRange(offset, length)
	if err == nil {
		err = b.enter(ctx)
	}
	if err != nil {
		return nil, b.wrap(err)
	}
	body, _, err := b.download(ctx, b.key(obj.ID), offset, length)
	if s3Code(err) == minio.InvalidRange { // the object ends before the offset
		return http.NoBody, nil
	}
	if err != nil {
		return nil, b.wrap(b.missing(ctx, obj.ID, err))
	}
	return &stream{ctx: ctx, Reader: body, Closer: body, wrap: b.wrap}, nil
}

// download starts the GET of a range. Its error is the library's own.
func (b *bucket) download(ctx context.Context, key string, offset, length int64) (_ io.ReadCloser, etag string, err error) {
	length = min(length, math.MaxInt64-offset)
	var opts minio.GetObjectOptions
	opts.Set("Range", fmt.Sprintf("bytes=%d-%d", offset, offset+max(length-1, 0)))

	request, cancel := context.WithCancelCause(ctx)
	d := &download{cancel: cancel, watchdog: time.AfterFunc(stallTimeout, func() { cancel(errStalled) })}
	body, info, header, err := b.data.GetObject(request, b.bucket, key, opts)
	d.body = body
	d.watchdog.Stop()
	if err == nil && offset > 0 && !strings.HasPrefix(header.Get("Content-Range"), fmt.Sprintf("bytes %d-", offset)) {
		err = errors.New("the service did not send the range that was asked for")
	}
	if err != nil {
		_ = d.Close()
		return nil, "", err
	}
	return struct {
		io.Reader
		io.Closer
	}{io.LimitReader(d, length), d}, info.ETag, nil
}

// download is the body of a GET, which fails if the service goes silent.
type download struct {
	body     io.ReadCloser
	cancel   context.CancelCauseFunc
	watchdog *time.Timer
}

func (d *download) Read(p []byte) (int, error) {
	d.watchdog.Reset(stallTimeout)
	defer d.watchdog.Stop()
	n, err := d.body.Read(p)
	if atEnd(err) {
		return n, err
	}
	return n, classify(err)
}

func (d *download) Close() error {
	defer d.cancel(nil)
	if d.body == nil {
		return nil
	}
	return d.body.Close()
}
