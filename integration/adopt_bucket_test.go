package integration

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"golang.org/x/sync/errgroup"
)

const (
	oldBucket = "old-bucket"
	// bucketObjects makes a listing take six pages.
	bucketObjects = 5100
)

func (a *adoption) s3(t *testing.T) *minio.Client {
	t.Helper()
	id, secret := a.S3Keys()
	opts := &minio.Options{Creds: credentials.NewStaticV4(id, secret, ""), Region: "us-east-1"}
	return must(minio.New(strings.TrimPrefix(a.endpoint, "http://"), opts))(t)
}

// fillBucket puts the same files in the bucket and in bucketDir. That is slow, so it goes on until wait returns.
func (a *adoption) fillBucket(t *testing.T) (wait func() error) {
	files := map[string][]byte{"odd/nothing": nil, "odd/a b+c%20&é?": []byte("odd"), "odd/sparse": make([]byte, 3*mib)}
	for _, name := range []string{"appended", "overwritten", "removed", "renamed"} {
		files["odd/"+name] = []byte(name + "\n")
	}
	random := rand.NewChaCha8([32]byte{6})
	for i := range bucketObjects {
		name := fmt.Sprintf("flat/%04d", i) // one folder is longer than a page
		if i >= 1200 {
			name = fmt.Sprintf("set/%02d/%04d.bin", i/30%130, i)
		}
		files[name] = make([]byte, 1+i%3000)
		_, _ = random.Read(files[name])
	}
	s3 := a.s3(t)
	succeeds(t, s3.MakeBucket(t.Context(), oldBucket, minio.MakeBucketOptions{}))
	a.bucketDir = t.TempDir()
	var puts errgroup.Group
	slots := make(chan struct{}, 16)
	for name, data := range files {
		local := filepath.Join(a.bucketDir, name)
		succeeds(t, os.MkdirAll(filepath.Dir(local), 0o755))
		succeeds(t, os.WriteFile(local, data, 0o644))
		puts.Go(func() error {
			slots <- struct{}{}
			defer func() { <-slots }()
			_, err := s3.PutObject(t.Context(), oldBucket, "data/"+name, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{DisableContentSha256: true})
			return err
		})
	}
	return puts.Wait
}

// listBucket describes every object, and gives the files in bucketDir their objects' times.
func (a *adoption) listBucket(t *testing.T) string {
	var list strings.Builder
	for o := range a.s3(t).ListObjectsIter(t.Context(), oldBucket, minio.ListObjectsOptions{Recursive: true}) {
		succeeds(t, o.Err)
		fmt.Fprintln(&list, o.Key, o.Size, o.ETag, o.LastModified)
		succeeds(t, os.Chtimes(filepath.Join(a.bucketDir, strings.TrimPrefix(o.Key, "data/")), o.LastModified, o.LastModified))
	}
	return list.String()
}

func (a *adoption) adoptBucket(t *testing.T) {
	// S3 has no owners and no modes, and its times are good to the second.
	const listObjects = listContents + `find . -type d -print -o -printf '%p %y %s %Ts\n' | LC_ALL=C sort`
	a.bucket = a.listBucket(t)
	a.adoptAcrossKill(t, countEntries(t, a.bucketDir), "s3://"+oldBucket+"/data", "/ai/bucket", "--name", oldBucket, "--endpoint", a.endpoint, "--mode", "0644")
	wantSame(t, "the export", a.exported(t, "/ai/bucket", listObjects), shell(t, a.bucketDir, listObjects))
	wantSame(t, "the export from a backup", a.exported(t, "/ai/bucket/odd", listObjects, a.fromBackup(t)), shell(t, a.bucketDir+"/odd", listObjects))
}

func (a *adoption) useBucket(t *testing.T) {
	const part = "set/07"
	want := shell(t, a.bucketDir+"/"+part, listContents)
	wantSame(t, "what the guest read", a.gpu1.sh(t, "cd bucket/"+part+"\n"+listContents), want)
	a.stage(t, "bucket/"+part, want)
	a.edit(t, "bucket")
	wantSame(t, "the source", a.listBucket(t), a.bucket)
}
