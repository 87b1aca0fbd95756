package s3gateway

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"hash/crc32"
	"net/http"
	"strings"

	"github.com/minio/crc64nvme"
)

const checksumPrefix = "x-amz-checksum-"

// checksums has the algorithms, as their headers name them.
var checksums = map[string]func() hash.Hash{
	"crc32":     func() hash.Hash { return crc32.NewIEEE() },
	"crc32c":    func() hash.Hash { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) },
	"crc64nvme": func() hash.Hash { return crc64nvme.New() },
	"sha1":      sha1.New,
	"sha256":    sha256.New,
}

// checksum is one of S3's additional checksums. The zero value is none.
type checksum struct {
	Algorithm string `json:"algorithm"`
	Value     string `json:"value"` // in base64
}

func (c checksum) setHeader(h http.Header) {
	if checksums[c.Algorithm] != nil {
		h.Set(checksumPrefix+c.Algorithm, c.Value)
	}
}

func base64Sum(h hash.Hash) string { return base64.StdEncoding.EncodeToString(h.Sum(nil)) }

// claimedChecksum returns the checksum in a request's headers. That of a trailer has no Value yet.
func claimedChecksum(h http.Header) (c checksum, err error) {
	if trailer := strings.ToLower(h.Get("X-Amz-Trailer")); trailer != "" {
		name, ok := strings.CutPrefix(trailer, checksumPrefix)
		if !ok || checksums[name] == nil {
			return c, notImplemented.because("the trailer %q is not supported", trailer)
		}
		c.Algorithm = name
	}
	for header, values := range h {
		if !strings.HasPrefix(header, "X-Amz-Checksum-") {
			continue
		}
		if name := strings.ToLower(header[len(checksumPrefix):]); checksums[name] != nil {
			if c.Algorithm != "" || len(values) > 1 {
				return c, invalidRequest.because("send only one x-amz-checksum header or trailer")
			}
			c = checksum{name, values[0]}
		}
	}
	return c, nil
}

// chosenAlgorithm returns the checksum that a copy or a multipart upload is to get, if any.
func chosenAlgorithm(h http.Header) (string, error) {
	name := strings.ToLower(h.Get("X-Amz-Checksum-Algorithm"))
	if name != "" && checksums[name] == nil {
		return "", notImplemented.because("the checksum algorithm %q is not supported", name)
	}
	return name, nil
}

// xmlChecksums is a checksum as documents hold it.
type xmlChecksums struct {
	ChecksumCRC32, ChecksumCRC32C, ChecksumCRC64NVME, ChecksumSHA1, ChecksumSHA256 string `xml:",omitempty"`
}

func (c checksum) xml() xmlChecksums {
	is := func(algorithm string) string {
		if c.Algorithm == algorithm {
			return c.Value
		}
		return ""
	}
	return xmlChecksums{is("crc32"), is("crc32c"), is("crc64nvme"), is("sha1"), is("sha256")}
}

// digests computes the ETag and the checksum of the bytes written to it.
type digests struct {
	md5       hash.Hash
	algorithm string
	extra     hash.Hash // nil without an algorithm
}

func newDigests(algorithm string) *digests {
	d := &digests{md5: md5.New(), algorithm: algorithm}
	if algorithm != "" {
		d.extra = checksums[algorithm]()
	}
	return d
}

func (d *digests) Write(p []byte) (int, error) {
	if d.extra != nil {
		d.extra.Write(p)
	}
	return d.md5.Write(p)
}

func (d *digests) etag() string { return hex.EncodeToString(d.md5.Sum(nil)) }

func (d *digests) checksum() checksum {
	if d.extra == nil {
		return checksum{}
	}
	return checksum{d.algorithm, base64Sum(d.extra)}
}
