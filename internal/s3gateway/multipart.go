package s3gateway

import (
	"encoding/xml"
	"time"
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
