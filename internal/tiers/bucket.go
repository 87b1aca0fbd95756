package tiers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/s3utils"
	"golang.org/x/sync/semaphore"
)

const (
	defaultEndpoint = "https://s3.amazonaws.com"
	requestTimeout  = 30 * time.Second // for a small request whose context has no deadline
	dataAttempts    = 6
	probeAttempts   = 3 // few, so that a refusal shows well within a probe's timeout
)

// bucket is a volume in an S3 bucket.
type bucket struct {
	name, bucket string
	prefix       string // empty, or ending in a slash
	region       string
	marker       Marker
	transport    *http.Transport
	data, probes *minio.Core
	memory       *semaphore.Weighted // for the parts of all uploads

	verified      atomic.Bool // the last look at the marker found it
	unconditional atomic.Bool // the service does not know If-None-Match
	needsMD5      atomic.Bool // it refuses parts without Content-MD5, as under Object Lock
	closed        atomic.Bool
}

func openBucket(spec Spec, u *url.URL, marker Marker) (Volume, error) {
	if err := s3utils.CheckValidBucketName(u.Host); err != nil || u.Port() != "" || u.RawQuery != "" {
		return nil, errors.New("want s3://BUCKET/PREFIX with a valid bucket name; the service goes in endpoint")
	}
	endpoint, err := url.Parse(cmp.Or(spec.Endpoint, defaultEndpoint))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" ||
		endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("its endpoint must be https://HOST[:PORT] or http://HOST[:PORT]")
	}
	b := &bucket{
		name: spec.Name, bucket: u.Host, marker: marker, memory: semaphore.NewWeighted(partMemory),
		prefix: strings.TrimPrefix(strings.Trim(u.Path, "/")+"/", "/"),
		region: cmp.Or(spec.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
	}
	opts := minio.Options{Creds: s3Credentials(spec), Secure: endpoint.Scheme == "https", Region: b.region}
	if b.transport, err = minio.DefaultTransport(opts.Secure); err != nil {
		return nil, err
	}
	b.transport.MaxIdleConnsPerHost = 128
	opts.Transport, opts.MaxRetries = b.transport, dataAttempts
	if b.data, err = minio.NewCore(endpoint.Host, &opts); err != nil {
		return nil, err
	}
	opts.MaxRetries = probeAttempts
	if b.probes, err = minio.NewCore(endpoint.Host, &opts); err != nil {
		return nil, err
	}
	return b, nil
}

func (b *bucket) key(id uint64) string { return b.prefix + objectPath(id) }

func (b *bucket) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("volume %s: %w", b.name, err)
}

func s3Code(err error) string {
	response, _ := errors.AsType[minio.ErrorResponse](err)
	return response.Code
}

// classify says which of the package's errors the failure of a request is.
func classify(err error) error {
	response, answered := errors.AsType[minio.ErrorResponse](err)
	switch status := response.StatusCode; {
	case err == nil:
		return nil
	case response.Code == minio.NoSuchBucket:
		return fmt.Errorf("%w: %w", ErrWrongVolume, err)
	case status == http.StatusInsufficientStorage, strings.Contains(response.Code, "QuotaExceeded"):
		return fmt.Errorf("%w: %w", ErrFull, err)
	case status == http.StatusPreconditionFailed:
		return fmt.Errorf("%w: %w", fs.ErrExist, err)
	case !answered, status >= http.StatusInternalServerError, status == http.StatusTooManyRequests:
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return fmt.Errorf("%s: %w", response.Code, err)
}

func withRequestTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, requestTimeout)
}

func (b *bucket) checkMarker(ctx context.Context) error {
	if b.closed.Load() {
		return errClosed
	}
	ctx, cancel := withRequestTimeout(ctx)
	defer cancel()
	var text []byte
	body, _, _, err := b.probes.GetObject(ctx, b.bucket, b.prefix+markerName, minio.GetObjectOptions{})
	if err == nil {
		text, err = io.ReadAll(io.LimitReader(body, maxMarkerSize))
		_ = body.Close()
	}
	switch code := s3Code(err); {
	case code == minio.NoSuchKey, code == minio.NoSuchBucket:
		err = fmt.Errorf("%w: %w", errNoMarker, err)
	case err != nil:
		return classify(err)
	default:
		err = b.marker.check(text)
	}
	b.verified.Store(err == nil)
	return err
}

