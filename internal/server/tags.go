package server

import (
	"context"
	"errors"
	"strings"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tree"
)

// maxTagKey leaves room for "user." in the name of an extended attribute.
const maxTagKey = namespace.MaxName - len("user.")

// Tag sets tags on a file or a folder, all or none, and returns those that it then has. An empty
// value removes a tag.
func (s *Server) Tag(ctx context.Context, path string, tags map[string]string) (report.Tags, error) {
	f, err := tree.Reach(ctx, s.Namespace, path)
	if err == nil {
		err = checkTags(f, tags)
	}
	if err == nil && len(tags) > 0 {
		err = s.NFS.Alter(ctx, f.ID, func() error { return s.setTags(f.ID, tags) })
	}
	if err != nil {
		return report.Tags{}, err
	}
	result := report.Tags{Path: report.Path(f.Path), Tags: map[string]string{}}
	err = s.Namespace.View(f.ID.Share(), func(v *namespace.View) error {
		for _, key := range v.Xattrs(f.ID) {
			result.Tags[report.Path(key)] = report.Path(v.Tag(f.Inode, key))
		}
		return nil
	})
	return result, err
}

func checkTags(f tree.File, tags map[string]string) error {
	if f.Type != namespace.Regular && f.Type != namespace.Dir {
		return report.BadInput("%q: only files and folders have tags", f.Path)
	}
	for key := range tags {
		if key == "" || len(key) > maxTagKey || strings.ContainsRune(key, 0) {
			return report.BadInput("%q is not the key of a tag; write 1 to %d bytes, with no NUL", key, maxTagKey)
		}
	}
	return nil
}

func (s *Server) setTags(id namespace.ID, tags map[string]string) error {
	_, err := s.Namespace.Change(id, func(tx *namespace.Tx, ino *namespace.Inode) (err error) {
		for key, value := range tags {
			if value == "" {
				err = tx.RemoveXattr(namespace.Cred{}, ino, key)
			} else {
				err = tx.SetXattr(namespace.Cred{}, ino, key, []byte(value), namespace.XattrEither)
			}
			if errors.Is(err, namespace.ErrXattrTooBig) {
				return report.BadInput("tag %q: %w", key, err)
			} else if err != nil && !errors.Is(err, namespace.ErrNoXattr) {
				return err
			}
		}
		return nil
	})
	return err
}
