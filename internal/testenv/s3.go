package testenv

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

// S3Server is a running S3 server with no buckets.
type S3Server struct {
	Endpoint  string // http://IP:PORT
	AccessKey string
	SecretKey string
}

// S3 starts MinIO on loopback, from PATH or from where `make test` installs it.
// Only on a machine with neither MinIO nor micromamba, and outside CI, gofakes3 stands in.
func S3(t testing.TB) S3Server {
	t.Helper()
	return S3At(t, loopback)
}

// S3At is S3 listening at the given IP address.
func S3At(t testing.TB, ip string) S3Server {
	t.Helper()
	s := S3Server{AccessKey: "terrace", SecretKey: rand.Text()}
	if minio, ok := findProgram("minio"); ok {
		s.Endpoint = startMinIO(t, minio, ip, s)
		return s
	}
	if _, err := exec.LookPath("micromamba"); err == nil || os.Getenv("CI") != "" {
		Skip(t, "MinIO is not installed; `make test` installs it with micromamba")
	}
	s.Endpoint = startFakeS3(t, ip)
	return s
}

func findProgram(name string) (string, bool) {
	if path, err := exec.LookPath(name); err == nil {
		return path, true
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", false
	}
	path, err := exec.LookPath(filepath.Join(cache, "terrace", name, "bin", name))
	return path, err == nil
}

func startMinIO(t testing.TB, minio, ip string, s S3Server) (endpoint string) {
	t.Helper()
	dir := t.TempDir()
	launch := func() *exec.Cmd {
		address := net.JoinHostPort(ip, strconv.Itoa(FreePort(t, ip)))
		endpoint = "http://" + address
		cmd := exec.Command(minio, "server", "--quiet", "--address", address,
			"--certs-dir", filepath.Join(dir, "certs"), filepath.Join(dir, "data"))
		// Nothing is inherited, so that the user's own MinIO settings play no part.
		cmd.Env = []string{
			"HOME=" + dir, "MINIO_ROOT_USER=" + s.AccessKey, "MINIO_ROOT_PASSWORD=" + s.SecretKey,
			"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off",
		}
		return cmd
	}
	client := &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	startServer(t, "MinIO", filepath.Join(dir, "minio.log"), launch, func() bool {
		// Unlike /ready, this route waits until writes are accepted.
		resp, err := client.Get(endpoint + "/minio/health/cluster")
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		return resp.StatusCode == http.StatusOK
	})
	return endpoint
}

func startFakeS3(t testing.TB, ip string) (endpoint string) {
	t.Helper()
	fmt.Fprintf(os.Stderr, "%s: found neither MinIO nor micromamba, so gofakes3 stands in for S3\n", t.Name())
	server := &httptest.Server{
		Listener: listen(t, ip),
		Config:   &http.Server{Handler: gofakes3.New(s3mem.New()).Server()},
	}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}
