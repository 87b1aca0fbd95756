package s3gateway

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// span is a part of an object.
type span struct{ start, length int64 }

func (r *request) getObject() error {
	s, err := r.bucket.open(r.path)
	if err != nil {
		return err
	}
	defer s.close()
	h := r.w.Header()
	h.Set("ETag", quote(s.etag()))
	h.Set("Last-Modified", s.Mtime.UTC().Format(http.TimeFormat))
	if err := s.checkConditions(r.Header, ""); err != nil {
		return err
	}
	part, ranged, err := r.wantedSpan(s.object)
	if err != nil {
		return err
	}
	begin := func() { r.beginObject(s, part, ranged) }
	if r.Method == http.MethodHead || part.length == 0 {
		begin()
		return nil
	}
	return r.stream(io.NewSectionReader(s, part.start, part.length), begin)
}

// stream calls begin only once it has bytes, so that a file that cannot be read gets an error.
func (r *request) stream(from io.Reader, begin func()) error {
	buf := borrow()
	defer buffers.Put(buf)
	for started := false; ; started = true {
		n, err := fill(from, buf[:])
		switch {
		case err != nil && !isEOF(err) && started:
			r.outcome = r.report(err).name
			panic(http.ErrAbortHandler) // a short body is the only way left to say so
		case err != nil && !isEOF(err):
			return err
		case !started:
			begin()
		}
		if n == 0 || r.send(buf[:n]) != nil || err != nil {
			return nil
		}
	}
}

func (r *request) beginObject(s *source, part span, ranged bool) {
	h := r.w.Header()
	h.Set("Accept-Ranges", "bytes")
	h.Set("Content-Length", strconv.FormatInt(part.length, 10))
	h.Set("Content-Type", "binary/octet-stream")
	s.labels.setHeaders(h)
	if n := len(s.labels.tags); n > 0 {
		h.Set("X-Amz-Tagging-Count", strconv.Itoa(n))
	}
	for name, values := range r.query {
		if header, ok := strings.CutPrefix(name, "response-"); ok {
			h.Set(header, values[0])
		}
	}
	if ranged {
		h.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", part.start, part.start+part.length-1, s.size()))
		r.w.WriteHeader(http.StatusPartialContent)
		return
	}
	if strings.EqualFold(r.Header.Get("X-Amz-Checksum-Mode"), "ENABLED") {
		s.checksum().setHeader(h)
	}
	r.w.WriteHeader(http.StatusOK)
}

// wantedSpan reads Range. As HTTP asks and S3 does, it ignores one that is not a single range of bytes.
func (r *request) wantedSpan(o object) (part span, ranged bool, err error) {
	size := o.size()
	first, last, ok := parseRange(r.Header.Get("Range"))
	if same := r.Header.Get("If-Range"); !ok || same != "" && same != quote(o.etag()) {
		return span{0, size}, false, nil
	}
	switch {
	case first < 0:
		first, last = size-min(last, size), size-1
	case last < 0 || last >= size:
		last = size - 1
	}
	if first >= size {
		r.w.Header().Set("Content-Range", fmt.Sprintf("bytes */%d", size))
		return part, true, invalidRange.because("the range is outside the object's %d bytes", size)
	}
	return span{first, last - first + 1}, true, nil
}

// parseRange reads "bytes=FIRST-LAST". The one that is left out, if any, is -1.
func parseRange(text string) (first, last int64, ok bool) {
	text, isBytes := strings.CutPrefix(text, "bytes=")
	from, to, ok := strings.Cut(text, "-")
	bound := func(digits string) int64 {
		if digits == "" {
			return -1
		}
		n, err := strconv.ParseUint(digits, 10, 63)
		ok = ok && err == nil
		return int64(n)
	}
	first, last = bound(from), bound(to)
	return first, last, ok && isBytes && text != "-" && (last < 0 || first <= last)
}
