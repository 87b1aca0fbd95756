package s3gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

func (f *fixture) plain(method, url, body string) *http.Request {
	req, err := http.NewRequestWithContext(f.ctx, method, url, strings.NewReader(body))
	f.Must(err)
	return req
}

func TestSignatures(t *testing.T) {
	f := newFixture(t)
	f.put("k", "text")
	get := &s3.GetObjectInput{Bucket: data, Key: new("k")}
	equal(t, "a wrong secret", codeOf(f.as("ann", "wrong").GetObject(f.ctx, get)), "SignatureDoesNotMatch")
	equal(t, "a wrong key", codeOf(f.as("eve", secret).GetObject(f.ctx, get)), "InvalidAccessKeyId")
	equal(t, "no signature", f.send(f.plain("GET", f.endpoint+"/data/k", "")), "403 AccessDenied")
	equal(t, "Signature V2", f.send(f.plain("GET", f.endpoint+"/data/k?AWSAccessKeyId=ann&Signature=x", "")), "400 InvalidRequest")
	for skew, want := range map[time.Duration]string{-16: "403 RequestTimeTooSkewed", 10: "200 text", 16: "403 RequestTimeTooSkewed"} {
		equal(t, fmt.Sprint("skew ", int(skew)), f.send(f.signed(time.Now().Add(skew*time.Minute), "ann", "GET", "/data/k", "")), want)
	}
	req := f.signed(time.Now(), "ann", "GET", "/data/k", "")
	req.Method = "DELETE"
	equal(t, "another method", f.send(req), "403 SignatureDoesNotMatch")
	for _, twice := range []string{"host;host;", "Host;host;", "host;hosT;"} {
		req = f.signed(time.Now(), "ann", "GET", "/data/k", "")
		req.Header.Set("Authorization", strings.Replace(req.Header.Get("Authorization"), "host;", twice, 1))
		equal(t, twice, f.send(req), "400 AuthorizationHeaderMalformed")
	}
}

func TestAKeyHasOnlySoManyCallsAtOnce(t *testing.T) {
	f := newFixture(t)
	release := f.mds.S3.Occupy("ann")
	answer := make(chan string, 1)
	go func() { answer <- codeOf(f.HeadBucket(f.ctx, &s3.HeadBucketInput{Bucket: data})) }()
	for range 10 {
		f.expect("200", "bob", "HEAD /data", "")
	}
	equal(t, "answers before its turn", len(answer), 0)
	release()
	equal(t, "in its turn", <-answer, "<nil>")
}

