package s3gateway

import (
	"errors"
	"net/http"
	"slices"

	"github.com/terracefs/terrace/internal/namespace"
)

// maxObject is S3's limit on an object. Here one PUT may be as large.
const maxObject = 5 << 40

// condition is what a write expects of the object that it replaces.
type condition struct {
	absent bool
	etag   string
}

func parseCondition(h http.Header) (condition, error) {
	none := h.Get("If-None-Match")
	if none != "" && none != "*" || h.Get("If-Modified-Since")+h.Get("If-Unmodified-Since")+h.Get("Content-Range") != "" {
		return condition{}, notImplemented.because("a write is of a whole object, and its only conditions are If-Match and If-None-Match: *")
	}
	return condition{none == "*", h.Get("If-Match")}, nil
}

// check judges the object that has the key, or nil.
func (c condition) check(old *object) error {
	switch {
	case old == nil && c.etag != "":
		return errNoSuchKey
	case old == nil:
	case c.absent:
		return preconditionFailed.because("the key exists")
	case c.etag != "" && !old.matches(c.etag):
		return preconditionFailed.because("the object has another ETag")
	}
	return nil
}

// newObject is all but the bytes of an object to be made.
type newObject struct {
	path path
	// sources are the files that its bytes were copied from.
	sources   []namespace.Readership
	condition condition
	labels    labels
	etag      string
	checksum  checksum
}

// describe reads what a request says of the object that it makes, and refuses early what would be
// refused at the end.
func (r *request) describe() (n newObject, err error) {
	n = newObject{path: r.path}
	if len(r.key) > maxKey {
		return n, keyTooLong.because("the key is longer than %d bytes", maxKey)
	}
	if n.condition, err = parseCondition(r.Header); err != nil {
		return n, err
	}
	n.labels, err = parseLabels(r.Header)
	return n, err
}

// restrict keeps the copy of a private file private.
func (n newObject) restrict(fresh *namespace.Inode) {
	for _, source := range n.sources {
		group := source.Mode & 0o070
		if fresh.GID != source.GID {
			group &= source.Mode << 3
		}
		fresh.Mode &= 0o700 | group | source.Mode&0o007
	}
}

// mayReplace applies a new object's condition to what has its name. Replacing a file takes the right
// to write it, as it does through the other doors.
func (n newObject) mayReplace(v *namespace.View, cred namespace.Cred, old *namespace.Inode) error {
	switch {
	case old == nil:
		return n.condition.check(nil)
	case old.Type != namespace.Regular:
		return errNotAFile
	case !cred.May(old, namespace.Write):
		return namespace.ErrAccess
	}
	return n.condition.check(new(readObject(v, "", old)))
}

// foresee fails if the object could not be made now, so that a client need not send its bytes.
func (b *bucket) foresee(n newObject) error {
	err := b.mayMake(n)
	if errors.Is(err, errNotAFile) { // a vacant folder, which no listing shows, gives way
		b.prune(slices.Concat(n.path.folders, []string{n.path.name}))
		err = b.mayMake(n)
	}
	return err
}

func (b *bucket) mayMake(n newObject) error {
	return b.view(func(v *namespace.View) error {
		chain, err := descend(v, b.cred, b.id, n.path.folders)
		var old *namespace.Inode
		if err == nil {
			old, err = v.Lookup(b.cred, chain[len(chain)-1].ID, n.path.name)
		}
		switch {
		case err != nil && !isNotFound(err):
			return err
		case !b.cred.May(chain[len(chain)-1], namespace.Write):
			return namespace.ErrAccess
		case err != nil:
			old = nil
		}
		return n.mayReplace(v, b.cred, old)
	})
}

func (r *request) putObject() error {
	n, err := r.describe()
	if err != nil {
		return err
	}
	if r.copies() {
		return r.copyObject(n)
	}
	b, err := r.openPayload()
	if err != nil {
		return err
	}
	if r.path.name == "" {
		err = r.putMarker(n, b)
	} else {
		err = r.putFile(n, b)
	}
	if err == nil {
		r.acknowledge(b.digests)
	}
	return err
}

func (r *request) acknowledge(d *digests) {
	r.w.Header().Set("ETag", quote(d.etag()))
	d.checksum().setHeader(r.w.Header())
}

func (r *request) putFile(n newObject, b *body) error {
	if err := r.bucket.foresee(n); err != nil {
		return err
	}
	d, err := r.receive(b)
	if err != nil {
		return err
	}
	defer d.Discard()
	n.etag, n.checksum = b.etag(), b.checksum()
	_, err = r.bucket.publish(d, n)
	return err
}

// receive returns a draft with a body that has passed every check.
func (r *request) receive(b *body) (*draft, error) {
	if b.size > maxObject {
		return nil, tooLarge.because("an object takes at most %d bytes", int64(maxObject))
	}
	d, err := r.bucket.draftOf(r.key, b, b.size, b.digests)
	if err != nil {
		return nil, err
	}
	if err := b.verify(d.size); err != nil {
		d.Discard()
		return nil, err
	}
	return d, nil
}

func (r *request) putMarker(n newObject, b *body) error {
	var one [1]byte
	switch got, err := fill(b, one[:]); {
	case got > 0:
		return errMarkerWithBytes
	case !isEOF(err):
		return err
	}
	if err := b.verify(0); err != nil {
		return err
	}
	_, err := r.bucket.mark(n)
	return err
}
