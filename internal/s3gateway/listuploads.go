package s3gateway

import (
	"cmp"
	"encoding/xml"
	"maps"
	"slices"
	"strings"
)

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
