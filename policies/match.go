package policies

import (
	"errors"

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

// match returns the objectives for a file with the given paths below its share's root.
func (e *Engine) match(share namespace.ShareID, paths []string) []*objectives.Objective {
	return e.objectives.Load().Match(e.fullPaths(share, paths)...)
}

// applyingTo returns the objectives of a set that apply to a file which a walk has found.
func (e *Engine) applyingTo(set *objectives.Set, f tree.File) ([]*objectives.Objective, error) {
	paths := []string{f.Path}
	if f.Links > 1 {
		err := e.ns.View(f.ID.Share(), func(v *namespace.View) error {
			ino, err := v.Inode(f.ID)
			if err != nil {
				return err
			}
			below, err := v.Paths(ino)
			paths = e.fullPaths(f.ID.Share(), below)
			return err
		})
		if err != nil && !errors.Is(err, namespace.ErrStale) {
			return nil, err
		}
	}
	return set.Match(paths...), nil
}
