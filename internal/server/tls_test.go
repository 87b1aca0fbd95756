package server_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/certs"
	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/server"
	"github.com/terracefs/terrace/internal/testenv"
)

const year = 365 * 24 * time.Hour

func newTLSCluster(t *testing.T) (*cluster, config.TLS) {
	dir := t.TempDir()
	files := config.TLS{CertFile: filepath.Join(dir, "mds.crt"), KeyFile: filepath.Join(dir, "mds.key")}
	testenv.Certificate(t, files.CertFile, files.KeyFile, year, "127.0.0.1")
	secret := filepath.Join(dir, "secret")
	if err := os.WriteFile(secret, []byte("a long secret"), 0o600); err != nil {
		t.Fatal(err)
	}
	return newCluster(t, func(c *config.Config) {
		c.Shares = []config.Share{{Name: "data"}}
		c.API.TLS, c.S3 = files, config.S3{Listen: "127.0.0.1:0", TLS: files, Keys: []config.S3Key{{ID: "etl", SecretFile: secret}}}
	}), files
}

// warningsAt makes a new connection.
func (c *cluster) warningsAt(scheme string, trust certs.Trust) string {
	c.t.Helper()
	token, err := access.Fixed(c.mds.Token)
	c.Must(err)
	client, err := api.Connect(scheme+"://"+c.mds.APIAddr.String(), token, trust)
	c.Must(err)
	status, err := client.Status(c.t.Context())
	return fmt.Sprint(status.Warnings, " error: ", err)
}

func contains(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in: %s", want, got)
		}
	}
}

func TestTLSMistakesAreExplained(t *testing.T) {
	c, files := newTLSCluster(t)
	contains(t, c.warningsAt("https", certs.Trust{CAFile: files.CertFile}), "error: <nil>")
	contains(t, c.warningsAt("http", certs.Trust{}), "uses TLS; write https://"+c.mds.APIAddr.String())
	contains(t, c.warningsAt("https", certs.Trust{}), "unknown authority", "TERRACE_CA_FILE")
	contains(t, c.warningsAt("https", certs.Trust{CAFile: files.CertFile, Name: "other"}), "other")

	c.stop()
	for want, bad := range map[string]config.API{
		"no such file":         {TLS: config.TLS{CertFile: files.CertFile + "x", KeyFile: files.KeyFile}},
		"not a certificate":    {TLS: config.TLS{CertFile: files.KeyFile, KeyFile: files.CertFile}},
		"holds no certificate": {CAFile: files.KeyFile},
	} {
		c.config.API = bad
		_, err := server.Start(c.options())
		contains(t, fmt.Sprint(err), "api: ", want)
	}
	c.config.API = config.API{Listen: "127.0.0.1:0"}
	c.start()
	contains(t, c.warningsAt("https", certs.Trust{}), "does not use TLS; write http://")
}

func TestACertificateIsRenewedWithNoRestart(t *testing.T) {
	c, files := newTLSCluster(t)
	dir := t.TempDir()
	first, second, key := filepath.Join(dir, "first"), filepath.Join(dir, "second"), filepath.Join(dir, "key")
	testenv.Certificate(t, second, key, time.Hour, "127.0.0.1")
	c.Must(os.Rename(files.CertFile, first))
	contains(t, c.warningsAt("https", certs.Trust{CAFile: first}), "an earlier certificate is still in use", "error: <nil>")
	c.Must(os.Link(second, files.CertFile))
	contains(t, c.warningsAt("https", certs.Trust{CAFile: first}), "not a certificate and its key", "error: <nil>")
	c.Must(os.Rename(key, files.KeyFile))
	contains(t, c.warningsAt("https", certs.Trust{CAFile: second}), "is valid only until", "error: <nil>")
	contains(t, c.warningsAt("https", certs.Trust{CAFile: first}), "unknown authority")
}

func TestCurlOverTLS(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("curl is not installed")
	}
	c, files := newTLSCluster(t)
	curl := exec.CommandContext(t.Context(), "curl", "-q", "-sS", "--noproxy", "*", "--cacert", files.CertFile, "-H", "@-", "https://"+c.mds.APIAddr.String()+"/v1/role")
	curl.Stdin = strings.NewReader("Authorization: Bearer " + c.inData("read-only.token"))
	out, err := curl.CombinedOutput()
	contains(t, fmt.Sprint(string(out), err), `"role":"read-only"`)
}

func TestS3OverTLS(t *testing.T) {
	c, files := newTLSCluster(t)
	s3, err := minio.New(c.mds.S3Addr.String(), &minio.Options{
		Creds: credentials.NewStaticV4("etl", "a long secret", ""), Region: "us-east-1", Secure: true,
		Transport: api.Transport(certs.Trust{CAFile: files.CertFile}),
	})
	c.Must(err)
	for _, size := range []int{1000, 5<<20 + 1} {
		data := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		info, err := s3.PutObject(t.Context(), "data", "a", bytes.NewReader(data), int64(size), minio.PutObjectOptions{PartSize: 5 << 20})
		c.Must(err)
		object, err := s3.GetObject(t.Context(), "data", "a", minio.GetObjectOptions{})
		c.Must(err)
		back, err := io.ReadAll(object)
		if c.Must(err); !bytes.Equal(back, data) || strings.HasPrefix(info.Location, "http:") {
			t.Errorf("%d bytes came back as %d, at %q", size, len(back), info.Location)
		}
	}
}
