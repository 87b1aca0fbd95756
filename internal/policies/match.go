package policies

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/policies/internal/sets"
	"github.com/terracefs/terrace/internal/tree"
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
// that have been written, so the objectives that have one do not; and its set is not an older one.
func (e *Engine) matchNew(share namespace.ShareID, paths []string) []*objectives.Objective {
	matched := e.objectives.Load().Match(e.fullPaths(share, paths)...)
	return slices.DeleteFunc(matched, func(o *objectives.Objective) bool { return o.When() != "" || o.ExceptNewest > 0 })
}

func lastUse(ino *namespace.Inode) time.Time {
	if ino.Used.IsZero() {
		return ino.Mtime
	}
	return ino.Used
}

// facts returns a file as conditions see it. It holds only while the view lasts.
func facts(v *namespace.View, ino *namespace.Inode, paths []string, rank func(*objectives.Objective, string) objectives.Rank) objectives.File {
	return objectives.File{
		Paths: paths, Size: ino.Size, UID: ino.UID, GID: ino.GID, Written: ino.Mtime, Used: lastUse(ino),
		Tag: func(key string) string { return v.Tag(ino, key) }, Rank: rank,
	}
}

// observer judges files as they stand now, whatever the loop has got round to. It is for one pass.
type observer struct {
	e     *Engine
	set   *objectives.Set
	ranks *sets.Live
}

func (e *Engine) observe(ctx context.Context, set *objectives.Set) *observer {
	return &observer{e, set, e.surveys.LiveRanks(ctx, set)}
}

// applyingTo returns the objectives that apply to a file which a walk has found, and when time will
// change that.
func (o *observer) applyingTo(f tree.File) (applying []*objectives.Objective, until time.Time, err error) {
	share, paths := f.ID.Share(), []string{f.Path}
	if f.Links > 1 {
		err = o.e.ns.View(share, func(v *namespace.View) error {
			ino, err := v.Inode(f.ID)
			if err == nil {
				paths, err = v.Paths(ino)
			}
			paths = o.e.fullPaths(share, paths)
			return err
		})
	}
	if err == nil {
		err = o.ranks.Survey(paths)
	}
	if err == nil {
		err = o.e.ns.View(share, func(v *namespace.View) error {
			applying, until = o.set.Applying(facts(v, f.Inode, paths, o.ranks.Of), time.Now())
			return nil
		})
	}
	if errors.Is(err, namespace.ErrStale) {
		err = nil
	}
	return applying, until, err
}
