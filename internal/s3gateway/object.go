package s3gateway

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/terracefs/terrace/internal/namespace"
)

const (
	// recordTag holds a file's record.
	recordTag    = "s3.object"
	storageClass = "STANDARD"
	// etagOfNothing is the MD5 of no bytes.
	etagOfNothing = "d41d8cd98f00b204e9800998ecf8427e"
)

// record is what S3 knows of a file beyond its inode and its tags.
type record struct {
	// Of is the fingerprint of the bytes that ETag and Checksum describe.
	Of       string   `json:"of,omitempty"`
	ETag     string   `json:"etag,omitempty"`
	Checksum checksum `json:"checksum,omitzero"`
	// Headers has those of storedHeaders that were given.
	Headers map[string]string `json:"headers,omitempty"`
	// Metadata names the tags that are user metadata. The others are object tags.
	Metadata []string `json:"metadata,omitempty"`
}

// object is a regular file, or a folder as its marker.
type object struct {
	key string
	*namespace.Inode
	record record
}

func readObject(v *namespace.View, key string, ino *namespace.Inode) object {
	o := object{key: key, Inode: ino}
	if text, err := v.Xattr(ino.ID, recordTag); err == nil && json.Unmarshal(text, &o.record) != nil {
		o.record = record{} // anyone who may write the file may write its tags
	}
	return o
}

// fingerprint changes whenever a file's bytes may have, through any door, and differs between files.
// It stays through a move, a rename and a change of tags. It is stored: were it computed otherwise,
// every object would lose its ETag.
func fingerprint(ino *namespace.Inode) string {
	var open uint64
	if ino.Intent != nil && ino.Intent.Written {
		open = ino.Change() // the version rises only at the seal, and a writer can set the mtime back
	}
	return digest(ino.ID, ino.Version, uint64(ino.Size), uint64(ino.Mtime.UnixNano()), open)
}

func digest(id namespace.ID, numbers ...uint64) string {
	text := binary.BigEndian.AppendUint64(make([]byte, 0, 64), uint64(id))
	for _, n := range numbers {
		text = binary.BigEndian.AppendUint64(text, n)
	}
	sum := xxh3.Hash128(text)
	return fmt.Sprintf("%016x%016x", sum.Hi, sum.Lo)
}

// current reports whether the record describes the bytes that the file now has.
func (o object) current() bool { return o.Type == namespace.Dir || o.record.Of == fingerprint(o.Inode) }

func (o object) size() int64 {
	if o.Type == namespace.Dir {
		return 0
	}
	return o.Size
}

// etag is that of the upload while the file is unchanged. Otherwise it has the form of a multipart
// upload's, which tells clients that it is no MD5.
func (o object) etag() string {
	switch {
	case o.record.ETag != "" && o.current():
		return o.record.ETag
	case o.size() == 0:
		return etagOfNothing
	}
	return digest(o.ID, o.Change()) + "-1" // unlike the version, the change attribute stays at the seal
}

func (o object) checksum() checksum {
	if !o.current() {
		return checksum{}
	}
	return o.record.Checksum
}

// matches reports whether a list of ETags, as in If-Match, has the object's.
func (o object) matches(list string) bool {
	return slices.ContainsFunc(strings.Split(list, ","), func(etag string) bool {
		etag = strings.TrimSpace(etag)
		return etag == "*" || strings.Trim(strings.TrimPrefix(etag, "W/"), `"`) == o.etag()
	})
}

// checkConditions applies the If- headers that start with prefix, in the order of RFC 9110.
func (o object) checkConditions(h http.Header, prefix string) error {
	modified := o.Mtime.Truncate(time.Second)
	if list := h.Get(prefix + "If-Match"); list != "" {
		if !o.matches(list) {
			return preconditionFailed.because("the object has another ETag")
		}
	} else if since, err := http.ParseTime(h.Get(prefix + "If-Unmodified-Since")); err == nil && modified.After(since) {
		return preconditionFailed.because("the object has been modified since")
	}
	if list := h.Get(prefix + "If-None-Match"); list != "" {
		if o.matches(list) {
			return errNotModified
		}
	} else if since, err := http.ParseTime(h.Get(prefix + "If-Modified-Since")); err == nil && !modified.After(since) {
		return errNotModified
	}
	return nil
}
