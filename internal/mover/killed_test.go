package mover_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/mover"
	"github.com/terracefs/terrace/internal/policies"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/server"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

// TestMain lets a test run this binary as a mover that it can kill.
func TestMain(m *testing.M) {
	address := os.Getenv("TERRACE_TEST_MOVER_OF")
	if address == "" {
		os.Exit(m.Run())
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	client, err := api.NewClient(address, os.Getenv("TERRACE_TOKEN"))
	if err == nil {
		err = mover.New(mover.Options{Coordinator: client}).Run(ctx)
	}
	if err != nil {
		panic(err)
	}
}

func TestUploadOfAKilledMoverIsAborted(t *testing.T) {
	s3, r := testenv.S3(t), &rig.Rig{T: t}
	t.Setenv("AWS_ACCESS_KEY_ID", s3.AccessKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", s3.SecretKey)
	t.Setenv("AWS_SESSION_TOKEN", "")
	endpoint, err := url.Parse(s3.Endpoint)
	r.Must(err)
	var key atomic.Pointer[string] // of an upload whose parts get no answer
	proxy := httputil.NewSingleHostReverseProxy(endpoint)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !r.URL.Query().Has("partNumber") {
			proxy.ServeHTTP(w, r)
			return
		}
		key.Store(new(strings.TrimPrefix(r.URL.Path, "/bucket/")))
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	t.Cleanup(front.Close)

	mds, err := server.Start(server.Options{
		Log: rig.Quiet, Timing: policies.Timing{Tick: 5 * time.Millisecond, Lease: 2 * time.Second, Settle: time.Millisecond},
		Config: &config.Config{
			Data: t.TempDir(), NFS: config.NFS{Listen: "127.0.0.1:0", Lease: time.Second}, API: config.API{Listen: "127.0.0.1:0"},
			RepairAfter: time.Hour, Shares: []config.Share{{Name: "ai"}}, Volumes: []tiers.Spec{
				{Name: "near", URL: t.TempDir(), Tier: tiers.NVMe, Host: "near", Bandwidth: 100 * mib}, // asked for over REST
				{Name: "far", URL: "s3://bucket", Endpoint: front.URL, Tier: tiers.S3},
			},
		},
	})
	r.Must(err)
	t.Cleanup(func() { r.Must(mds.Close()) })
	r.Namespace, r.Volumes = mds.Namespace, mds.Volumes
	r.Volumes.Settle(t.Context())
	r.Write("/ai/large", "near", strings.Repeat("x", 17*mib))
	_, err = mds.Apply("test.yaml", []byte("objectives: [{name: a, place_on: far}]"))
	r.Must(err)

	child := exec.CommandContext(t.Context(), os.Args[0])
	child.Env = append(os.Environ(), "TERRACE_TEST_MOVER_OF="+mds.APIAddr.String(), "TERRACE_TOKEN="+mds.Token)
	r.Must(child.Start())
	raw, err := minio.NewCore(endpoint.Host, &minio.Options{Creds: credentials.NewStaticV4(s3.AccessKey, s3.SecretKey, "")})
	r.Must(err)
	uploads := func() int {
		if key.Load() == nil {
			return 0
		}
		listed, err := raw.ListMultipartUploads(t.Context(), "bucket", *key.Load(), "", "", "", 10)
		r.Must(err)
		return len(listed.Uploads)
	}
	testenv.Eventually(t, "an upload", func() bool { return uploads() == 1 })
	r.Must(child.Process.Kill())
	_ = child.Wait()
	testenv.Eventually(t, "the mds to abort the upload", func() bool { return uploads() == 0 })
}
