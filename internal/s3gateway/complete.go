package s3gateway

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/terracefs/terrace/internal/nfs4"
)

type listedPart struct {
	PartNumber   int
	ETag         string
	Size         int64
	LastModified string
	xmlChecksums
}

func (r *request) completeUpload() error {
	var list struct {
		XMLName xml.Name `xml:"CompleteMultipartUpload"`
		Part    []listedPart
	}
	n, err := r.describe()
	if err != nil {
		return err
	}
	// In this call alone, a checksum is of the object and not of the body.
	if n.checksum, err = claimedChecksum(r.Header); err != nil {
		return err
	}
	b, err := r.openBody(checksum{})
	if err != nil {
		return err
	}
	if err := b.decode(&list); err != nil {
		return err
	}
	var u *upload
	var parts []part
	err = r.gateway.uploads.with(r, func(found *upload) (err error) {
		parts, err = found.choose(list.Part)
		u, found.completing = found, err == nil
		return err
	})
	if err != nil {
		return err
	}
	var made object
	err = r.slowly(func() (err error) {
		made, err = r.join(u, parts, n)
		if r.gateway.uploads.settle(u, err == nil); err == nil {
			u.discard()
		}
		return err
	})
	if err != nil {
		return err
	}
	return r.reply(struct {
		XMLName                     xml.Name `xml:"CompleteMultipartUploadResult"`
		Location, Bucket, Key, ETag string
	}{Location: r.scheme() + r.Host + escape(r.URL.Path, "/"), Bucket: r.bucket.name, Key: r.key, ETag: quote(made.etag())})
}

// choose returns the parts that a client lists, if they are as it says.
func (u *upload) choose(list []listedPart) (parts []part, err error) {
	if len(list) == 0 {
		return nil, malformedXML.because("the list of parts is empty")
	}
	for i, want := range list {
		p, ok := u.parts[want.PartNumber]
		switch {
		case i > 0 && want.PartNumber <= list[i-1].PartNumber:
			return nil, invalidPartOrder.because("the parts must be listed in ascending order")
		case !ok || strings.Trim(want.ETag, `"`) != p.etag:
			return nil, invalidPart.because("no part %d with that ETag has been uploaded", want.PartNumber)
		case want.xmlChecksums != xmlChecksums{} && want.xmlChecksums != p.checksum.xml():
			return nil, invalidPart.because("part %d was not uploaded with that checksum", want.PartNumber)
		}
		parts = append(parts, p)
	}
	return parts, nil
}

// join copies parts into one file, and gives that the upload's key.
func (r *request) join(u *upload, parts []part, n newObject) (object, error) {
	var size int64
	var readers []io.Reader
	for _, p := range parts {
		size += p.size
		n.sources = append(n.sources, p.sources...)
		readers = append(readers, io.NewSectionReader(partReader{draftIO{r.bucket, p.draft}, p.number}, 0, p.size))
	}
	if want := r.Header.Get("X-Amz-Mp-Object-Size"); want != "" && want != strconv.FormatInt(size, 10) {
		return object{}, invalidRequest.because("the parts have %d bytes, not those of x-amz-mp-object-size", size)
	}
	if err := r.bucket.foresee(n); err != nil {
		return object{}, err
	}
	want, sum := n.checksum, io.Discard
	whole := newDigests(cmp.Or(want.Algorithm, u.algorithm))
	if whole.extra != nil {
		sum = whole.extra
	}
	d, err := r.bucket.draftOf(r.key, io.MultiReader(readers...), size, sum)
	if err != nil {
		return object{}, err
	}
	defer d.Discard()
	n.labels, n.etag, n.checksum = u.labels, joinedETag(parts), whole.checksum()
	if want.Algorithm != "" && want != n.checksum && !isComposite(want, parts) {
		return object{}, badDigest.because("the object does not match %s%s", checksumPrefix, want.Algorithm)
	}
	return r.bucket.publish(d, n)
}

// partReader names a part whose bytes are lost, so that the client can send it again.
type partReader struct {
	draftIO
	number int
}

func (p partReader) ReadAt(buf []byte, offset int64) (int, error) {
	n, err := p.draftIO.ReadAt(buf, offset)
	if errors.Is(err, nfs4.ErrIO) {
		err = invalidPart.because("part %d can no longer be read from its volume; upload it again", p.number)
	}
	return n, err
}

// joinedETag is S3's: the MD5 of the parts' MD5s, and their number.
func joinedETag(parts []part) string {
	sums := newDigests("")
	for _, p := range parts {
		raw, _ := hex.DecodeString(p.etag) // it was encoded here
		sums.md5.Write(raw)
	}
	return fmt.Sprintf("%s-%d", sums.etag(), len(parts))
}

// isComposite reports whether a checksum is that of the parts' checksums.
func isComposite(c checksum, parts []part) bool {
	sum := checksums[c.Algorithm]()
	for _, p := range parts {
		raw, _ := base64.StdEncoding.DecodeString(p.checksum.Value) // it was encoded here
		if sum.Write(raw); p.checksum.Algorithm != c.Algorithm {
			return false
		}
	}
	return strings.TrimSuffix(c.Value, "-"+strconv.Itoa(len(parts))) == base64Sum(sum)
}
