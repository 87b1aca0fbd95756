package s3gateway

import (
	"bytes"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"hash"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	unsignedPayload = "UNSIGNED-PAYLOAD"
	// maxXML has room for 10,000 parts with their checksums, or 1,000 long keys.
	maxXML = 4 << 20
	// maxXMLTags has the same room. Empty elements take far more memory decoded than sent.
	maxXMLTags = 150_000
	// maxStall is how long a client may neither send nor take any of a body.
	maxStall = time.Minute
)

// body is a request's payload. Read it, write that to its digests, and then verify it.
type body struct {
	io.Reader
	*digests
	// size is -1 if the client has not said.
	size int64

	chunks              *chunkReader
	sha256              hash.Hash
	wantMD5, wantSHA256 []byte
	want                checksum
}

// openBody prepares to check the payload against all that the request says of it, and a checksum.
func (r *request) openBody(want checksum) (b *body, err error) {
	b = &body{Reader: patientReader{r}, size: r.ContentLength, digests: newDigests(want.Algorithm), want: want}
	if text, given := r.Header["Content-Md5"]; given {
		if b.wantMD5, err = base64.StdEncoding.DecodeString(text[0]); err != nil || len(b.wantMD5) != md5.Size {
			return nil, invalidDigest.because("Content-MD5 is not an MD5 in base64")
		}
	}
	switch r.payloadHash {
	case "STREAMING-AWS4-HMAC-SHA256-PAYLOAD", "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER":
		return b, b.unchunk(r.Header, &r.signer)
	case "STREAMING-UNSIGNED-PAYLOAD-TRAILER":
		return b, b.unchunk(r.Header, nil)
	case unsignedPayload:
	default:
		if b.wantSHA256, err = hex.DecodeString(r.payloadHash); err != nil || len(b.wantSHA256) != sha256.Size {
			return nil, invalidArgument.because("x-amz-content-sha256 is not a SHA-256, %s or a supported kind of streaming", unsignedPayload)
		}
		b.sha256 = sha256.New()
		b.Reader = io.TeeReader(b.Reader, b.sha256)
	}
	if r.Header.Get("X-Amz-Trailer") != "" || strings.Contains(r.Header.Get("Content-Encoding"), "aws-chunked") {
		return nil, invalidRequest.because("a body in chunks needs an x-amz-content-sha256 that starts with STREAMING-")
	}
	return b, nil
}

// openPayload is openBody with the checksum that the request names.
func (r *request) openPayload() (*body, error) {
	want, err := claimedChecksum(r.Header)
	if err != nil {
		return nil, err
	}
	return r.openBody(want)
}

func (b *body) unchunk(h http.Header, s *signer) error {
	b.chunks = newChunkReader(b.Reader, s, strings.ToLower(h.Get("X-Amz-Trailer")))
	b.Reader, b.size = b.chunks, -1
	if text := h.Get("X-Amz-Decoded-Content-Length"); text != "" {
		size, err := strconv.ParseUint(text, 10, 63)
		if err != nil {
			return invalidArgument.because("x-amz-decoded-content-length is not a size")
		}
		b.size = int64(size)
	}
	return nil
}

// verify judges a body that has been read to its end, and had n bytes.
func (b *body) verify(n int64) error {
	if b.chunks != nil && b.chunks.trailerName != "" {
		b.want.Value = b.chunks.trailer
	}
	switch {
	case b.size >= 0 && n != b.size:
		return incompleteBody.because("the body has %d bytes, not the %d announced", n, b.size)
	case b.sha256 != nil && !bytes.Equal(b.sha256.Sum(nil), b.wantSHA256):
		return badSHA256.because("the body does not match x-amz-content-sha256")
	case b.wantMD5 != nil && !bytes.Equal(b.md5.Sum(nil), b.wantMD5):
		return badDigest.because("the body does not match Content-MD5")
	case b.checksum() != b.want:
		return badDigest.because("the body does not match %s%s", checksumPrefix, b.want.Algorithm)
	}
	return nil
}

// decode reads and verifies a body of XML.
func (b *body) decode(into any) error {
	text, err := io.ReadAll(io.TeeReader(io.LimitReader(b, maxXML+1), b.digests))
	if err != nil {
		return err
	}
	if len(text) > maxXML || bytes.Count(text, []byte("<")) > maxXMLTags {
		return malformedXML.because("the body has more than %d bytes or %d tags", maxXML, maxXMLTags)
	}
	if err := b.verify(int64(len(text))); err != nil {
		return err
	}
	if err := xml.Unmarshal(text, into); err != nil {
		return malformedXML.because("the body is not the XML of this call: %v", err)
	}
	return nil
}

func (r *request) decode(into any) error {
	b, err := r.openPayload()
	if err != nil {
		return err
	}
	return b.decode(into)
}

// patientReader reads a request's raw body, and gives up on a client that has fallen silent.
type patientReader struct{ r *request }

func (p patientReader) Read(buf []byte) (int, error) {
	control := http.NewResponseController(p.r.w)
	_ = control.SetReadDeadline(time.Now().Add(maxStall)) // it fails only if the read will
	n, err := p.r.Body.Read(buf)
	switch {
	case errors.Is(err, io.EOF):
		_ = control.SetReadDeadline(time.Time{}) // or it would cancel the rest of the call
	case err != nil:
		err = incompleteBody.because("the body was cut short: %v", err)
	}
	return n, err
}
