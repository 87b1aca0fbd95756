package s3gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/testenv"
)

func TestObjectsOfAnySizeAndName(t *testing.T) {
	f := newFixture(t)
	mount := f.nfs()
	for i, size := range []int{0, 1, 4096, 1 << 20, 2<<20 + 7} {
		key, text := fmt.Sprintf("a b/ü+%%2F?&<#=%d", size), random(byte(i), size)
		f.put(key, text)
		equal(t, "ETag", *f.holds(key, text).ETag, etagOf(text))
		got, err := mount.ReadFile(key)
		equal(t, fmt.Sprint("the same through NFS; ", err), string(got) == text, true)
		ino := f.Inode("/data/" + key)
		equal(t, "owner and mode", fmt.Sprintf("%d:%d %o", ino.UID, ino.GID, ino.Mode), "1200:1200 644")
	}
	f.expect("404 NoSuchKey", "ann", "GET /data/a%20b", "")
	f.expect("404", "ann", "HEAD /data/none/x", "")
	f.expect("404 NoSuchBucket", "ann", "GET /none/x", "")
}

func TestRangesAndConditions(t *testing.T) {
	f := newFixture(t)
	const text = "0123456789"
	f.put("k", text)
	past, future := time.Now().Add(-time.Hour).UTC().Format(http.TimeFormat), time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)
	for _, c := range [][]string{
		{"206 234", "Range", "bytes=2-4"},
		{"206 789", "Range", "bytes=7-"},
		{"206 89", "Range", "bytes=-2"},
		{"206 " + text, "Range", "bytes=-20"},
		{"206 9", "Range", "bytes=9-9223372036854775807"},
		{"416 InvalidRange", "Range", "bytes=10-"},
		{"416 InvalidRange", "Range", "bytes=-0"},
		{"200 " + text, "Range", "bytes=4-2"},
		{"200 " + text, "Range", "bytes=0-1,3-4"},
		{"200 " + text, "Range", "bytes=2-4", "If-Range", `"other"`},
		{"200 " + text, "If-Match", `"x", ` + etagOf(text), "If-Unmodified-Since", past},
		{"412 PreconditionFailed", "If-Match", `"x"`},
		{"412 PreconditionFailed", "If-Unmodified-Since", past},
		{"304", "If-None-Match", etagOf(text)},
		{"304", "If-Modified-Since", future},
		{"200 " + text, "If-None-Match", `"x"`, "If-Modified-Since", future},
	} {
		f.expect(c[0], "ann", "GET /data/k", "", c[1:]...)
	}
	f.expect("412 PreconditionFailed", "ann", "PUT /data/k", "new", "If-None-Match", "*")
	f.expect("412 PreconditionFailed", "ann", "PUT /data/k", "new", "If-Match", `"x"`)
	f.expect("404 NoSuchKey", "ann", "PUT /data/none", "new", "If-Match", `"x"`)
	f.expect("200", "ann", "PUT /data/k", "new", "If-Match", etagOf(text))
	f.holds("k", "new")
}

func TestOneOfSeveralConditionalWritersWins(t *testing.T) {
	f := newFixture(t)
	var winners atomic.Int32
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() {
			switch code := codeOf(f.PutObject(f.ctx, &s3.PutObjectInput{
				Bucket: data, Key: new("a/b/lock"), Body: strings.NewReader(fmt.Sprint(i)), IfNoneMatch: new("*"),
			})); code {
			case "<nil>":
				winners.Add(1)
			default:
				equal(t, "a loser's error", code, "PreconditionFailed")
			}
		})
	}
	all.Wait()
	equal(t, "winners", winners.Load(), 1)
	f.awaitFiles(3)
}

func TestNothingOfAnUploadOutlivesAChangeThroughNFS(t *testing.T) {
	f := newFixture(t)
	mount := f.nfs()
	f.expect("200", "ann", "PUT /data/k", "first", "X-Amz-Meta-Mtime", "5", "X-Amz-Meta-Colour", "red", "X-Amz-Checksum-Crc32", "knHuVw==")
	f.Must(mount.Rename("k", "renamed"))
	equal(t, "the ETag after a rename", *f.holds("renamed", "first").ETag, etagOf("first"))

	seen, mtime := map[string]bool{etagOf("first"): true}, f.Inode("/data/renamed").Mtime
	for _, text := range []string{"again", "third"} { // of one size, and with one mtime
		file, err := mount.OpenFile("renamed", os.O_WRONLY, 0)
		f.Must(err)
		_, err = file.Write([]byte(text))
		f.Must(err)
		f.Must(file.Close())
		f.Must(mount.Chtimes("renamed", mtime, mtime))
		out := f.holds("renamed", text) // the SDK would refuse a stale checksum
		if seen[*out.ETag] || !strings.Contains(*out.ETag, "-") {
			t.Errorf("after writing %q the ETag is %s, which is old or looks like an MD5", text, *out.ETag)
		}
		seen[*out.ETag] = true
		equal(t, "metadata", fmt.Sprint(out.Metadata), "map[colour:red]")
	}
}

