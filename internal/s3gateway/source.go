package s3gateway

import (
	"github.com/terracefs/terrace/internal/door"
	"github.com/terracefs/terrace/internal/namespace"
)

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
