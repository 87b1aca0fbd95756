package s3gateway

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/xml"
	"strconv"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
)

// maxPage is the most keys, parts or uploads in one answer.
const maxPage = 1000

// listPatience is how long a page waits for the sizes of the files that are being written.
const listPatience = 5 * time.Second

type listing struct {
	XMLName               xml.Name `xml:"http://s3.amazonaws.com/doc/2006-03-01/ ListBucketResult"`
	Name                  string
	Prefix                *keyText
	Delimiter             *keyText
	Marker, NextMarker    *keyText // version 1
	StartAfter            *keyText // version 2, as are the next three
	ContinuationToken     string   `xml:",omitempty"`
	NextContinuationToken string   `xml:",omitempty"`
	KeyCount              *int
	MaxKeys               int
	EncodingType          string `xml:",omitempty"`
	IsTruncated           bool
	Contents              []listedObject
	CommonPrefixes        []commonPrefix
}

type listedObject struct {
	Key          *keyText
	LastModified string
	ETag         string
	Size         int64
	StorageClass string
	Owner        *owner
}

type commonPrefix struct{ Prefix *keyText }

type owner struct{ ID string }

func ownerOf(uid uint32) *owner { return &owner{strconv.FormatUint(uint64(uid), 10)} }

// number reads a count from the query.
func (r *request) number(name string, otherwise int) (int, error) {
	n, err := strconv.ParseUint(cmp.Or(r.query.Get(name), strconv.Itoa(otherwise)), 10, 31)
	if err != nil {
		return 0, invalidArgument.because("%s is not a whole number", name)
	}
	return int(n), nil
}

// spell returns a key as the client has asked for keys to be written.
func (r *request) spell(key string) *keyText {
	if r.query.Get("encoding-type") == "url" {
		key = escape(key, "/")
	}
	return xmlKey(key)
}

// spellParameter is nil if the request does not have the parameter.
func (r *request) spellParameter(name string) *keyText {
	if value := r.query.Get(name); value != "" {
		return r.spell(value)
	}
	return nil
}

func (r *request) listObjects() error {
	w, page, err := r.listPage(r.query.Get("marker"), true)
	if err != nil {
		return err
	}
	page.Marker = r.spell(r.query.Get("marker"))
	if w.truncated {
		page.NextMarker = r.spell(w.last)
	}
	return r.reply(page)
}

func (r *request) listObjectsV2() error {
	token := r.query.Get("continuation-token")
	after, err := base64.RawURLEncoding.DecodeString(token)
	switch {
	case r.query.Get("list-type") != "2":
		return invalidArgument.because("list-type must be 2")
	case err != nil:
		return invalidArgument.because("the continuation token is not one of this server's")
	}
	w, page, err := r.listPage(cmp.Or(string(after), r.query.Get("start-after")), r.query.Get("fetch-owner") == "true")
	if err != nil {
		return err
	}
	page.ContinuationToken, page.StartAfter = token, r.spellParameter("start-after")
	page.KeyCount = new(len(w.objects) + len(w.prefixes))
	if w.truncated {
		page.NextContinuationToken = base64.RawURLEncoding.EncodeToString([]byte(w.last))
	}
	return r.reply(page)
}

// listPage does what both versions of ListObjects have in common.
func (r *request) listPage(after string, owners bool) (*walk, *listing, error) {
	limit, err := r.number("max-keys", maxPage)
	if err != nil {
		return nil, nil, err
	}
	w := &walk{
		cred: r.bucket.cred, share: r.bucket.id, prefix: r.query.Get("prefix"), delimiter: r.query.Get("delimiter"),
		limit: min(limit, maxPage), perView: viewBudget, after: after,
	}
	for done := limit == 0; !done && err == nil; err = cmp.Or(err, r.Context().Err()) {
		err = r.bucket.view(func(v *namespace.View) (err error) {
			done, err = w.step(v)
			return err
		})
	}
	if err != nil {
		return nil, nil, err
	}
	page := &listing{
		Name: r.bucket.name, Prefix: r.spell(w.prefix), Delimiter: r.spellParameter("delimiter"), MaxKeys: w.limit,
		EncodingType: r.query.Get("encoding-type"), IsTruncated: w.truncated,
	}
	ctx, cancel := context.WithTimeout(r.Context(), listPatience)
	defer cancel()
	for _, o := range w.objects {
		o = r.bucket.freshen(ctx, o)
		entry := listedObject{r.spell(o.key), xmlTime(o.Mtime), quote(o.etag()), o.size(), storageClass, nil}
		if owners {
			entry.Owner = ownerOf(o.UID)
		}
		page.Contents = append(page.Contents, entry)
	}
	for _, prefix := range w.prefixes {
		page.CommonPrefixes = append(page.CommonPrefixes, commonPrefix{r.spell(prefix)})
	}
	return w, page, nil
}
