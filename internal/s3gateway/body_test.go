package s3gateway_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

func TestTheSDKsChecksumsInHeadersAndTrailers(t *testing.T) {
	f := newFixture(t)
	// The SDK sends trailers only over TLS.
	secure := httptest.NewTLSServer(f.mds.S3)
	defer secure.Close()
	overTLS := f.as("ann", secret, func(o *s3.Options) { o.BaseEndpoint, o.HTTPClient = &secure.URL, secure.Client() })
	for i, algorithm := range []types.ChecksumAlgorithm{"CRC32", "CRC32C", "CRC64NVME", "SHA1", "SHA256"} {
		for j, c := range []*s3.Client{f.Client, overTLS} {
			text := random(byte(2*i+j), 200_000)
			_, err := c.PutObject(f.ctx, &s3.PutObjectInput{Bucket: data, Key: new("k"), Body: strings.NewReader(text), ChecksumAlgorithm: algorithm})
			f.Must(err)
			out := f.holds("k", text)
			checked, _ := s3.GetChecksumValidationMetadata(out.ResultMetadata)
			equal(t, "the checksum of a GET", fmt.Sprint(checked.AlgorithmsUsed, out.ContentEncoding), fmt.Sprintf("[%s] <nil>", algorithm))
		}
	}
}

// damaging changes bodies on their way.
type damaging func([]byte) []byte

func (d damaging) RoundTrip(req *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return nil, err
	}
	req = req.Clone(req.Context())
	req.Body = io.NopCloser(bytes.NewReader(d(body)))
	return (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
}

func TestSignedChunks(t *testing.T) {
	f := newFixture(t)
	text := random(1, 150_000)
	put := func(sum minio.ChecksumType, after string) string {
		c, err := minio.New(f.mds.S3Addr.String(), &minio.Options{
			Creds: credentials.NewStaticV4("ann", secret, ""), Region: "us-east-1", TrailingHeaders: sum.IsSet(), MaxRetries: 1,
			Transport: damaging(func(body []byte) []byte {
				if at := bytes.LastIndex(body, []byte(after)); after != "" {
					body[at+len(after)] ^= 1
				}
				return body
			}),
		})
		f.Must(err)
		_, err = c.PutObject(f.ctx, "data", "d/k", strings.NewReader(text), int64(len(text)), minio.PutObjectOptions{Checksum: sum})
		if err == nil {
			return "stored"
		}
		return minio.ToErrorResponse(err).Code
	}
	for _, after := range []string{text[100_000:100_020], "\r\n0;chunk-signature=", "x-amz-checksum-crc32c:", "x-amz-trailer-signature:"} {
		equal(t, fmt.Sprintf("damage after %q", after), put(minio.ChecksumCRC32C, after), "SignatureDoesNotMatch")
	}
	f.awaitFiles(0)
	for _, sum := range []minio.ChecksumType{minio.ChecksumNone, minio.ChecksumCRC32C} {
		equal(t, "with "+sum.String(), put(sum, ""), "stored")
		f.holds("d/k", text)
	}
}

func TestABadBodyLeavesNothing(t *testing.T) {
	f := newFixture(t)
	f.put("old", "old")
	chunked := func(size string) []string {
		return []string{"X-Amz-Content-Sha256", "STREAMING-UNSIGNED-PAYLOAD-TRAILER", "X-Amz-Trailer", "x-amz-checksum-crc32", "X-Amz-Decoded-Content-Length", size}
	}
	const good = "5\r\nfirst\r\n0\r\nx-amz-checksum-crc32:knHuVw==\r\n\r\n"
	for _, c := range []struct {
		want, body string
		headers    []string
	}{
		{"BadDigest", "text", []string{"Content-MD5", "1B2M2Y8AsgTpgAmY7PhCfg=="}},
		{"BadDigest", random(1, 2<<20), []string{"Content-MD5", "1B2M2Y8AsgTpgAmY7PhCfg=="}},
		{"InvalidDigest", "text", []string{"Content-MD5", "x"}},
		{"BadDigest", "text", []string{"X-Amz-Checksum-Crc32c", "AAAAAA=="}},
		{"XAmzContentSHA256Mismatch", "text", []string{"X-Amz-Content-Sha256", strings.Repeat("0", 64)}},
		{"InvalidRequest", good, []string{"Content-Encoding", "aws-chunked"}},
		{"BadDigest", strings.Replace(good, "first", "fir5t", 1), chunked("5")},
		{"IncompleteBody", good, chunked("6")},
		{"IncompleteBody", good[:6], chunked("5")},
		{"IncompleteBody", good[:10], chunked("5")},
		{"IncompleteBody", "7fffffffffffffff\r\nfirst", chunked("5")},
		{"IncompleteBody", strings.Repeat("0", 10_000), chunked("5")},
		{"MalformedTrailerError", good[:13], chunked("5")},
	} {
		f.expect("400 "+c.want, "ann", "PUT /data/old", c.body, c.headers...)
		f.expect("400 "+c.want, "ann", "PUT /data/new/k", c.body, c.headers...)
	}
	f.awaitObjects(1)
	conn := f.halfAPut("/data/old")
	f.awaitObjects(2)
	equal(t, "keys during an upload", f.list("", ""), "old")
	f.Must(conn.Close())
	f.awaitFiles(1)
	f.awaitObjects(1)
	f.holds("old", "old")
	f.expect("200", "ann", "PUT /data/old", good, chunked("5")...)
	f.holds("old", "first")
}

// halfAPut sends all of an upload but its last MiB.
func (f *fixture) halfAPut(target string) net.Conn {
	var wire bytes.Buffer
	f.Must(f.signed(time.Now(), "ann", "PUT", target, random(1, 3<<20)).Write(&wire))
	conn, err := net.Dial("tcp", f.mds.S3Addr.String())
	f.Must(err)
	_, err = conn.Write(wire.Bytes()[:wire.Len()-1<<20])
	f.Must(err)
	return conn
}
