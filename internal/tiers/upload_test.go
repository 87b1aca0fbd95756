package tiers_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

// bucketBehind returns a bucket whose requests go through intercept, which may pass them on.
func bucketBehind(t *testing.T, s3 testenv.S3Server, intercept func(w http.ResponseWriter, r *http.Request, next http.Handler)) tiers.Volume {
	endpoint, err := url.Parse(s3.Endpoint)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(endpoint)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { intercept(w, r, proxy) }))
	t.Cleanup(server.Close)
	return claim(t, openAs(t, tiers.Spec{URL: "s3://bucket/" + t.Name(), Endpoint: server.URL}, marker))
}

func refuse(w http.ResponseWriter, r *http.Request, status int) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.WriteHeader(status)
}

func TestUploads(t *testing.T) {
	const size = 17 << 20
	s3, from := startS3(t), claim(t, open(t, t.TempDir()))
	source := holey(t, from, size, 0, 5<<20+1, size-(1<<20))
	copyTo := func(t *testing.T, to tiers.Volume) {
		_, err := tiers.Copy(t.Context(), tiers.Transfer{From: from, Source: source, To: to, Target: 2, Size: size, Patience: time.Minute})
		must(t, err)
	}

	t.Run("an outage costs only the parts in flight", func(t *testing.T) {
		t.Parallel()
		const outage = 6 // all the attempts of one request
		var first, second, completions atomic.Int32
		copyTo(t, bucketBehind(t, s3, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			switch part := r.URL.Query().Get("partNumber"); {
			case part == "2" && second.Add(1) <= outage:
				refuse(w, r, http.StatusServiceUnavailable)
			case r.Method == http.MethodPost && r.URL.Query().Has("uploadId") && completions.Add(1) == 1:
				next.ServeHTTP(httptest.NewRecorder(), r) // its answer is lost
				w.WriteHeader(http.StatusServiceUnavailable)
			case part == "1":
				first.Add(1)
				fallthrough
			default:
				next.ServeHTTP(w, r)
			}
		}))
		if first.Load() != 1 || second.Load() != outage+1 || completions.Load() != 2 {
			t.Errorf("the parts were sent %d and %d times, and completed %d times", first.Load(), second.Load(), completions.Load())
		}
	})
	t.Run("a service that insists on MD5 gets it", func(t *testing.T) {
		t.Parallel()
		var refused atomic.Int32
		copyTo(t, bucketBehind(t, s3, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.URL.Query().Has("partNumber") && r.Header.Get("Content-Md5") == "" {
				refused.Add(1)
				refuse(w, r, http.StatusBadRequest)
				return
			}
			next.ServeHTTP(w, r)
		}))
		if refused.Load() == 0 {
			t.Error("the parts were hashed before the service asked for it")
		}
	})
	t.Run("holes outlast an export and a bucket", func(t *testing.T) {
		t.Parallel()
		export, last := proxiedExport(t), t.TempDir()
		bucket := claim(t, openAs(t, tiers.Spec{URL: "s3://bucket/holes", Endpoint: s3.Endpoint}, marker))
		transfer := tiers.Transfer{From: from, Source: source, Target: 2, Size: size}
		for _, transfer.To = range []tiers.Volume{export, bucket, claim(t, open(t, last))} {
			sum, err := tiers.Copy(t.Context(), transfer)
			must(t, err)
			transfer.From, transfer.Source, transfer.Want = transfer.To, tiers.Object{ID: 2}, sum
		}
		for _, dir := range []string{export.dir, last} {
			st, err := os.Stat(filepath.Join(dir, "objects/000/0000000000000002"))
			must(t, err)
			if used := st.Sys().(*syscall.Stat_t).Blocks * 512; st.Size() != size || used > 1<<20 {
				t.Errorf("a copy of %d bytes takes %d", st.Size(), used)
			}
		}
	})
	t.Run("many share a fixed amount of memory", func(t *testing.T) {
		t.Parallel()
		const budget, uploads = 256 << 20, 12
		ctx, cancel := context.WithCancel(t.Context())
		var puts sync.WaitGroup
		defer puts.Wait()
		defer cancel()
		v := bucketBehind(t, s3, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.URL.Query().Has("partNumber") {
				<-ctx.Done()
				return
			}
			next.ServeHTTP(w, r)
		})
		var buffered atomic.Int64
		for id := range uint64(uploads) {
			puts.Go(func() {
				_ = v.Put(ctx, id, readFunc(func(p []byte) (int, error) { buffered.Add(int64(len(p))); return len(p), nil }), 1<<30)
			})
		}
		testenv.Eventually(t, "the buffers to fill", func() bool { return buffered.Load() >= budget })
		must(t, v.Put(ctx, uploads, strings.NewReader("small"), 5))
		if got := buffered.Load(); got > budget {
			t.Errorf("%d bytes are in memory", got)
		}
	})
}
