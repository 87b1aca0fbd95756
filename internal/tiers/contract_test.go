package tiers_test

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/tiers/internal/volumetest"
)

var (
	must, wantError, wantContents = volumetest.Must, volumetest.WantError, volumetest.WantContents
	someBytes                     = volumetest.Bytes
	marker                        = tiers.Marker{Cluster: "test", Volume: 1}
)

func openAs(t *testing.T, spec tiers.Spec, marker tiers.Marker) tiers.Volume {
	t.Helper()
	spec.Name = "vol1"
	v, err := tiers.Open(spec, marker)
	must(t, err)
	t.Cleanup(func() { must(t, v.Close()) })
	return v
}

func open(t *testing.T, url string) tiers.Volume {
	t.Helper()
	return openAs(t, tiers.Spec{URL: url}, marker)
}

func claim[V tiers.Volume](t *testing.T, v V) V {
	t.Helper()
	_, err := v.Claim(t.Context())
	must(t, err)
	return v
}

// exportURL is for a server that has MOUNT on its NFS port.
func exportURL(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return "nfs://" + address + "/export?mountport=" + port
}

// noAWSSettings keeps the user's own credentials out of a test.
func noAWSSettings(t *testing.T) {
	for _, name := range []string{
		"ACCESS_KEY_ID", "ACCESS_KEY", "SECRET_ACCESS_KEY", "SECRET_KEY", "SESSION_TOKEN", "PROFILE", "REGION", "DEFAULT_REGION",
	} {
		t.Setenv("AWS_"+name, "")
	}
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", filepath.Join(t.TempDir(), "credentials"))
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(t.TempDir(), "config"))
}

func startS3(t *testing.T) testenv.S3Server {
	s3 := testenv.S3(t)
	noAWSSettings(t)
	t.Setenv("AWS_ACCESS_KEY_ID", s3.AccessKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", s3.SecretKey)
	return s3
}

func TestContract(t *testing.T) {
	kinds := map[string]func(*testing.T) tiers.Volume{
		"folder":  func(t *testing.T) tiers.Volume { return open(t, filepath.Join(t.TempDir(), "new", "100%?")) },
		"memory":  func(*testing.T) tiers.Volume { return memvol.New() },
		"go-nfs":  func(t *testing.T) tiers.Volume { return open(t, exportURL(volumetest.GoNFS(t, t.TempDir()))) },
		"awkward": awkwardExport,
		"ganesha": func(t *testing.T) tiers.Volume { return open(t, testenv.Ganesha(t)) },
		"s3": func(t *testing.T) tiers.Volume {
			return openAs(t, tiers.Spec{URL: "s3://bucket/a prefix/", Endpoint: startS3(t).Endpoint}, marker)
		},
	}
	// Any other server, such as knfsd. The export must be empty, or left by this test.
	if url := os.Getenv("TERRACE_TEST_EXPORT"); url != "" {
		kinds["export"] = func(t *testing.T) tiers.Volume { return open(t, url) }
	}
	for name, start := range kinds {
		t.Run(name, func(t *testing.T) { volumetest.Run(t, start(t)) })
	}
}