// enter begins every operation on objects.
func (b *bucket) enter(ctx context.Context) error {
	if b.verified.Load() && !b.closed.Load() {
		return nil
	}
	return b.checkMarker(ctx)
}

// missing classifies the failure to read an object, which is not found only if the volume is there.
func (b *bucket) missing(ctx context.Context, id uint64, err error) error {
	if s3Code(err) != minio.NoSuchKey {
		return classify(err)
	}
	if err := b.checkMarker(ctx); err != nil {
		return err
	}
	return fmt.Errorf("%s: %w", objectName(id), ErrNotFound)
}

func (b *bucket) Probe(ctx context.Context) (Space, error) {
	return Space{}, b.wrap(b.checkMarker(ctx))
}

func (b *bucket) Claim(ctx context.Context) (Space, error) {
	ctx, cancel := withRequestTimeout(ctx)
	defer cancel()
	err := b.checkMarker(ctx)
	if !errors.Is(err, errNoMarker) {
		return Space{}, b.wrap(err)
	}
	if s3Code(err) == minio.NoSuchBucket {
		err := b.probes.MakeBucket(ctx, b.bucket, minio.MakeBucketOptions{Region: b.region})
		if err != nil && s3Code(err) != minio.BucketAlreadyOwnedByYou {
			return Space{}, b.wrap(fmt.Errorf("creating bucket %s: %w", b.bucket, classify(err)))
		}
	}
	for _, err := range b.keys(ctx) {
		return Space{}, b.wrap(cmp.Or(err, errNotEmpty))
	}
	if err := b.putWhole(ctx, b.prefix+markerName, b.marker.encode(), nil); err != nil && !errors.Is(err, fs.ErrExist) {
		return Space{}, b.wrap(err)
	}
	return b.Probe(ctx)
}

// keys yields what follows "objects/" in each key there.
func (b *bucket) keys(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		prefix := b.prefix + objectsDir + "/"
		for item := range b.data.ListObjectsIter(ctx, b.bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
			if !yield(strings.TrimPrefix(item.Key, prefix), classify(item.Err)) || item.Err != nil {
				return
			}
		}
		if ctx.Err() != nil { // the library may just stop
			yield("", classify(context.Cause(ctx)))
		}
	}
}

func (b *bucket) List(ctx context.Context) iter.Seq2[uint64, error] {
	return func(yield func(uint64, error) bool) {
		if err := b.enter(ctx); err != nil {
			yield(0, b.wrap(err))
			return
		}
		for key, err := range b.keys(ctx) {
			shard, name, _ := strings.Cut(key, "/")
			if id, ok := parseObject(shard, name); (ok || err != nil) && !yield(id, b.wrap(err)) {
				return
			}
		}
	}
}

func (b *bucket) Stat(ctx context.Context, obj Object) (Info, error) {
	ctx, cancel := withRequestTimeout(ctx)
	defer cancel()
	if err := b.enter(ctx); err != nil {
		return Info{}, b.wrap(err)
	}
	st, err := b.data.StatObject(ctx, b.bucket, b.key(obj.ID), minio.StatObjectOptions{})
	if err != nil {
		return Info{}, b.wrap(b.missing(ctx, obj.ID, err))
	}
	return Info{Object: Object{ID: obj.ID}, Size: st.Size, Mtime: st.LastModified}, nil
}

func (b *bucket) Remove(ctx context.Context, id uint64) error {
	ctx, cancel := withRequestTimeout(ctx)
	defer cancel()
	if err := b.enter(ctx); err != nil {
		return b.wrap(err)
	}
	// Uploads first, so that none can complete after the object is deleted.
	err := unlessNoUploads(b.data.RemoveIncompleteUpload(ctx, b.bucket, b.key(id)))
	if err == nil {
		err = b.data.RemoveObject(ctx, b.bucket, b.key(id), minio.RemoveObjectOptions{})
	}
	return b.wrap(classify(err))
}

func (b *bucket) Close() error {
	b.closed.Store(true)
	b.transport.CloseIdleConnections()
	return nil
}

// unlessNoUploads drops the errors by which some services say that there are none.
func unlessNoUploads(err error) error {
	if code := s3Code(err); code == minio.NoSuchUpload || code == minio.NotImplemented {
		return nil
	}
	return err
}
