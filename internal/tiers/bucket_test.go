package tiers_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/terracefs/terrace/internal/tiers"
)

// flakyS3 answers the first PUT to each URL with 503.
func flakyS3(t *testing.T, target *url.URL) string {
	var seen sync.Map
	proxy := httputil.NewSingleHostReverseProxy(target)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			if r.Header.Get("Content-Md5") == "" {
				t.Errorf("%v has no checksum", r.URL)
			}
			if _, again := seen.LoadOrStore(r.URL.String(), true); !again {
				_, _ = io.CopyN(io.Discard, r.Body, 1000)
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestBucket(t *testing.T) {
	s3 := startS3(t)
	endpoint, err := url.Parse(s3.Endpoint)
	must(t, err)
	raw, err := minio.NewCore(endpoint.Host, &minio.Options{Creds: credentials.NewStaticV4(s3.AccessKey, s3.SecretKey, "")})
	must(t, err)
	spec := tiers.Spec{URL: "s3://bucket", Endpoint: s3.Endpoint}
	v := openAs(t, spec, marker)
	wantRefused(t, v)
	if exists, err := raw.BucketExists(t.Context(), "bucket"); exists || err != nil {
		t.Fatalf("before the claim, the bucket exists: %v, %v", exists, err)
	}
	claim(t, v)

	t.Run("parts are checksummed and retried", func(t *testing.T) {
		flaky := openAs(t, tiers.Spec{URL: spec.URL, Endpoint: flakyS3(t, endpoint)}, marker)
		for id, data := range [][]byte{someBytes(5000), someBytes(17 << 20)} {
			must(t, flaky.Put(t.Context(), uint64(id), bytes.NewBuffer(data), int64(len(data))))
			wantContents(t, v, tiers.Object{ID: uint64(id)}, data)
		}
	})
	t.Run("no upload is left unfinished", func(t *testing.T) {
		const key = "objects/000/0000000000000007"
		wantUploads := func(want int) {
			t.Helper()
			if got, err := raw.ListMultipartUploads(t.Context(), "bucket", key, "", "", "", 10); err != nil || len(got.Uploads) != want {
				t.Fatalf("uploads: %v, %v; want %d", got.Uploads, err, want)
			}
		}
		_, err := raw.NewMultipartUpload(t.Context(), "bucket", key, minio.PutObjectOptions{})
		must(t, err)
		wantError(t, v.Put(t.Context(), 7, strings.NewReader("short"), 20<<20), io.ErrUnexpectedEOF)
		wantUploads(1)
		must(t, v.Remove(t.Context(), 7))
		wantUploads(0)
	})
	t.Run("credentials come from the file, or their lack is named", func(t *testing.T) {
		noAWSSettings(t)
		v := openAs(t, spec, marker)
		if _, err := v.Probe(t.Context()); err == nil || !strings.Contains(err.Error(), "AWS_ACCESS_KEY_ID") {
			t.Fatalf("with no credentials: %v", err)
		}
		text := fmt.Appendf(nil, "[default]\naws_access_key_id=%s\naws_secret_access_key=%s\n", s3.AccessKey, s3.SecretKey)
		must(t, os.WriteFile(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), text, 0o600))
		_, err := v.Probe(t.Context())
		must(t, err)
	})
	t.Run("only its own marker will do", func(t *testing.T) {
		wantClaimRefused(t, openAs(t, spec, tiers.Marker{Cluster: "other", Volume: 1}))
		must(t, v.Put(t.Context(), 8, strings.NewReader("x"), 1))
		must(t, raw.RemoveObject(t.Context(), "bucket", markerName, minio.RemoveObjectOptions{}))
		_, err := v.Stat(t.Context(), tiers.Object{ID: 99})
		wantError(t, err, tiers.ErrWrongVolume)
		wantClaimRefused(t, v)
	})
}
