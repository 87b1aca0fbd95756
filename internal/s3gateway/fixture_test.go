package s3gateway_test

import (
	"bytes"
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/policies"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/server"
	"github.com/terracefs/terrace/internal/testenv"
)

const (
	secret     = "a secret for tests"
	configText = `data: state
delete_after: 0s
nfs: {listen: "127.0.0.1:0", lease: 5s}
api: {listen: "127.0.0.1:0"}
s3:
  listen: 127.0.0.1:0
  keys:
    - {id: ann, secret_file: secret, uid: 1200, gid: 1200}
    - {id: bob, secret_file: secret, uid: 1300, gid: 1300, umask: 077}
    - {id: root, secret_file: secret, uid: 0, gid: 0}
shares:
  - {name: data, secure: false}
  - {name: other, root_squash: true, quota: {files: 5}}
  - {name: models, read_only: true}
  - {name: far, clients: [192.0.2.0/24]}
volumes: [{name: fast, url: fast, tier: nvme}, {name: slow, url: slow, tier: nas}]
`
)

// data is the bucket that most tests use.
var data = aws.String("data")

// fixture is a whole mds. Its Client is the AWS SDK's, with ann's key.
type fixture struct {
	*rig.Rig
	*s3.Client
	t        *testing.T
	ctx      context.Context
	dir      string
	mds      *server.Server
	endpoint string
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return fixtureIn(t, t.TempDir())
}

func fixtureIn(t *testing.T, dir string) *fixture {
	f := &fixture{Rig: &rig.Rig{T: t}, t: t, ctx: t.Context(), dir: dir}
	f.Must(os.WriteFile(filepath.Join(dir, "secret"), []byte(secret+"\n"), 0o600))
	f.Must(os.WriteFile(filepath.Join(dir, "terrace.yaml"), []byte(configText), 0o600))
	c, err := config.Load(filepath.Join(dir, "terrace.yaml"))
	f.Must(err)
	log, err := os.Create(filepath.Join(dir, "log"))
	f.Must(err)
	f.mds, err = server.Start(server.Options{
		Config: c, Log: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})),
		ProbeTimeout: time.Minute, Bolt: kv.BoltOptions{Failpoint: func(string) error { return nil }},
		Timing: policies.Timing{Tick: 10 * time.Millisecond, Settle: time.Millisecond, Backoff: time.Millisecond},
	})
	f.Must(err)
	t.Cleanup(func() {
		f.Must(errors.Join(f.mds.Close(), log.Close()))
		text, err := os.ReadFile(log.Name())
		if leaks := bytes.Contains(text, []byte(secret)); leaks || err != nil || t.Failed() {
			t.Errorf("the log (has the secret: %v; %v):\n%s", leaks, err, testenv.Tail(log.Name(), 15))
		}
	})
	f.Namespace, f.Volumes = f.mds.Namespace, f.mds.Volumes
	f.Volumes.Settle(f.ctx)
	f.endpoint = "http://" + f.mds.S3Addr.String()
	f.Client = f.as("ann", secret)
	return f
}

func (f *fixture) as(id, secret string, adjust ...func(*s3.Options)) *s3.Client {
	return s3.New(s3.Options{
		BaseEndpoint: &f.endpoint, UsePathStyle: true, Region: "us-east-1", Retryer: aws.NopRetryer{},
		HTTPClient:                 &http.Client{Transport: &http.Transport{}},
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenSupported,
		ResponseChecksumValidation: aws.ResponseChecksumValidationWhenSupported,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: id, SecretAccessKey: secret}, nil
		}),
	}, adjust...)
}

// nfs mounts the share as root.
func (f *fixture) nfs() *client.Client {
	c, err := client.Dial(f.ctx, f.mds.NFSAddr.String(), "data", client.Options{ThroughServer: true})
	f.Must(err)
	f.t.Cleanup(func() { _ = c.Close() })
	return c
}

func random(seed byte, n int) string {
	p := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(p)
	return string(p)
}

func etagOf(text string) string { return fmt.Sprintf(`"%x"`, md5.Sum([]byte(text))) }

func (f *fixture) put(key, text string) {
	f.t.Helper()
	out, err := f.PutObject(f.ctx, &s3.PutObjectInput{Bucket: data, Key: &key, Body: strings.NewReader(text)})
	f.Must(err)
	equal(f.t, "the ETag of "+key, *out.ETag, etagOf(text))
}

