package s3gateway_test

import (
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/terracefs/terrace/internal/nfs"
	"github.com/terracefs/terrace/internal/rig"
	"github.com/terracefs/terrace/internal/s3gateway"
	"github.com/terracefs/terrace/internal/testenv"
)

// eastEndpoint has no server: no client follows the answer by itself.
const eastEndpoint = "127.0.0.2:1"

// referring puts another gateway in the place of the fixture's. For that one, the bucket "team" is elsewhere.
func referring(t *testing.T) *fixture {
	f := newFixture(t)
	own, err := f.Namespace.AddShare(*data)
	f.Must(err)
	at := netip.MustParseAddrPort(eastEndpoint)
	server, err := nfs.New(nfs.Options{
		Namespace: f.Namespace, Volumes: f.Volumes, Placer: f.mds.Engine, Log: rig.Quiet,
		Shares: []nfs.Share{{ID: own.ID, Name: own.Name}, {ID: 99, Name: "team", Elsewhere: at}},
	})
	f.Must(err)
	gateway := s3gateway.New(f.Namespace, server.Door(), []s3gateway.Key{{ID: "ann", Secret: secret}}, func(string, string) {}, rig.Quiet)
	gateway.Endpoints = map[string]netip.AddrPort{"team": at}
	web := httptest.NewServer(gateway)
	t.Cleanup(web.Close)
	f.endpoint = web.URL
	f.Client = f.as("ann", secret)
	return f
}

func wantSaid(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}

func TestABucketOfAnotherGroup(t *testing.T) {
	f := referring(t)
	team, key := aws.String("team"), aws.String("k")
	_, err := f.ListObjectsV2(f.ctx, &s3.ListObjectsV2Input{Bucket: team})
	wantSaid(t, err, "PermanentRedirect", eastEndpoint)
	_, err = f.PutObject(f.ctx, &s3.PutObjectInput{Bucket: team, Key: key, Body: strings.NewReader("x")})
	wantSaid(t, err, "PermanentRedirect", eastEndpoint)
	_, err = f.HeadObject(f.ctx, &s3.HeadObjectInput{Bucket: team, Key: key})
	wantSaid(t, err, "301")
	_, err = f.CopyObject(f.ctx, &s3.CopyObjectInput{Bucket: data, Key: key, CopySource: aws.String("team/k")})
	wantSaid(t, err, "InvalidRequest", eastEndpoint)
	all, err := f.ListBuckets(f.ctx, &s3.ListBucketsInput{})
	f.Must(err)
	equal(t, "buckets", len(all.Buckets), 1)
}

// A program that took the bucket for empty would delete what it syncs to.
func TestProgramsAreToldOfAnotherGroup(t *testing.T) {
	rclone := testenv.Rclone(t)
	if _, err := os.Stat(awsCLI); err != nil {
		testenv.Skip(t, "Debian's awscli is not installed; `make test` installs it")
	}
	f, dir := referring(t), t.TempDir()
	_, err := f.rclone(dir, rclone)("sync t:team .")
	wantSaid(t, err, eastEndpoint)
	_, err = f.awsCLI(dir)("--endpoint-url " + f.endpoint + " s3 ls s3://team")
	wantSaid(t, err, "PermanentRedirect", eastEndpoint)
	_, err = f.awsCLI(dir)("--endpoint-url " + f.endpoint + " s3api head-bucket --bucket team")
	wantSaid(t, err, "(301)")
}
