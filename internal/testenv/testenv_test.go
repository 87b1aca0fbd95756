package testenv

import (
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

func TestTwoGaneshasRunAtOnceAndEndWithTheirTest(t *testing.T) {
	var addresses []string
	t.Run("running", func(t *testing.T) {
		for _, raw := range []string{Ganesha(t), Ganesha(t)} {
			u, err := url.Parse(raw)
			if err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(filepath.Join(u.Path, "x"), nil, 0o600); err != nil {
				t.Errorf("the URL's path is not the exported folder: %v", err)
			}
			addresses = append(addresses, u.Host, net.JoinHostPort(u.Hostname(), u.Query().Get("mountport")))
		}
		for _, address := range addresses {
			if !accepts(address) {
				t.Errorf("nothing listens at %s", address)
			}
		}
	})
	for _, address := range addresses {
		Eventually(t, address+" to close", func() bool { return !accepts(address) })
	}
}

func accepts(address string) bool {
	conn, err := net.Dial("tcp", address)
	return err == nil && conn.Close() == nil
}

func TestS3TakesAnObjectAtOnce(t *testing.T) {
	roundTrip(t, S3(t))
}

func TestFakeS3StandsInWithoutMinIOOrMicromamba(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("CI", "")
	roundTrip(t, S3(t))
}

func roundTrip(t *testing.T, s S3Server) {
	t.Helper()
	client, err := minio.New(strings.TrimPrefix(s.Endpoint, "http://"), &minio.Options{
		Creds: credentials.NewStaticV4(s.AccessKey, s.SecretKey, ""), Region: "us-east-1", MaxRetries: 1,
	})
	if err != nil {
		t.Fatal(err)
	}
	if err := client.MakeBucket(t.Context(), "bucket", minio.MakeBucketOptions{}); err != nil {
		t.Fatal(err)
	}
	const want = "contents"
	if _, err := client.PutObject(t.Context(), "bucket", "key", strings.NewReader(want), int64(len(want)), minio.PutObjectOptions{}); err != nil {
		t.Fatal(err)
	}
	object, err := client.GetObject(t.Context(), "bucket", "key", minio.GetObjectOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer object.Close()
	if got, err := io.ReadAll(object); err != nil || string(got) != want {
		t.Fatalf("read %q, %v; want %q", got, err, want)
	}
}
