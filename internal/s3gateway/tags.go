package s3gateway

import (
	"cmp"
	"encoding/json"
	"encoding/xml"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/terracefs/terrace/internal/namespace"
)

const (
	metadataPrefix = "X-Amz-Meta-"
	// maxMetadata bounds an object's user metadata and stored headers together, as S3 bounds a PUT's headers.
	maxMetadata = 8 << 10
	maxTags     = 50
	// maxTagKey leaves room for "user." in the name of an extended attribute.
	maxTagKey   = namespace.MaxName - len("user.")
	maxTagValue = 1024
)

var (
	storedHeaders = []string{"Cache-Control", "Content-Disposition", "Content-Encoding", "Content-Language", "Content-Type", "Expires"}
	// aboutBytes is the metadata in which rclone and s3cmd keep a time or an MD5. They would believe it
	// of a file that has since been changed through another door.
	aboutBytes = []string{"md5chksum", "mtime", "s3cmd-attrs"}
)

// labels are what a client attaches to an object. Both metadata and tags become Terrace's tags.
type labels struct {
	headers, metadata, tags map[string]string
}

func parseLabels(h http.Header) (l labels, err error) {
	l = labels{headers: map[string]string{}, metadata: map[string]string{}}
	size := 0
	for name, values := range h {
		value := strings.Join(values, ",")
		if name == "Content-Encoding" {
			value = strings.Trim(strings.Replace(value, "aws-chunked", "", 1), ", ")
		}
		if key, ok := strings.CutPrefix(name, metadataPrefix); ok {
			l.metadata[strings.ToLower(key)] = value
			size += len(key) + len(value)
			err = cmp.Or(err, checkTagKey(strings.ToLower(key)))
		} else if value != "" && slices.Contains(storedHeaders, name) {
			l.headers[name] = value
			size += len(value)
		}
	}
	if size > maxMetadata {
		return l, metadataTooLarge.because("the metadata is longer than %d bytes", maxMetadata)
	}
	if err == nil {
		l.tags, err = parseTagging(h.Get("X-Amz-Tagging"))
	}
	return l, cmp.Or(err, l.check())
}

func parseTagging(text string) (map[string]string, error) {
	query, err := url.ParseQuery(text)
	if err != nil {
		return nil, invalidTag.because("x-amz-tagging is not of the form KEY=VALUE&KEY=VALUE")
	}
	var list []tag
	for key, values := range query {
		for _, value := range values {
			list = append(list, tag{key, value})
		}
	}
	return tagSet(list)
}

func tagSet(list []tag) (map[string]string, error) {
	if len(list) > maxTags {
		return nil, invalidTag.because("an object takes at most %d tags", maxTags)
	}
	tags := make(map[string]string, len(list))
	for _, t := range list {
		if err := checkTagKey(t.Key); err != nil {
			return nil, err
		}
		if _, twice := tags[t.Key]; twice || len(t.Value) > maxTagValue || !isText(t.Value) {
			return nil, invalidTag.because("the tag %q must have one value, of up to %d bytes of text", t.Key, maxTagValue)
		}
		tags[t.Key] = t.Value
	}
	return tags, nil
}

func checkTagKey(key string) error {
	switch {
	case key == "" || len(key) > maxTagKey || !isText(key):
		return invalidTag.because("the key of a tag or of metadata must be 1 to %d bytes of text", maxTagKey)
	case key == recordTag:
		return invalidTag.because("the key %q is the gateway's own", key)
	}
	return nil
}

func isText(s string) bool { return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl) }

func (l labels) check() error {
	for key := range l.tags {
		if _, both := l.metadata[key]; both {
			return invalidTag.because("%q cannot be both metadata and a tag, as a file has one set of tags", key)
		}
	}
	return nil
}

// readLabels leaves out the extended attributes that are not text, such as Samba's.
func (o object) readLabels(v *namespace.View) labels {
	l := labels{o.record.Headers, map[string]string{}, map[string]string{}}
	for _, key := range v.Xattrs(o.ID) {
		switch value := v.Tag(o.Inode, key); {
		case key == recordTag:
		case !slices.Contains(o.record.Metadata, key):
			if isText(key) && isText(value) {
				l.tags[key] = value
			}
		case o.current() || !slices.Contains(aboutBytes, key):
			l.metadata[key] = value
		}
	}
	return l
}

func (l labels) setHeaders(h http.Header) {
	for _, name := range storedHeaders {
		if value, ok := l.headers[name]; ok {
			h.Set(name, value)
		}
	}
	for key, value := range l.metadata {
		h["x-amz-meta-"+key] = []string{value} // boto3 keeps the case in which it is sent
	}
}

// label replaces an object's labels, and stores its record. The caller saves the inode.
func (o *object) label(tx *namespace.Tx, cred namespace.Cred, l labels) error {
	if err := l.check(); err != nil {
		return err
	}
	old := o.readLabels(&tx.View)
	for _, key := range tx.Xattrs(o.ID) {
		if _, isTag := old.tags[key]; isTag || slices.Contains(o.record.Metadata, key) {
			if err := tx.RemoveXattr(cred, o.Inode, key); err != nil {
				return err
			}
		}
	}
	o.record.Headers, o.record.Metadata = l.headers, slices.Sorted(maps.Keys(l.metadata))
	if !o.current() {
		o.record.Of, o.record.ETag, o.record.Checksum = fingerprint(o.Inode), "", checksum{}
	}
	text, err := json.Marshal(o.record)
	for _, tags := range []map[string]string{l.metadata, l.tags, {recordTag: string(text)}} {
		for key, value := range tags {
			if err == nil {
				err = tx.SetXattr(cred, o.Inode, key, []byte(value), namespace.XattrEither)
			}
		}
	}
	return err
}

type tag struct{ Key, Value string }

type tagging struct {
	XMLName xml.Name `xml:"Tagging"`
	TagSet  struct{ Tag []tag }
}

func (r *request) getTagging() error {
	s, err := r.bucket.open(r.path)
	if err != nil {
		return err
	}
	s.close()
	var document tagging
	for _, key := range slices.Sorted(maps.Keys(s.labels.tags)) {
		document.TagSet.Tag = append(document.TagSet.Tag, tag{key, s.labels.tags[key]})
	}
	return r.reply(document)
}

func (r *request) putTagging() error {
	var document tagging
	if err := r.decode(&document); err != nil {
		return err
	}
	tags, err := tagSet(document.TagSet.Tag)
	if err != nil {
		return err
	}
	return r.retag(tags)
}

func (r *request) deleteTagging() error { return r.noContent(r.retag(nil)) }

func (r *request) retag(tags map[string]string) error {
	_, err := r.bucket.relabel(r.path, func(_ object, l *labels) error {
		l.tags = tags
		return nil
	})
	return err
}
