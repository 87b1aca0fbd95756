package adopt_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/terracefs/terrace/internal/keyname"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/server"
	"github.com/terracefs/terrace/internal/source"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/tree"
)

// bucketWorld has a prefix on a real server as its source.
func bucketWorld(t *testing.T, adjust ...func(*server.Options)) (w *world, s3 *minio.Client) {
	service := testenv.S3(t)
	t.Setenv("AWS_ACCESS_KEY_ID", service.AccessKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", service.SecretKey)
	t.Setenv("AWS_SESSION_TOKEN", "")
	w = newWorld(t, adjust...)
	s3, err := minio.New(strings.TrimPrefix(service.Endpoint, "http://"), &minio.Options{Creds: credentials.NewStaticV4(service.AccessKey, service.SecretKey, "")})
	w.Must(err)
	w.Must(s3.MakeBucket(t.Context(), "old", minio.MakeBucketOptions{}))
	w.volume = fmt.Sprintf(`{"name": "old", "url": "s3://old/pre", "tier": "s3", "endpoint": %q}`, service.Endpoint)
	return w, s3
}

func TestABucket(t *testing.T) {
	var odd []string // if set, these keys are listed in place of the server's, which refuses most of them
	w, s3 := bucketWorld(t, func(o *server.Options) {
		open := o.Open
		o.Open = func(spec tiers.Spec, marker tiers.Marker) (tiers.Volume, error) {
			v, err := open(spec, marker)
			if err == nil && spec.Name == "odd" {
				v = listedBucket{v, v.(source.Bucket), odd}
			}
			return v, err
		}
	})
	put := func(objects ...string) {
		for _, object := range objects {
			key, text, _ := strings.Cut(object, "=")
			_, err := s3.PutObject(t.Context(), "old", "pre/"+key, strings.NewReader(text), int64(len(text)), minio.PutObjectOptions{})
			w.Must(err)
		}
	}
	put("a/b=1", "a/100%=2", "marker/=", "gone/c=3", "changed=4")
	w.counted(w.scan(), 7, 0, 0)
	w.shows("a/b=1", "a/100%25%=2", "marker/", "gone/c=3", "changed=4")
	if file, dir := w.Inode("/ai/old/a/b"), w.Inode("/ai/old/a"); file.Mode != 0o600 || dir.Mode != 0o700 {
		t.Errorf("the modes are %o and %o", file.Mode, dir.Mode)
	}
	put("changed=5", "new/d=6")
	w.Must(s3.RemoveObject(t.Context(), "old", "pre/gone/c", minio.RemoveObjectOptions{}))
	w.counted(w.scan(), 2, 1, 2)
	w.shows("a/b=1", "a/100%25%=2", "marker/", "changed=5", "new/d=6")
	w.begin(report.AdoptRequest{Owner: new("12:13"), Mode: new("640")})
	w.scanned()
	for name, want := range map[string]string{"": "12 13 750 0", "a": "12 13 750 0", "a/b": "12 13 640 1"} {
		if ino := w.Inode("/ai/old/" + name); fmt.Sprintf("%d %d %o %d", ino.UID, ino.GID, ino.Mode, ino.Version) != want || ino.Mtime.Year() < 2000 {
			t.Errorf("%q is %+v, want %s", name, ino, want)
		}
	}

	odd = []string{"/lead", "a//b", "../up", "x/./y", "both", "both.txt", "both/in", "full/", "full//z", "nul\x00", strings.Repeat("k", 256)}
	_, err := s3.PutObject(t.Context(), "old", "odd/any", strings.NewReader("1"), 1, minio.PutObjectOptions{})
	w.Must(err)
	w.volume = strings.NewReplacer(`"name": "old"`, `"name": "odd"`, "old/pre", "old/odd").Replace(w.volume)
	w.begin(report.AdoptRequest{Path: "/ai/odd"})
	var r report.Adoption
	testenv.Eventually(t, "the scan", func() bool {
		r, _ = w.admin.Adoption(t.Context(), "odd", false)
		return !r.Ended.IsZero()
	})
	w.noted(r, "skipped /"+odd[10])
	var names []string
	w.Must(tree.Walk(t.Context(), w.Namespace, tree.File{Inode: w.Inode("/ai/odd")}, func(f tree.File) error {
		parts := strings.Split(f.Path[1:], "/")
		for i := range parts {
			parts[i] = keyname.Part(parts[i])
		}
		if names = append(names, f.Path[1:]); strings.Join(parts, "/") != f.Copies[0].Origin.Path {
			t.Errorf("%q does not lead back to %q", f.Path, f.Copies[0].Origin.Path)
		}
		return nil
	}))
	w.same("the names", names, []string{"%/lead", "a/%/b", "..%/up", "x/.%/y", "both%file", "both.txt", "both/in", "full/%file", "full/%/z", "nul%00%"})
}

// listedBucket lists given keys as S3 does, one to a page.
type listedBucket struct {
	tiers.Volume
	source.Bucket
	keys []string
}

func (b listedBucket) Keys(_ context.Context, prefix string, _ bool, cursor string) (source.Page, error) {
	for _, key := range slices.Sorted(slices.Values(b.keys)) {
		rest, ok := strings.CutPrefix(key, prefix)
		e := source.Entry{Path: key, Type: source.Regular, Size: 1, Links: 1, Stamp: "1 etag"}
		if i := strings.IndexByte(rest, '/'); i >= 0 {
			e = source.Entry{Path: prefix + rest[:i+1], Type: source.Dir}
		}
		if ok && e.Path > cursor {
			return source.Page{Entries: []source.Entry{e}, Next: e.Path}, nil
		}
	}
	return source.Page{}, nil
}
