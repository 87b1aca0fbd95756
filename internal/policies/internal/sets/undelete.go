package sets

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/terracefs/terrace/internal/namespace"
)

// Undelete brings a deleted set back. It returns its path, which is a new one if the old has been
// used again, and those of the files that were being written when they were deleted, and are gone.
func (s *Surveyor) Undelete(f *Family, deleted *Set) (at string, missing []string, err error) {
	name := path.Base(deleted.Path)
	if rest := f.remains(deleted); slices.Contains(f.renamed, rest) {
		return "", nil, fmt.Errorf("the rest of %s has been renamed; give that its name back first", name)
	}
	err = s.Namespace.Update(f.record.ID.Share(), func(tx *namespace.Tx) error {
		for n := 1; ; n++ {
			there, err := tx.Lookup(namespace.Cred{}, f.record.ID, name)
			if errors.Is(err, namespace.ErrNotFound) || err == nil && f.canRejoin(deleted, there.ID) {
				missing, err = tx.Undelete(f.record.ID, deleted.record, name)
				return err
			} else if err != nil {
				return err
			}
			name = fmt.Sprintf("%s.recovered%d", path.Base(deleted.Path), n)
		}
	})
	at = path.Join(path.Dir(deleted.Path), name)
	for i := range missing {
		missing[i] = path.Dir(deleted.Path) + missing[i]
	}
	return at, missing, err
}

// canRejoin reports whether a folder is the one that a set was deleted from, and has not been used anew.
func (f *Family) canRejoin(deleted *Set, folder namespace.ID) bool {
	for _, live := range f.Live {
		if live.ID == folder {
			return folder == deleted.record.Of && (live.Files == 0 || f.remains(deleted) == live)
		}
	}
	return false
}

// Discard gives up a deleted set.
func (s *Surveyor) Discard(f *Family, deleted *Set) error {
	return s.discard(f.record.ID, []namespace.Member{deleted.record})
}

// Needed reports whether a job would resume from a deleted set, as no newer one is whole.
func (f *Family) Needed(deleted *Set) bool {
	newest, rest := f.NewestWhole(), f.remains(deleted)
	return newest == deleted || rest != nil && rest.remnant && (newest == nil || older(newest, deleted) < 0)
}
