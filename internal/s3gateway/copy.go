package s3gateway

import (
	"encoding/xml"
	"errors"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/namespace"
)

type copyResult struct {
	XMLName      xml.Name
	ETag         string
	LastModified string
	xmlChecksums
}

func (r *request) copies() bool { return r.Header["X-Amz-Copy-Source"] != nil }

// copySource finds the bucket and the path that x-amz-copy-source names.
func (r *request) copySource() (*bucket, path, error) {
	text := strings.TrimSuffix(r.Header.Get("X-Amz-Copy-Source"), "?versionId=null")
	if strings.Contains(text, "?versionId=") {
		return nil, path{}, errVersioning
	}
	text, err := url.PathUnescape(text)
	name, key, _ := strings.Cut(strings.TrimPrefix(text, "/"), "/")
	if err != nil || key == "" {
		return nil, path{}, invalidArgument.because("x-amz-copy-source must be BUCKET/KEY, percent-encoded")
	}
	p, err := parseKey(key)
	if err != nil {
		return nil, p, err
	}
	b, err := r.enter(name)
	if m, ok := errors.AsType[*misdirected](err); ok {
		err = invalidRequest.because("the source bucket is on another server, at %s; download the object and upload it", m.endpoint)
	}
	return b, p, err
}

func (r *request) checkSource(o object) error {
	err := o.checkConditions(r.Header, "X-Amz-Copy-Source-")
	if errors.Is(err, errNotModified) {
		return preconditionFailed.because("the source is not modified")
	}
	return err
}

func (r *request) openSource(b *bucket, p path) (*source, error) {
	s, err := b.open(p)
	if err != nil {
		return nil, err
	}
	if err := r.checkSource(s.object); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// applyDirectives makes a source's labels those of its copy, which takes the request's where it says REPLACE.
func (r *request) applyDirectives(l *labels, given labels) error {
	metadata, tags := r.Header.Get("X-Amz-Metadata-Directive"), r.Header.Get("X-Amz-Tagging-Directive")
	if valid := []string{"", "COPY", "REPLACE"}; !slices.Contains(valid, metadata) || !slices.Contains(valid, tags) {
		return invalidArgument.because("a directive must be COPY or REPLACE")
	}
	if metadata == "REPLACE" {
		l.headers, l.metadata = given.headers, given.metadata
	}
	if tags == "REPLACE" {
		l.tags = given.tags
	}
	return l.check()
}

func (r *request) copyObject(n newObject) error {
	from, p, err := r.copySource()
	if err != nil {
		return err
	}
	algorithm, err := chosenAlgorithm(r.Header)
	if err != nil {
		return err
	}
	var made object
	if from.id == r.bucket.id && p.name == r.path.name && slices.Equal(p.folders, r.path.folders) && algorithm == "" {
		made, err = r.copyInPlace(n)
	} else {
		err = r.slowly(func() (err error) {
			made, err = r.copyFrom(from, p, n, algorithm)
			return err
		})
	}
	if err != nil {
		return err
	}
	return r.reply(copyResult{xml.Name{Local: "CopyObjectResult"}, quote(made.etag()), xmlTime(made.Mtime), made.checksum().xml()})
}

// copyInPlace is how clients change metadata. It touches no bytes.
func (r *request) copyInPlace(n newObject) (object, error) {
	return r.bucket.relabel(r.path, func(o object, l *labels) error {
		if err := r.checkSource(o); err != nil {
			return err
		}
		if err := n.condition.check(&o); err != nil {
			return err
		}
		return r.applyDirectives(l, n.labels)
	})
}

func (r *request) copyFrom(from *bucket, p path, n newObject, algorithm string) (object, error) {
	s, err := r.openSource(from, p)
	if err != nil {
		return object{}, err
	}
	defer s.close()
	if err := r.applyDirectives(&s.labels, n.labels); err != nil {
		return object{}, err
	}
	n.labels = s.labels
	if s.Type == namespace.Regular {
		n.sources = []namespace.Readership{s.Readership()}
	}
	switch {
	case n.path.name == "" && s.size() > 0:
		return object{}, errMarkerWithBytes
	case n.path.name == "":
		return r.bucket.mark(n)
	}
	if err := r.bucket.foresee(n); err != nil {
		return object{}, err
	}
	if old := s.checksum().Algorithm; algorithm == "" && checksums[old] != nil {
		algorithm = old
	}
	sums := newDigests(algorithm)
	d, err := r.bucket.draftOf(r.key, io.NewSectionReader(s, 0, s.size()), s.size(), sums)
	if err != nil {
		return object{}, err
	}
	defer d.Discard()
	n.etag, n.checksum = sums.etag(), sums.checksum()
	return r.bucket.publish(d, n)
}

// copyPart returns a draft with the range of the source that the request names.
func (r *request) copyPart(sums *digests) (*draft, error) {
	from, p, err := r.copySource()
	if err != nil {
		return nil, err
	}
	s, err := r.openSource(from, p)
	if err != nil {
		return nil, err
	}
	defer s.close()
	part := span{0, s.size()}
	if text := r.Header.Get("X-Amz-Copy-Source-Range"); text != "" {
		first, last, ok := parseRange(text)
		if !ok || first < 0 || last < 0 || last >= s.size() {
			return nil, invalidArgument.because("x-amz-copy-source-range must be bytes=FIRST-LAST, within the source's %d bytes", s.size())
		}
		part = span{first, last - first + 1}
	}
	d, err := r.bucket.draftOf(r.key, io.NewSectionReader(s, part.start, part.length), part.length, sums)
	if err == nil && s.Type == namespace.Regular {
		d.sources = []namespace.Readership{s.Readership()}
	}
	return d, err
}
