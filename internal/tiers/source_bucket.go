package tiers

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"

	"github.com/terracefs/terrace/internal/source"
)

const keysPerPage = 1000

// bucketSource is an adopted prefix. It has no identity but its name, so the ETags alone vouch for it.
type bucketSource struct {
	*adopted
	b *bucket
}

var _ source.Bucket = (*bucketSource)(nil)

func openBucketSource(spec Spec, u *url.URL, _ Marker) (Volume, error) {
	v, err := openBucket(spec, u, Marker{})
	if err != nil {
		return nil, err
	}
	s := &bucketSource{b: v.(*bucket)}
	s.adopted = newAdopted(spec, s)
	return s, nil
}

func (s *bucketSource) close() error { return s.b.Close() }

func (s *bucketSource) classify(err error) error {
	if s3Code(err) == minio.NoSuchKey {
		return fs.ErrNotExist
	}
	return classify(err)
}

func (s *bucketSource) list(ctx context.Context, by *minio.Core, prefix, delimiter, cursor string, most int) (minio.ListBucketV2Result, error) {
	if s.b.closed.Load() {
		return minio.ListBucketV2Result{}, errClosed
	}
	return await(ctx, s.adopted, func() (minio.ListBucketV2Result, error) { // the library takes no context for one page
		result, err := by.ListObjectsV2(s.b.bucket, s.b.prefix+prefix, "", cursor, delimiter, most)
		return result, classify(err)
	})
}

func (s *bucketSource) root(ctx context.Context) (string, bool, error) {
	result, err := s.list(ctx, s.b.probes, "", "/", "", 2)
	// The prefix's own folder marker is no content.
	return "s3", !result.IsTruncated && len(result.CommonPrefixes) == 0 &&
		!slices.ContainsFunc(result.Contents, func(o minio.ObjectInfo) bool { return o.Key != s.b.prefix }), err
}

// Keys implements source.Bucket.
func (s *bucketSource) Keys(ctx context.Context, prefix string, shallow bool, cursor string) (page source.Page, err error) {
	var delimiter string
	if shallow {
		delimiter = "/"
	}
	result, err := s.list(ctx, s.b.data, prefix, delimiter, cursor, keysPerPage)
	for _, object := range result.Contents {
		page.Entries = append(page.Entries, keyEntry(strings.TrimPrefix(object.Key, s.b.prefix), object))
	}
	for _, folder := range result.CommonPrefixes {
		page.Entries = append(page.Entries, source.Entry{Path: strings.TrimPrefix(folder.Prefix, s.b.prefix), Type: source.Dir})
	}
	slices.SortFunc(page.Entries, func(a, b source.Entry) int { return strings.Compare(a.Path, b.Path) })
	if result.IsTruncated {
		page.Next = result.NextContinuationToken
	}
	return s.listed(ctx, cursor == "" && page.Next == "", page, err)
}

// keyEntry leaves the time out of the stamp: a listing and a HEAD give it with different precision.
func keyEntry(path string, object minio.ObjectInfo) source.Entry {
	return source.Entry{
		Path: path, Type: source.Regular, Links: 1, Size: object.Size, Stamp: fmt.Sprint(object.Size, " ", strings.Trim(object.ETag, `"`)),
		Atime: object.LastModified, Mtime: object.LastModified, Ctime: object.LastModified,
	}
}

func (s *bucketSource) lookup(ctx context.Context, path string) (source.Entry, error) {
	if path == "" {
		return source.Entry{Type: source.Dir}, nil
	}
	ctx, cancel := withRequestTimeout(ctx)
	defer cancel()
	object, err := s.b.data.StatObject(ctx, s.b.bucket, s.b.prefix+path, minio.StatObjectOptions{})
	if err != nil {
		return source.Entry{}, s.classify(err)
	}
	return keyEntry(path, object), nil
}

func (s *bucketSource) stat(ctx context.Context, obj Object) (Info, error) {
	found, err := s.lookup(ctx, obj.Origin.Path)
	if err != nil {
		return Info{}, err
	}
	return checkStamp(obj, found)
}

// get relies on one GET being of one version. It checks the answer's ETag, since not every service heeds If-Match.
func (s *bucketSource) get(ctx context.Context, obj Object, offset, length int64) (io.ReadCloser, error) {
	body, etag, err := s.b.download(ctx, s.b.prefix+obj.Origin.Path, offset, length)
	if s3Code(err) == minio.InvalidRange {
		_, err = s.stat(ctx, obj)
		return http.NoBody, err
	}
	if err != nil {
		return nil, s.classify(err)
	}
	if _, want, _ := strings.Cut(obj.Origin.Stamp, " "); strings.Trim(etag, `"`) != want {
		_ = body.Close()
		return nil, errChanged
	}
	return body, nil
}

// MayDelete cannot tell without trying.
func (s *bucketSource) MayDelete(context.Context) error { return nil }

// unlink follows a lookup at once, and has no better way to check the stamp that all services know.
func (s *bucketSource) unlink(ctx context.Context, path, _ string) error {
	ctx, cancel := withRequestTimeout(ctx)
	defer cancel()
	return s.classify(s.b.data.RemoveObject(ctx, s.b.bucket, s.b.prefix+path, minio.RemoveObjectOptions{}))
}
