package s3gateway

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/terracefs/terrace/internal/nfs4"
)

const maxPartNumber = 10_000

func (r *request) createUpload() error {
	n, err := r.describe()
	if err != nil {
		return err
	}
	if r.path.name == "" {
		return errMarkerWithBytes
	}
	u := &upload{key: r.key, share: r.bucket.id, owner: r.account, labels: n.labels}
	if u.algorithm, err = chosenAlgorithm(r.Header); err != nil {
		return err
	}
	if err := r.bucket.foresee(n); err != nil {
		return err
	}
	if err := r.gateway.uploads.begin(u); err != nil {
		return err
	}
	return r.reply(struct {
		XMLName  xml.Name `xml:"InitiateMultipartUploadResult"`
		Bucket   string
		Key      string
		UploadID string `xml:"UploadId"`
	}{Bucket: r.bucket.name, Key: r.key, UploadID: u.id})
}

func (r *request) putPart() error {
	number, err := r.number("partNumber", 0)
	if err != nil || number < 1 || number > maxPartNumber {
		return invalidArgument.because("partNumber must be from 1 to %d", maxPartNumber)
	}
	var algorithm string
	err = r.gateway.uploads.with(r, func(u *upload) error {
		algorithm = u.algorithm
		return nil
	})
	if err != nil {
		return err
	}
	if r.copies() {
		return r.putCopiedPart(number, newDigests(algorithm))
	}
	b, err := r.openPayload()
	if err != nil {
		return err
	}
	d, err := r.receive(b)
	if err != nil {
		return err
	}
	if err = r.keepPart(number, d, b.digests); err == nil {
		r.acknowledge(b.digests)
	}
	return err
}

func (r *request) putCopiedPart(number int, sums *digests) error {
	err := r.slowly(func() error {
		d, err := r.copyPart(sums)
		if err != nil {
			return err
		}
		return r.keepPart(number, d, sums)
	})
	if err != nil {
		return err
	}
	return r.reply(copyResult{xml.Name{Local: "CopyPartResult"}, quote(sums.etag()), xmlTime(time.Now()), sums.checksum().xml()})
}

// keepPart syncs a part, since its volume may restart long before the upload is completed.
func (r *request) keepPart(number int, d *draft, sums *digests) error {
	ctx, cancel := r.bucket.step()
	defer cancel()
	if _, err := d.ReadAt(ctx, make([]byte, 1), 0); err != nil { // a draft syncs before it is read
		d.Discard()
		return err
	}
	return r.gateway.uploads.add(r, part{d, number, sums.etag(), sums.checksum(), time.Now()})
}

func (r *request) abortUpload() error {
	var aborted *upload
	err := r.gateway.uploads.with(r, func(u *upload) error {
		r.gateway.uploads.forget(u)
		aborted = u
		return nil
	})
	if err == nil {
		aborted.discard()
	}
	return r.noContent(err)
}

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

func (r *request) listParts() error {
	limit, badLimit := r.number("max-parts", maxPage)
	after, badMarker := r.number("part-number-marker", 0)
	if err := cmp.Or(badLimit, badMarker); err != nil {
		return err
	}
	page := struct {
		XMLName                                          xml.Name `xml:"ListPartsResult"`
		Bucket, Key, StorageClass                        string
		UploadID                                         string `xml:"UploadId"`
		PartNumberMarker, NextPartNumberMarker, MaxParts int
		IsTruncated                                      bool
		Part                                             []listedPart
	}{Bucket: r.bucket.name, Key: r.key, StorageClass: storageClass, PartNumberMarker: after, MaxParts: min(limit, maxPage)}
	err := r.gateway.uploads.with(r, func(u *upload) error {
		page.UploadID = u.id
		for _, number := range slices.Sorted(maps.Keys(u.parts)) {
			if p := u.parts[number]; number > after && len(page.Part) < page.MaxParts {
				page.Part = append(page.Part, listedPart{number, quote(p.etag), p.size, xmlTime(p.sent), p.checksum.xml()})
				page.NextPartNumberMarker = number
			} else if number > after {
				page.IsTruncated = limit > 0
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return r.reply(page)
}

type listedUpload struct {
	Key                     *keyText
	UploadID                string `xml:"UploadId"`
	Initiated, StorageClass string
	Owner, Initiator        *owner
}

type uploadListing struct {
	XMLName                                     xml.Name `xml:"ListMultipartUploadsResult"`
	Bucket                                      string
	Prefix, Delimiter, KeyMarker, NextKeyMarker *keyText
	UploadIDMarker                              string `xml:"UploadIdMarker"`
	NextUploadIDMarker                          string `xml:"NextUploadIdMarker"`
	EncodingType                                string `xml:",omitempty"`
	MaxUploads                                  int
	IsTruncated                                 bool
	Upload                                      []listedUpload
	CommonPrefixes                              []commonPrefix
}

func (r *request) listUploads() error {
	limit, err := r.number("max-uploads", maxPage)
	if err != nil {
		return err
	}
	w := walk{prefix: r.query.Get("prefix"), delimiter: r.query.Get("delimiter"), after: r.query.Get("key-marker")}
	page := uploadListing{
		Bucket: r.bucket.name, Prefix: r.spell(w.prefix), Delimiter: r.spellParameter("delimiter"), KeyMarker: r.spell(w.after),
		UploadIDMarker: r.query.Get("upload-id-marker"), EncodingType: r.query.Get("encoding-type"), MaxUploads: min(limit, maxPage),
	}
	all := slices.DeleteFunc(r.gateway.uploads.of(r), func(u *upload) bool {
		passed := u.key < w.after || u.key == w.after && (page.UploadIDMarker == "" || u.id <= page.UploadIDMarker)
		return passed || !strings.HasPrefix(u.key, w.prefix)
	})
	slices.SortFunc(all, func(a, b *upload) int { return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.id, b.id)) })
	for _, u := range all {
		switch group, grouped := w.groupOf(u.key); {
		case grouped && group <= w.after:
		case len(page.Upload)+len(page.CommonPrefixes) == page.MaxUploads:
			page.IsTruncated = limit > 0
		case grouped:
			page.CommonPrefixes = append(page.CommonPrefixes, commonPrefix{r.spell(group)})
			w.after, page.NextKeyMarker, page.NextUploadIDMarker = group, r.spell(group), ""
		default:
			user := ownerOf(r.bucket.cred.UID)
			page.Upload = append(page.Upload, listedUpload{r.spell(u.key), u.id, xmlTime(u.began), storageClass, user, user})
			page.NextKeyMarker, page.NextUploadIDMarker = r.spell(u.key), u.id
		}
	}
	return r.reply(page)
}
