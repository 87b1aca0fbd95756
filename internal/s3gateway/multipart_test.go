package s3gateway_test

import (
	"crypto/md5"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

type upload struct {
	*fixture
	key, id *string
}

func (f *fixture) begin(key string) upload {
	f.t.Helper()
	out, err := f.CreateMultipartUpload(f.ctx, &s3.CreateMultipartUploadInput{
		Bucket: data, Key: &key, Metadata: map[string]string{"a": "1"}, ChecksumAlgorithm: "CRC32",
	})
	f.Must(err)
	return upload{f, &key, out.UploadId}
}

func (u upload) part(number int32, text string) types.CompletedPart {
	u.t.Helper()
	out, err := u.UploadPart(u.ctx, &s3.UploadPartInput{Bucket: data, Key: u.key, UploadId: u.id, PartNumber: &number, Body: strings.NewReader(text)})
	u.Must(err)
	return types.CompletedPart{PartNumber: &number, ETag: out.ETag, ChecksumCRC32: out.ChecksumCRC32}
}

func (u upload) complete(crc *string, parts ...types.CompletedPart) string {
	return codeOf(u.CompleteMultipartUpload(u.ctx, &s3.CompleteMultipartUploadInput{
		Bucket: data, Key: u.key, UploadId: u.id, ChecksumCRC32: crc, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
	}))
}

func TestMultipart(t *testing.T) {
	f := newFixture(t)
	f.mds.S3.Hurry()
	f.put("source", "0123456789")
	_, err := f.mds.Apply("test.yaml", []byte(`objectives: [{name: o, place_on: nas}]`))
	f.Must(err)
	u, text := f.begin("d/k"), random(1, 1<<20+5)
	last, replaced := u.part(7, "end"), u.part(1, "replaced")
	first, _ := u.part(1, text), u.part(9, "left out")
	copied, err := f.UploadPartCopy(f.ctx, &s3.UploadPartCopyInput{
		Bucket: data, Key: u.key, UploadId: u.id, PartNumber: new(int32(2)), CopySource: new("data/source"), CopySourceRange: new("bytes=2-4"),
	})
	f.Must(err)
	second := types.CompletedPart{PartNumber: new(int32(2)), ETag: copied.CopyPartResult.ETag, ChecksumCRC32: copied.CopyPartResult.ChecksumCRC32}

	parts, err := f.ListParts(f.ctx, &s3.ListPartsInput{Bucket: data, Key: u.key, UploadId: u.id, PartNumberMarker: new("1"), MaxParts: new(int32(2))})
	f.Must(err)
	equal(t, "parts", fmt.Sprintf("%d %d %s %v", len(parts.Parts), *parts.Parts[0].Size, *parts.NextPartNumberMarker, *parts.IsTruncated), "2 3 7 true")
	equal(t, "keys", f.list("", "/"), "source")
	_, err = f.mds.Wait(f.ctx, "/data", false, time.Minute)
	f.Must(err)
	equal(t, "files on the NAS", f.filesOn("slow"), 1)
	f.expect("404 NoSuchUpload", "bob", "DELETE /data/d/k?uploadId="+*u.id, "")
	f.expect("404 NoSuchUpload", "ann", "DELETE /data/other?uploadId="+*u.id, "")

	equal(t, "an old part", u.complete(nil, replaced, last), "InvalidPart")
	equal(t, "out of order", u.complete(nil, last, first), "InvalidPartOrder")
	equal(t, "a wrong checksum", u.complete(new("AAAAAA=="), first, second, last), "BadDigest")
	equal(t, "complete", u.complete(nil, first, second, last), "<nil>")
	var sums []byte
	for _, part := range []string{text, "234", "end"} {
		sum := md5.Sum([]byte(part))
		sums = append(sums, sum[:]...)
	}
	out := f.holds("d/k", text+"234end")
	equal(t, "ETag and metadata", fmt.Sprint(*out.ETag, out.Metadata), fmt.Sprintf(`"%x-3"map[a:1]`, md5.Sum(sums)))
	equal(t, "again", u.complete(nil, first), "NoSuchUpload")
	f.awaitObjects(4) // of two files, on two volumes

	u = f.begin("whole")
	equal(t, "a checksum of the whole", u.complete(new("knHuVw=="), u.part(1, "fir"), u.part(2, "st")), "<nil>")
	u = f.begin("composite")
	ofParts := binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE([]byte("first")))
	composite := base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(ofParts))) + "-1"
	equal(t, "a checksum of the checksums", u.complete(&composite, u.part(1, "first")), "<nil>")
}

func TestALostPartCanBeSentAgain(t *testing.T) {
	f := newFixture(t)
	u := f.begin("k")
	part := u.part(1, "text")
	paths, err := filepath.Glob(filepath.Join(f.dir, "*/objects/*/*"))
	f.Must(err)
	for _, path := range paths {
		if text, _ := os.ReadFile(path); string(text) == "text" {
			f.Must(os.Truncate(path, 1))
		}
	}
	equal(t, "with the part cut short", u.complete(nil, part), "InvalidPart")
	f.expect("400 MalformedXML", "ann", "POST /data/k?uploadId="+*u.id,
		"<CompleteMultipartUpload>"+strings.Repeat("<Part/>", 200_000)+"</CompleteMultipartUpload>")
	equal(t, "with it sent again", u.complete(nil, u.part(1, "text")), "<nil>")
	f.holds("k", "text")
}

func TestUnfinishedUploadsEnd(t *testing.T) {
	f := newFixture(t)
	aborted, idle, busy := f.begin("d/aborted"), f.begin("d/idle"), f.begin("busy")
	aborted.part(1, "1")
	idle.part(1, "2")
	since := time.Now()
	part := busy.part(1, "3")
	out, err := f.ListMultipartUploads(f.ctx, &s3.ListMultipartUploadsInput{Bucket: data, Delimiter: new("/")})
	f.Must(err)
	equal(t, "uploads", fmt.Sprint(len(out.Uploads), *out.Uploads[0].Key, len(out.CommonPrefixes)), "1busy1")

	f.expect("204", "ann", "DELETE /data/d/aborted?uploadId="+*aborted.id, "")
	f.mds.S3.Abandon(since)
	f.awaitObjects(1)
	equal(t, "the idle one", idle.complete(nil, part), "NoSuchUpload")
	equal(t, "the busy one", busy.complete(nil, part), "<nil>")
}

func TestACrashLeavesWholeObjectsAndNothingElse(t *testing.T) {
	f := newFixture(t)
	f.put("old", "old")
	f.begin("parts").part(1, "1")
	defer f.halfAPut("/data/old").Close()
	f.awaitObjects(3)

	// What is on the disk now is what a kill would leave.
	dir := t.TempDir()
	f.Must(os.CopyFS(filepath.Join(dir, "state"), os.DirFS(filepath.Join(f.dir, "state"))))
	f.Must(f.mds.Close())
	for _, volume := range []string{"fast", "slow"} {
		f.Must(os.Symlink(filepath.Join(f.dir, volume), filepath.Join(dir, volume)))
	}
	f = fixtureIn(t, dir)
	equal(t, "keys", f.list("", ""), "old")
	f.holds("old", "old")
	f.awaitObjects(1)
}