func (f *fixture) holds(key, text string) *s3.GetObjectOutput {
	f.t.Helper()
	out, err := f.GetObject(f.ctx, &s3.GetObjectInput{Bucket: data, Key: &key})
	f.Must(err)
	defer out.Body.Close()
	got, err := io.ReadAll(out.Body)
	if err != nil || string(got) != text {
		f.t.Fatalf("%q has %d bytes, %.20q (%v); want %d, %.20q", key, len(got), got, err, len(text), text)
	}
	return out
}

func (f *fixture) delete(key string) {
	f.t.Helper()
	_, err := f.DeleteObject(f.ctx, &s3.DeleteObjectInput{Bucket: data, Key: &key})
	f.Must(err)
}

// list returns the keys and then the common prefixes of one page.
func (f *fixture) list(prefix, delimiter string) string {
	f.t.Helper()
	page, err := f.ListObjectsV2(f.ctx, &s3.ListObjectsV2Input{Bucket: data, Prefix: &prefix, Delimiter: &delimiter})
	f.Must(err)
	var keys []string
	for _, o := range page.Contents {
		keys = append(keys, *o.Key)
	}
	for _, p := range page.CommonPrefixes {
		keys = append(keys, "["+*p.Prefix+"]")
	}
	return strings.Join(keys, " ")
}

// awaitFiles waits until the share has so many files and folders below its root, named or not.
func (f *fixture) awaitFiles(n int) {
	f.t.Helper()
	share := f.Inode("/data").ID.Share()
	testenv.Eventually(f.t, fmt.Sprint(n, " files to be left"), func() (met bool) {
		f.Must(f.Namespace.View(share, func(v *namespace.View) error {
			met = len(v.Files(0, n+2)) == n+1
			return nil
		}))
		return met
	})
}

// awaitObjects waits until the volumes hold so many objects that are not empty, as those of the pool are.
func (f *fixture) awaitObjects(n int) {
	f.t.Helper()
	testenv.Eventually(f.t, fmt.Sprint(n, " objects to be left"), func() bool {
		found := 0
		for _, volume := range []string{"fast", "slow"} {
			_ = fs.WalkDir(os.DirFS(filepath.Join(f.dir, volume)), ".", func(path string, e fs.DirEntry, err error) error {
				if err == nil && e.Type().IsRegular() && strings.Contains(path, "/") {
					if info, err := e.Info(); err == nil && info.Size() > 0 {
						found++
					}
				}
				return nil
			})
		}
		return found == n
	})
}

// signed returns a request that the SDK has signed at a time. Headers are names and values by turns.
func (f *fixture) signed(at time.Time, id, method, target, body string, headers ...string) *http.Request {
	req, err := http.NewRequestWithContext(f.ctx, method, f.endpoint+target, strings.NewReader(body))
	f.Must(err)
	req.Header.Set("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	f.Must(signer.SignHTTP(f.ctx, aws.Credentials{AccessKeyID: id, SecretAccessKey: secret}, req, req.Header.Get("X-Amz-Content-Sha256"), "s3", "eu-north-1", at))
	return req
}

// send returns the status of an answer, followed by its error code or else its body.
func (f *fixture) send(req *http.Request) string {
	f.t.Helper()
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	f.Must(err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	f.Must(err)
	text := string(body)
	if _, rest, failed := strings.Cut(text, "<Code>"); failed {
		text, _, _ = strings.Cut(rest, "<")
	}
	return strings.TrimSpace(fmt.Sprint(resp.StatusCode, " ", text))
}

// expect makes a call, such as "GET /data/key", with a key, and checks what send returns.
func (f *fixture) expect(want, id, call, body string, headers ...string) {
	f.t.Helper()
	method, target, _ := strings.Cut(call, " ")
	equal(f.t, fmt.Sprintf("%s: %.80s %.200q", id, call, headers), f.send(f.signed(time.Now(), id, method, target, body, headers...)), want)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// codeOf returns the S3 error code of a call of the SDK.
func codeOf[T any](_ T, err error) string {
	if e, ok := errors.AsType[smithy.APIError](err); ok {
		return e.ErrorCode()
	}
	return fmt.Sprint(err)
}

func (f *fixture) filesOn(volume string) (n int) {
	id := namespace.VolumeID(f.Member(volume).ID)
	f.Must(f.Namespace.View(f.Inode("/data").ID.Share(), func(v *namespace.View) error {
		n = len(v.FilesOn(id, 0, 1000))
		return nil
	}))
	return n
}
