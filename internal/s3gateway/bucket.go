package s3gateway

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/terracefs/terrace/internal/door"
	"github.com/terracefs/terrace/internal/namespace"
)

// patience is how long one step of a call may wait for a recall, a volume or the grace period. It is
// below the minute after which the AWS CLI gives up.
const patience = 45 * time.Second

// bucket is a share as one request may use it.
type bucket struct {
	ctx      context.Context
	gateway  *Gateway
	user     door.User
	cred     namespace.Cred
	umask    uint32
	id       namespace.ShareID
	name     string
	readOnly bool
}

// view runs fn again once an adopted folder that it needs has been scanned.
func (b *bucket) view(fn func(*namespace.View) error) error {
	ctx, cancel := b.step()
	defer cancel()
	return b.gateway.ns.Scanned(ctx, func() error { return b.gateway.ns.View(b.id, fn) })
}

// step returns the context for one call at the door.
func (b *bucket) step() (context.Context, context.CancelFunc) {
	return context.WithTimeout(b.ctx, patience)
}

func (b *bucket) alter(id namespace.ID, change func(*namespace.Tx, *namespace.Inode) error) error {
	ctx, cancel := b.step()
	defer cancel()
	return b.user.Alter(ctx, id, change)
}

// freshen brings a listed file up to date with the writes that the mds has not seen.
func (b *bucket) freshen(ctx context.Context, o object) object {
	if b.user.Lags(o.Inode) {
		// A file that is gone, or whose writer does not answer, is listed as it is on record.
		if ino, err := b.user.Stat(ctx, o.ID); err == nil {
			o.Inode = ino
		}
	}
	return o
}

// withObject calls fn with the file or the marker that a path names, and again if that is replaced
// before fn gets hold of it.
func (b *bucket) withObject(p path, fn func(*namespace.Inode) error) error {
	for {
		var ino *namespace.Inode
		err := b.view(func(v *namespace.View) (err error) {
			ino, err = p.find(v, b.cred, b.id)
			switch {
			case absent(err):
				return errNoSuchKey
			case err == nil && !b.cred.May(ino, namespace.Read):
				return namespace.ErrAccess
			case err == nil && ino.Type == namespace.Dir && !hasMarker(v, ino):
				return cmp.Or(ino.Whole(), errNoSuchKey)
			}
			return err
		})
		if err != nil {
			return err
		}
		if err := fn(ino); !errors.Is(err, namespace.ErrStale) {
			return err
		}
		if err := b.ctx.Err(); err != nil {
			return err
		}
	}
}

// relabel lets change edit an object's labels, and returns the object as it then is.
func (b *bucket) relabel(p path, change func(object, *labels) error) (o object, err error) {
	err = b.withObject(p, func(ino *namespace.Inode) error {
		ctx, cancel := b.step()
		defer cancel()
		b.freshen(ctx, object{Inode: ino})
		return b.alter(ino.ID, func(tx *namespace.Tx, ino *namespace.Inode) error {
			o = readObject(&tx.View, "", ino)
			l := o.readLabels(&tx.View)
			if err := change(o, &l); err != nil {
				return err
			}
			return o.label(tx, b.cred, l)
		})
	})
	return o, err
}

// source is one version of an object, open for reading.
type source struct {
	object
	labels labels
	bucket *bucket
	file   door.File // nil for a marker
}

func (b *bucket) open(p path) (*source, error) {
	s := &source{bucket: b}
	err := b.withObject(p, func(ino *namespace.Inode) (err error) {
		if ino.Type == namespace.Regular {
			ctx, cancel := b.step()
			defer cancel()
			if s.file, ino, err = b.user.Open(ctx, ino.ID); err != nil {
				return err
			}
		}
		return b.view(func(v *namespace.View) error {
			s.object = readObject(v, "", ino)
			s.labels = s.readLabels(v)
			return nil
		})
	})
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *source) close() {
	if s.file != nil {
		s.file.Close()
	}
}

// ReadAt looks at the file after each read, and fails rather than return bytes of another version.
func (s *source) ReadAt(p []byte, offset int64) (int, error) {
	ctx, cancel := s.bucket.step()
	defer cancel()
	n, err := s.file.ReadAt(ctx, p, offset)
	if err != nil {
		return 0, err
	}
	now, err := s.bucket.user.Stat(ctx, s.ID)
	if err != nil {
		return 0, err
	}
	if n < len(p) || !sameBytes(s.Inode, now) {
		return 0, errChanged
	}
	return n, nil
}

// sameBytes is certain of a file that was sealed, since an intent is on record before any write. Of
// one that was open, it can only tell that no write has shown yet.
func sameBytes(was, now *namespace.Inode) bool {
	if was.Intent == nil {
		return now.SealedAt(was.Version) && now.Size == was.Size
	}
	return now.Size == was.Size && now.Mtime.Equal(was.Mtime) && now.Version <= was.Version+1
}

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