func TestAGetStreamsOneVersion(t *testing.T) {
	f := newFixture(t)
	text := random(1, 24<<20) // more than sockets hold
	begin := func() io.Reader {
		f.put("k", text)
		out, err := f.GetObject(f.ctx, &s3.GetObjectInput{Bucket: data, Key: new("k"), Range: new("bytes=0-")})
		f.Must(err)
		t.Cleanup(func() { out.Body.Close() })
		return out.Body
	}
	body := begin()
	f.put("k", "replaced")
	f.delete("k")
	got, err := io.ReadAll(body)
	equal(t, fmt.Sprint("the old version, whole; ", err), string(got) == text, true)
	f.awaitFiles(0)

	body = begin()
	file, err := f.nfs().OpenFile("k", os.O_WRONLY, 0)
	f.Must(err)
	_, err = file.WriteAt([]byte("changed"), int64(len(text)-7))
	f.Must(err)
	f.Must(file.Close())
	if got, err = io.ReadAll(body); !strings.HasPrefix(text, string(got)) || err == nil && len(got) < len(text) {
		t.Errorf("a GET mixed two versions: %d bytes, %v", len(got), err)
	}
}

func (f *fixture) tags(key string) string {
	f.t.Helper()
	out, err := f.GetObjectTagging(f.ctx, &s3.GetObjectTaggingInput{Bucket: data, Key: &key})
	f.Must(err)
	var pairs []string
	for _, tag := range out.TagSet {
		pairs = append(pairs, *tag.Key+"="+*tag.Value)
	}
	return strings.Join(pairs, " ")
}

func TestMetadataAndTagsAreTerraceTags(t *testing.T) {
	f := newFixture(t)
	_, err := f.PutObject(f.ctx, &s3.PutObjectInput{
		Bucket: data, Key: new("k"), Body: strings.NewReader("text"), ContentType: new("text/x-test"),
		Metadata: map[string]string{"Run": "7  of 9"}, Tagging: new("keep=cold&a%20b=c%26d"),
	})
	f.Must(err)
	all, err := f.mds.Tag(f.ctx, "/data/k", map[string]string{"team": "x"})
	f.Must(err)
	equal(t, "Terrace's tags", all.Tags["run"]+"|"+all.Tags["keep"], "7  of 9|cold")
	equal(t, "tags", f.tags("k"), "a b=c&d keep=cold team=x")

	_, err = f.PutObjectTagging(f.ctx, &s3.PutObjectTaggingInput{
		Bucket: data, Key: new("k"), Tagging: &types.Tagging{TagSet: []types.Tag{{Key: new("keep"), Value: new("archive")}}},
	})
	f.Must(err)
	equal(t, "tags", f.tags("k"), "keep=archive")
	_, err = f.mds.Apply("test.yaml", []byte(`objectives: [{name: o, when: 'tags.keep == "archive"', confine_to: nas}]`))
	f.Must(err)
	_, err = f.mds.Wait(f.ctx, "/data", false, time.Minute)
	f.Must(err)
	equal(t, "volumes", f.On("/data/k"), "slow")

	f.expect("204", "ann", "DELETE /data/k?tagging", "")
	out := f.holds("k", "text")
	equal(t, "what stays", fmt.Sprint(f.tags("k"), *out.ContentType, out.Metadata, *out.ETag), "text/x-testmap[run:7  of 9]"+etagOf("text"))
	f.expect("400 InvalidTag", "ann", "PUT /data/k?tagging", "<Tagging><TagSet><Tag><Key>run</Key></Tag></TagSet></Tagging>")
	f.expect("400 InvalidTag", "ann", "PUT /data/k", "", "X-Amz-Meta-S3.object", "{}")
	f.expect("400 MetadataTooLarge", "ann", "PUT /data/k", "", "X-Amz-Meta-Big", strings.Repeat("x", 9000))
}

