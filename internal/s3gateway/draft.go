package s3gateway

import (
	"io"

	"github.com/terracefs/terrace/internal/door"
	"github.com/terracefs/terrace/internal/namespace"
)

// draft is bytes that have no key yet.
type draft struct {
	door.Draft
	size int64
	// sources has the file that they were copied from, if any.
	sources []namespace.Readership
}

// draftIO is a draft within one request.
type draftIO struct {
	bucket *bucket
	*draft
}

func (d draftIO) Write(p []byte) (int, error) {
	ctx, cancel := d.bucket.step()
	defer cancel()
	if err := d.WriteAt(ctx, p, d.size); err != nil {
		return 0, err
	}
	d.size += int64(len(p))
	return len(p), nil
}

func (d draftIO) ReadAt(p []byte, offset int64) (int, error) {
	ctx, cancel := d.bucket.step()
	defer cancel()
	n, err := d.Draft.ReadAt(ctx, p, offset)
	if err == nil && n < len(p) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// draftOf stores all of a reader, which also goes to a hash. The key and the size choose the volume.
func (b *bucket) draftOf(key string, from io.Reader, size int64, hash io.Writer) (*draft, error) {
	begun, err := b.user.Draft(b.ctx, b.id, "/"+key, max(size, 0))
	if err != nil {
		return nil, err
	}
	d := &draft{Draft: begun}
	if _, err := transfer(draftIO{b, d}, hash, from); err != nil {
		d.Discard()
		return nil, err
	}
	return d, nil
}

// publish gives a draft its key and its labels, in one transaction.
func (b *bucket) publish(d *draft, n newObject) (made object, err error) {
	finish := func(tx *namespace.Tx, fresh, old *namespace.Inode) error {
		if err := n.mayReplace(&tx.View, b.cred, old); err != nil {
			return err
		}
		made = object{Inode: fresh, record: record{Of: fingerprint(fresh), ETag: n.etag, Checksum: n.checksum}}
		err := made.label(tx, b.cred, n.labels)
		n.restrict(fresh)
		if old != nil { // as if it had been written in place: nobody gains or loses access
			fresh.UID, fresh.GID, fresh.Mode = old.UID, old.GID, old.Mode&0o777
		}
		return err
	}
	err = b.inFolder(n.path.folders, func(dir namespace.ID) error {
		ctx, cancel := b.step()
		defer cancel()
		_, err := d.Publish(ctx, namespace.Place{Dir: dir, Name: n.path.name}, namespace.Changes{Mode: new(0o666 &^ b.umask)}, finish)
		return err
	})
	return made, err
}
