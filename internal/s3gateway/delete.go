package s3gateway

import (
	"encoding/xml"
	"net/http"

	"golang.org/x/sync/errgroup"
)

// deletesAtOnce lets the deletions of one call share their syncs.
const deletesAtOnce = 32

var errConditionalDelete = notImplemented.because("a deletion with a condition is not supported")

func (r *request) noContent(err error) error {
	if err == nil {
		r.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (r *request) deleteObject() error {
	if r.Header.Get("If-Match")+r.Header.Get("If-None-Match")+r.Header.Get("If-Unmodified-Since") != "" {
		return errConditionalDelete
	}
	return r.noContent(r.bucket.delete(r.path))
}

type doomed struct {
	Key                          string
	VersionID                    string `xml:"VersionId"`
	ETag, LastModifiedTime, Size string
}

func (b *bucket) deleteListed(d doomed) error {
	switch p, err := parseKey(d.Key); {
	case err != nil:
		return err
	case d.VersionID != "" && d.VersionID != "null":
		return errVersioning
	case d.ETag+d.LastModifiedTime+d.Size != "":
		return errConditionalDelete
	default:
		return b.delete(p)
	}
}

func (r *request) deleteObjects() error {
	var list struct {
		XMLName xml.Name `xml:"Delete"`
		Quiet   bool
		Object  []doomed
	}
	if err := r.decode(&list); err != nil {
		return err
	}
	if len(list.Object) == 0 || len(list.Object) > maxPage {
		return malformedXML.because("list 1 to %d objects", maxPage)
	}
	failures := make([]error, len(list.Object))
	_ = r.slowly(func() error { // each key has its own outcome
		var group errgroup.Group
		group.SetLimit(deletesAtOnce)
		for i, d := range list.Object {
			group.Go(func() error {
				failures[i] = r.bucket.deleteListed(d)
				return nil
			})
		}
		return group.Wait()
	})
	type outcome struct {
		Key           string
		Code, Message string `xml:",omitempty"`
	}
	var result struct {
		XMLName        xml.Name `xml:"DeleteResult"`
		Deleted, Error []outcome
	}
	for i, err := range failures {
		if key := list.Object[i].Key; err != nil {
			e := r.report(err)
			result.Error = append(result.Error, outcome{key, e.name, e.message})
		} else if !list.Quiet {
			result.Deleted = append(result.Deleted, outcome{Key: key})
		}
	}
	return r.reply(result)
}