func TestCopy(t *testing.T) {
	f := newFixture(t)
	f.mds.S3.Hurry()
	text := random(1, 1<<20+1)
	f.expect("200", "ann", "PUT /other/a%20%2Bb", text, "X-Amz-Meta-A", "1", "X-Amz-Tagging", "t=2")
	copied, err := f.CopyObject(f.ctx, &s3.CopyObjectInput{Bucket: data, Key: new("d/k"), CopySource: new("other/a%20%2Bb")})
	f.Must(err)
	equal(t, "the copy", fmt.Sprint(*copied.CopyObjectResult.ETag, f.holds("d/k", text).Metadata, f.tags("d/k")), etagOf(text)+"map[a:1]t=2")

	id := f.Inode("/data/d/k").ID
	_, err = f.CopyObject(f.ctx, &s3.CopyObjectInput{
		Bucket: data, Key: new("d/k"), CopySource: new("/data/d/k"), MetadataDirective: "REPLACE", Metadata: map[string]string{"b": "3"},
	})
	f.Must(err)
	out := f.holds("d/k", text)
	equal(t, "a copy onto itself", fmt.Sprint(*out.ETag, out.Metadata, f.tags("d/k")), etagOf(text)+"map[b:3]t=2")
	equal(t, "its file", f.Inode("/data/d/k").ID, id)

	in := s3.CopyObjectInput{Bucket: data, Key: new("x"), CopySource: new("data/d/k"), CopySourceIfNoneMatch: aws.String(etagOf(text))}
	equal(t, "a condition", codeOf(f.CopyObject(f.ctx, &in)), "PreconditionFailed")
	in.CopySource = new("data/none")
	equal(t, "no source", codeOf(f.CopyObject(f.ctx, &in)), "NoSuchKey")
}

func TestFoldersComeAndGoWithTheirObjects(t *testing.T) {
	f := newFixture(t)
	f.put("a/b/c/k", "1")
	f.put("a/marked/", "")
	f.put("a/marked/k", "2")
	f.Must(f.nfs().MkdirAll("home", 0o777))
	f.Must(f.nfs().Chmod("home", 0o777))
	equal(t, "keys", f.list("", ""), "a/b/c/k a/marked/ a/marked/k home/")
	f.holds("a/marked/", "")
	f.expect("404", "ann", "HEAD /data/a/b/", "")

	f.put("home/k", "3")
	for _, key := range []string{"a/b/c/k", "a/marked/k", "home/k", "a/", "a", "never/was"} {
		f.delete(key)
	}
	equal(t, "keys", f.list("", ""), "a/marked/ home/")
	equal(t, "folders", f.list("a/", "/"), "[a/marked/]")

	f.put("a/marked/k", "4")
	f.delete("a/marked/")
	equal(t, "without the marker", f.list("a", ""), "a/marked/k")
	out, err := f.DeleteObjects(f.ctx, &s3.DeleteObjectsInput{Bucket: data, Delete: &types.Delete{Objects: []types.ObjectIdentifier{
		{Key: new("a/marked/k")}, {Key: new("../x")}, {Key: new("home/"), VersionId: new("7")},
	}}})
	f.Must(err)
	equal(t, "outcomes", fmt.Sprint(len(out.Deleted), *out.Errors[0].Code, *out.Errors[1].Code), "1InvalidArgumentNotImplemented")
	f.awaitFiles(1)

	f.put("changed/k", "5")
	f.Must(f.nfs().Chmod("changed", 0o700))
	f.delete("changed/k")
	equal(t, "a folder that was made private stays", f.Inode("/data/changed").Mode, 0o700)

	f.put("emptied/k", "6")
	f.Must(f.nfs().Remove("emptied/k"))
	equal(t, "a folder that was emptied through NFS", f.list("e", "/"), "")
	f.put("emptied", "now a file")

	f.Change("/data/home", func(_ *namespace.Tx, dir *namespace.Inode) { dir.Mode = 0o2777 })
	f.put("home/sub/k", "7")
	f.delete("home/sub/k")
	equal(t, "below a setgid folder", f.list("home", ""), "home/")
}

func TestADeletedCheckpointIsHeld(t *testing.T) {
	f := newFixture(t)
	_, err := f.mds.Apply("test.yaml", []byte("objectives: [{name: o, path: /data/run/*, newest: 1, complete_when: done, place_on: nas}]"))
	f.Must(err)
	keys := []string{"run/step-1/shard", "run/step-1/done"}
	for _, key := range keys {
		f.put(key, key)
	}
	idle := func() bool { return f.mds.Idle(f.ctx) }
	testenv.Eventually(t, "the mds to be idle", idle)
	for _, key := range keys {
		f.delete(key)
	}
	testenv.Eventually(t, "the mds to be idle", idle)
	equal(t, "keys", f.list("", ""), "")
	_, err = f.mds.Recover(f.ctx, "/data/run/step-1", false)
	f.Must(err)
	f.holds(keys[0], keys[0])
}

func TestPutsRaceWithTheRemovalOfTheirFolders(t *testing.T) {
	f := newFixture(t)
	var all sync.WaitGroup
	for i := range 4 {
		all.Go(func() {
			for range 20 {
				f.expect("200", "ann", fmt.Sprint("PUT /data/a/b/", i), "x")
				f.expect("204", "ann", fmt.Sprint("DELETE /data/a/b/", i), "")
			}
		})
	}
	all.Wait()
	f.awaitFiles(0)
}
