package policies

import (
	"errors"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/tree"
	"github.com/terracefs/terrace/namespace"
	"github.com/terracefs/terrace/objectives"
)

// fullPaths puts the share before paths that are below its root.
func (e *Engine) fullPaths(share namespace.ShareID, paths []string) []string {
	full := make([]string, len(paths))
	for i, path := range paths {
		full[i] = e.roots[share] + path
	}
	return full
}

// matchNew returns the objectives that bear on where a file is written. Conditions are about files
// that have been written, so the objectives that have one do not.
func (e *Engine) matchNew(share namespace.ShareID, paths []string) []*objectives.Objective {
	matched := e.objectives.Load().Match(e.fullPaths(share, paths)...)
	return slices.DeleteFunc(matched, func(o *objectives.Objective) bool { return o.When() != "" })
}

func lastUse(ino *namespace.Inode) time.Time {
	if ino.Used.IsZero() {
		return ino.Mtime
	}
	return ino.Used
}

// facts returns a file as conditions see it. It holds only while the view lasts.
func facts(v *namespace.View, ino *namespace.Inode, paths []string) objectives.File {
	return objectives.File{
		Paths: paths, Size: ino.Size, UID: ino.UID, GID: ino.GID, Written: ino.Mtime, Used: lastUse(ino),
		Tag: func(key string) string { return v.Tag(ino, key) },
	}
}

// applyingTo returns the objectives of a set that apply to a file which a walk has found, and when
// time will change that.
func (e *Engine) applyingTo(set *objectives.Set, f tree.File) (applying []*objectives.Objective, until time.Time, err error) {
	err = e.ns.View(f.ID.Share(), func(v *namespace.View) error {
		paths := []string{f.Path}
		if f.Links > 1 {
			ino, err := v.Inode(f.ID)
			if err == nil {
				paths, err = v.Paths(ino)
			}
			if err != nil {
				return err
			}
			paths = e.fullPaths(f.ID.Share(), paths)
		}
		applying, until = set.Applying(facts(v, f.Inode, paths), time.Now())
		return nil
	})
	if errors.Is(err, namespace.ErrStale) {
		err = nil
	}
	return applying, until, err
}
