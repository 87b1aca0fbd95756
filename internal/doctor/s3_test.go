package doctor_test

import (
	"fmt"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/terracefs/terrace/internal/testenv"
	"github.com/terracefs/terrace/internal/tiers"
)

// examineBucket diagnoses a bucket with these credentials and no others.
func examineBucket(t *testing.T, endpoint string, keys credentials.Value) diagnosis {
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": keys.AccessKeyID, "AWS_SECRET_ACCESS_KEY": keys.SecretAccessKey, "AWS_SESSION_TOKEN": keys.SessionToken,
		"AWS_ACCESS_KEY": "", "AWS_SECRET_KEY": "", "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_CONFIG_FILE": os.DevNull, "HOME": t.TempDir(),
	} {
		t.Setenv(name, value)
	}
	mds := newClinic(t)
	mds.add(tiers.Spec{Name: "archive", URL: "s3://bucket/terrace", Endpoint: endpoint, Region: "us-east-1"})
	d := mds.diagnose()
	if keys.SecretAccessKey != "" && strings.Contains(d.String(), keys.SecretAccessKey) {
		t.Error("the secret is in the diagnosis")
	}
	return d
}

func TestS3Access(t *testing.T) {
	s3 := testenv.S3(t)
	root := credentials.Value{AccessKeyID: s3.AccessKey, SecretAccessKey: s3.SecretKey}
	d := examineBucket(t, s3.Endpoint, root)
	d.has("ok s3 archive")
	d.has("ok clock archive")
	d.lacks("problem")
	admin, err := minio.NewCore(strings.TrimPrefix(s3.Endpoint, "http://"), &minio.Options{Creds: credentials.NewStaticV4(s3.AccessKey, s3.SecretKey, "")})
	must(t, err)
	for item := range admin.ListObjectsIter(t.Context(), "bucket", minio.ListObjectsOptions{Recursive: true}) {
		if item.Key != "terrace/terrace-volume.json" {
			t.Errorf("%q was left: %v", item.Key, item.Err)
		}
	}
	examineBucket(t, s3.Endpoint, credentials.Value{}).has("problem s3 archive", "no S3 credentials", "AWS_ACCESS_KEY_ID")
	examineBucket(t, fmt.Sprint("http://127.0.8.2:", testenv.FreePort(t, "127.0.8.2")), root).has("problem s3 archive", "cannot reach", "endpoint")

	t.Run("rights", func(t *testing.T) {
		// The volume's documented rights are enough, and each is needed.
		needed := []string{"GetObject", "PutObject", "DeleteObject", "ListBucket", "ListBucketMultipartUploads", "AbortMultipartUpload"}
		examineBucket(t, s3.Endpoint, allowedTo(t, s3, needed)).lacks("problem")
		for i, action := range needed {
			d := examineBucket(t, s3.Endpoint, allowedTo(t, s3, slices.Delete(slices.Clone(needed), i, i+1)))
			d.has("problem s3 archive", "lack s3:"+action+".", "Allow that")
			d.lacks("ok s3")
		}
		wrong := credentials.Value{AccessKeyID: s3.AccessKey, SecretAccessKey: "not-the-secret"}
		examineBucket(t, s3.Endpoint, wrong).has("problem s3 archive", "does not accept the credentials")
	})
}

// allowedTo has the test's MinIO issue keys for some actions alone.
func allowedTo(t *testing.T, s3 testenv.S3Server, actions []string) credentials.Value {
	source, err := credentials.NewSTSAssumeRole(s3.Endpoint, credentials.STSAssumeRoleOptions{
		AccessKey: s3.AccessKey, SecretKey: s3.SecretKey,
		Policy: `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":["s3:` + strings.Join(actions, `","s3:`) +
			`"],"Resource":["arn:aws:s3:::bucket","arn:aws:s3:::bucket/*"]}]}`,
	})
	must(t, err)
	keys, err := source.GetWithContext(nil)
	if err != nil {
		testenv.Skip(t, "only MinIO issues keys: "+err.Error())
	}
	return keys
}

func TestAnS3ServiceWithAnotherTime(t *testing.T) {
	fake := gofakes3.New(s3mem.New(), gofakes3.WithTimeSource(gofakes3.FixedTimeSource(time.Now().Add(time.Hour))))
	service := httptest.NewServer(fake.Server())
	defer service.Close()
	examineBucket(t, service.URL, credentials.Value{AccessKeyID: "id", SecretAccessKey: "hush-hush"}).has("problem clock archive", "set-ntp")
}