func TestPresignedURLs(t *testing.T) {
	f := newFixture(t)
	presigner := s3.NewPresignClient(f.Client)
	put, err := presigner.PresignPutObject(f.ctx, &s3.PutObjectInput{Bucket: data, Key: new("a b")})
	f.Must(err)
	equal(t, "PUT", f.send(f.plain("PUT", put.URL, "text")), "200")
	get, err := presigner.PresignGetObject(f.ctx, &s3.GetObjectInput{Bucket: data, Key: new("a b"), ResponseContentType: new("text/plain; x=1")})
	f.Must(err)
	equal(t, "GET", f.send(f.plain("GET", get.URL, "")), "200 text")
	equal(t, "another key", f.send(f.plain("GET", strings.Replace(get.URL, "a%20b", "c", 1), "")), "403 SignatureDoesNotMatch")
	req := f.plain("PUT", put.URL, "")
	req.Header.Set("X-Amz-Copy-Source", "data/private")
	equal(t, "a header that is not signed", f.send(req), "403 AccessDenied")

	for _, c := range []struct {
		age          time.Duration
		expiry, want string
	}{
		{time.Hour, "7200", "200 text"},
		{time.Hour, "3500", "403 AccessDenied"},
		{-time.Hour, "7200", "403 AccessDenied"},
		{0, "604801", "400 AuthorizationQueryParametersError"},
	} {
		url, _, err := v4.NewSigner().PresignHTTP(f.ctx, aws.Credentials{AccessKeyID: "ann", SecretAccessKey: secret},
			f.plain("GET", f.endpoint+"/data/a%20b?X-Amz-Expires="+c.expiry, ""), "UNSIGNED-PAYLOAD", "s3", "us-east-1", time.Now().Add(-c.age),
			func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
		f.Must(err)
		equal(t, fmt.Sprint(c), f.send(f.plain("GET", url, "")), c.want)
	}
}

func TestPermissions(t *testing.T) {
	f := newFixture(t)
	const denied = "403 AccessDenied"
	mount := f.nfs()
	f.Must(mount.Mkdir("open", 0o777))
	f.Must(mount.Chmod("open", 0o777))
	f.expect("200", "bob", "PUT /data/open/private", "bob's")
	f.expect("200", "bob", "PUT /data/bob/k", "bob's")
	for _, key := range []string{"open/private", "bob/k"} {
		f.expect(denied, "ann", "GET /data/"+key, "")
		f.expect("403", "ann", "HEAD /data/"+key, "")
		f.expect(denied, "ann", "GET /data/"+key+"?tagging", "")
		f.expect(denied, "ann", "DELETE /data/"+key+"?tagging", "")
		f.expect(denied, "ann", "PUT /data/"+key, "ann's")
		f.expect(denied, "ann", "PUT /data/mine", "", "X-Amz-Copy-Source", "data/"+key)
		f.expect("200 bob's", "bob", "GET /data/"+key, "")
	}
	f.expect(denied, "ann", "DELETE /data/bob/k", "")
	f.expect(denied, "ann", "GET /data?prefix=bob/", "")
	equal(t, "ann's listing", f.list("", "")+" "+f.list("", "/"), "open/private [bob/] [open/]")

	page, err := f.ListObjectsV2(f.ctx, &s3.ListObjectsV2Input{Bucket: data})
	f.Must(err)
	equal(t, "its MD5 is listed", *page.Contents[0].ETag == etagOf("bob's"), false)

	f.expect("200", "root", "PUT /data/open/private", "root's")
	_, err = f.as("root", secret).CopyObject(f.ctx, &s3.CopyObjectInput{Bucket: data, Key: new("copy"), CopySource: new("data/bob/k")})
	f.Must(err)
	f.expect("200 root's", "bob", "GET /data/open/private", "")
	f.expect(denied, "ann", "GET /data/open/private", "")
	f.expect(denied, "ann", "GET /data/copy", "")

	f.put("team", "for ann's group")
	f.Must(mount.Chmod("team", 0o640))
	for id, want := range map[string]uint32{"ann": 0o640, "root": 0o600} {
		_, err = f.as(id, secret).CopyObject(f.ctx, &s3.CopyObjectInput{Bucket: data, Key: &id, CopySource: new("data/team")})
		f.Must(err)
		equal(t, "the mode of "+id+"'s copy", f.Inode("/data/"+id).Mode, want)
	}
}

func TestSharesKeepTheirRules(t *testing.T) {
	f := newFixture(t)
	const denied = "403 AccessDenied"
	f.Write("/models/k", "fast", "weights")
	f.Write("/far/k", "fast", "far away")
	f.expect("200 weights", "root", "GET /models/k", "")
	for _, call := range []string{
		"PUT /models/k", "PUT /models/d/", "DELETE /models/k", "POST /models/k?uploads", "DELETE /models/k?tagging", "POST /models?delete",
		"GET /far/k", "GET /far", "PUT /far/k",
	} {
		f.expect(denied, "root", call, "")
	}
	f.expect(denied, "root", "PUT /data/k", "", "X-Amz-Copy-Source", "far/k")
	out, err := f.ListBuckets(f.ctx, nil)
	f.Must(err)
	var names []string
	for _, b := range out.Buckets {
		names = append(names, *b.Name)
	}
	equal(t, "buckets", fmt.Sprint(names), "[data models other]")
	f.expect("200", "ann", "HEAD /data", "")
	_, err = f.GetBucketLocation(f.ctx, &s3.GetBucketLocationInput{Bucket: data})
	f.Must(err)

	f.expect("200", "root", "PUT /other/k", "x")
	equal(t, "a squashed root", f.Inode("/other/k").UID, 65534)
	f.expect("507 InsufficientStorage", "ann", "PUT /other/a/b/c/d/e/f", "x")
	f.expect("200", "ann", "PUT /other/a", "the folders are gone again")
}

func TestKeysThatCannotBePaths(t *testing.T) {
	f := newFixture(t)
	f.put("file", "1")
	f.put("folder/k", "2")
	f.Write("/other/k", "fast", "another share's")
	f.Must(f.nfs().Symlink("../other", "out"))
	f.Must(f.nfs().Symlink("/other/k", "link"))
	for key, want := range map[string]string{
		"../other/k": "400 InvalidArgument", "a/./b": "400 InvalidArgument", "a//b": "400 InvalidArgument", "/a": "400 InvalidArgument",
		"a%00b": "400 InvalidArgument", "bytes/": "400 InvalidArgument", ".terrace-status": "400 InvalidArgument",
		strings.Repeat("n", 256): "400 KeyTooLongError", strings.Repeat("n/", 512) + "n": "400 KeyTooLongError",
		"file/k": "409 KeyConflict", "folder": "409 KeyConflict", "out/k": "409 KeyConflict", "link": "409 KeyConflict",
	} {
		f.expect(want, "root", "PUT /data/"+key, "x")
	}
	f.expect("404 NoSuchKey", "root", "GET /data/out/k", "")
	f.expect("404 NoSuchKey", "root", "GET /data/link", "")
	f.expect("400 InvalidArgument", "root", "PUT /data/x", "", "X-Amz-Copy-Source", "data/../other/k")
	equal(t, "keys", f.list("", "")+f.list("out/", "")+f.list("../", ""), "file folder/k")
}

func TestWhatIsNotSupportedIsNotTakenForSomethingElse(t *testing.T) {
	f := newFixture(t)
	f.put("k", "text")
	for _, c := range [][]string{
		{"PUT /data/k?acl"}, {"GET /data/k?acl"}, {"PUT /data/k?retention"}, {"PUT /data/k?legal-hold"}, {"GET /data/k?attributes"},
		{"PUT /data/k?renameObject"}, {"PUT /data/k?partNumber=1"}, {"GET /data/k?partNumber=1"}, {"POST /data/k?restore"}, {"POST /data"},
		{"DELETE /data/k?versionId=3"}, {"DELETE /data/k?something-new"}, {"GET /data?versions"}, {"PUT /data?versioning"},
		{"GET /data?policy"}, {"DELETE /data"}, {"DELETE /data?lifecycle"}, {"PUT /new"},
		{"PUT /data/k", "X-Amz-Server-Side-Encryption", "AES256"},
		{"PUT /data/k", "X-Amz-Acl", "public-read"},
		{"PUT /data/k", "X-Amz-Grant-Read", "id=1"},
		{"PUT /data/k", "X-Amz-Object-Lock-Mode", "COMPLIANCE"},
		{"PUT /data/k", "X-Amz-Storage-Class", "GLACIER"},
		{"PUT /data/k", "X-Amz-Write-Offset-Bytes", "4"},
		{"PUT /data/k", "Content-Range", "bytes 0-0/4"},
		{"PUT /data/k", "X-Amz-Copy-Source", "data/k?versionId=3"},
		{"DELETE /data/k", "If-Match", `"x"`},
	} {
		f.expect("501 NotImplemented", "ann", c[0], "", c[1:]...)
	}
	f.expect("409 BucketAlreadyOwnedByYou", "ann", "PUT /data", "")
	f.holds("k", "text")
}
