package s3gateway

import (
	"errors"
	"strings"

	"github.com/terracefs/terrace/internal/namespace"
)

// maxKey is S3's limit. It binds only what is made here: a longer path can be listed and read.
const maxKey = 1024

// path is a key that can be a path below its share's root.
type path struct {
	folders []string
	// name is empty for a folder's marker, whose key ends in a slash.
	name string
}

func parseKey(key string) (path, error) {
	names := strings.Split(key, "/")
	p := path{names[:len(names)-1], names[len(names)-1]}
	if p.name == "" && len(p.folders) > 0 {
		names = p.folders
	}
	for _, name := range names {
		switch {
		case name == "", name == ".", name == "..", strings.ContainsRune(name, 0):
			return p, invalidArgument.because(`the key %q cannot be a path: no part between slashes may be empty, "." or "..", or hold a NUL`, key)
		case len(name) > namespace.MaxName:
			return p, keyTooLong.because("the key cannot be a path: a part between slashes is longer than %d bytes", namespace.MaxName)
		}
	}
	return p, nil
}

// descend follows folders from a share's root, but no symlink. It returns the root and each folder
// that it reached, also with an error.
func descend(v *namespace.View, cred namespace.Cred, share namespace.ShareID, folders []string) ([]*namespace.Inode, error) {
	dir, err := v.Inode(share.Root())
	if err != nil {
		return nil, err
	}
	chain := append(make([]*namespace.Inode, 0, len(folders)+1), dir)
	for _, name := range folders {
		if dir, err = v.Lookup(cred, dir.ID, name); err != nil {
			return chain, err
		}
		if dir.Type != namespace.Dir {
			return chain, namespace.ErrNotDir
		}
		chain = append(chain, dir)
	}
	return chain, nil
}

// find returns the regular file, or for a marker the folder, that a path names.
func (p path) find(v *namespace.View, cred namespace.Cred, share namespace.ShareID) (*namespace.Inode, error) {
	chain, err := descend(v, cred, share, p.folders)
	if err != nil {
		return nil, err
	}
	dir := chain[len(chain)-1]
	if p.name == "" {
		return dir, nil
	}
	ino, err := v.Lookup(cred, dir.ID, p.name)
	if err == nil && ino.Type != namespace.Regular {
		return nil, namespace.ErrNotFound
	}
	return ino, err
}

// absent reports whether an error means that nothing has a path.
func absent(err error) bool {
	return errors.Is(err, namespace.ErrNotFound) || errors.Is(err, namespace.ErrNotDir) || errors.Is(err, namespace.ErrStale)
}
