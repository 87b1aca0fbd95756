package s3gateway_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/terracefs/terrace/internal/testenv"
)

func TestBothVersionsPageThroughAnyNames(t *testing.T) {
	f := newFixture(t)
	for _, key := range []string{"a/k", "a-", "a.b/k", "a0", "b c+", "c\x01\xff"} {
		f.put(key, "x")
	}
	const want = "[a- a.b/ a/ a0 b%20c%2B c%01%FF]"
	var got []string
	v2 := s3.NewListObjectsV2Paginator(f.Client, &s3.ListObjectsV2Input{Bucket: data, Delimiter: new("/"), MaxKeys: new(int32(1)), EncodingType: "url"})
	for v2.HasMorePages() {
		page, err := v2.NextPage(f.ctx)
		f.Must(err)
		if len(page.Contents) > 0 {
			got = append(got, *page.Contents[0].Key)
		} else {
			got = append(got, *page.CommonPrefixes[0].Prefix)
		}
	}
	equal(t, "version 2", fmt.Sprint(got), want)

	page, err := f.ListObjects(f.ctx, &s3.ListObjectsInput{Bucket: data, Delimiter: new("/"), MaxKeys: new(int32(2)), Marker: new("a.b/")})
	f.Must(err)
	equal(t, "version 1", fmt.Sprint(*page.CommonPrefixes[0].Prefix, *page.Contents[0].Key, *page.NextMarker, *page.IsTruncated), "a/a0a0true")
	if _, err := f.ListObjects(f.ctx, &s3.ListObjectsInput{Bucket: data}); err == nil {
		t.Error("a key that XML cannot hold was listed as another")
	}
	f.expect("400 InvalidArgument", "ann", "GET /data?max-keys=-1", "")
	f.expect("400 InvalidArgument", "ann", "GET /data?list-type=2&continuation-token=%21", "")
}

func TestAFileThatIsOpenThroughNFS(t *testing.T) {
	f := newFixture(t)
	file, err := f.nfs().OpenFile("log", os.O_WRONLY|os.O_CREATE, 0o644)
	f.Must(err)
	seen := map[string]bool{}
	for _, text := range []string{"one", "two"} {
		_, err = file.WriteAt([]byte(text), 0)
		f.Must(err)
		f.Must(file.Sync())
		etag := *f.holds("log", text).ETag
		page, err := f.ListObjectsV2(f.ctx, &s3.ListObjectsV2Input{Bucket: data})
		f.Must(err)
		equal(t, "as listed", fmt.Sprint(*page.Contents[0].ETag, *page.Contents[0].Size), etag+"3")
		seen[etag] = true
	}
	equal(t, "ETags", len(seen), 2)
	f.Must(file.Close())
	testenv.Eventually(t, "the seal", func() bool { return f.Inode("/data/log").Intent == nil })
	equal(t, "the ETag outlasts the seal", seen[*f.holds("log", "two").ETag], true)
}
