// Package tree finds and walks paths that start with their share, as admins write them.
package tree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
)

// page is how many entries one view reads.
const page = 256

// File is a file or a folder, as it was when it was read.
type File struct {
	*namespace.Inode
	Path string
}

// Find returns what a path names. If that is nothing, the error is a report.InputError.
func Find(ns *namespace.Namespace, name string) (File, error) {
	shares, err := ns.Shares()
	if err != nil {
		return File{}, err
	}
	f := File{Path: path.Clean(name)}
	first, rest, _ := strings.Cut(strings.TrimPrefix(f.Path, "/"), "/")
	var roots []string
	for _, share := range shares {
		if roots = append(roots, "/"+share.Name); share.Name != first || !path.IsAbs(name) {
			continue
		}
		err := ns.View(share.ID, func(v *namespace.View) (err error) {
			f.Inode, err = v.Resolve(rest)
			return err
		})
		if _, unscanned := errors.AsType[*namespace.UnscannedError](err); unscanned {
			return File{}, report.BadInput("%q: %w", f.Path, err)
		}
		for _, mistake := range []error{namespace.ErrNotFound, namespace.ErrNotDir, namespace.ErrNameTooLong, namespace.ErrBadName} {
			if errors.Is(err, mistake) {
				return File{}, report.BadInput("%q: %w", f.Path, err)
			}
		}
		return f, err
	}
	return File{}, report.BadInput("%q: %w: a path starts with its share (%s)", name, namespace.ErrNotFound, strings.Join(roots, ", "))
}

// Reach is Find that has the adopted folders on the way scanned first.
func Reach(ctx context.Context, ns *namespace.Namespace, name string) (f File, err error) {
	err = ns.Scanned(ctx, func() (err error) {
		f, err = Find(ns, name)
		return err
	})
	return f, err
}

// Roots returns the top folder of every share.
func Roots(ns *namespace.Namespace) ([]File, error) {
	shares, err := ns.Shares()
	var roots []File
	for _, share := range shares {
		root, err := ns.Inode(share.ID.Root())
		if err != nil {
			return nil, err
		}
		roots = append(roots, File{root, "/" + share.Name})
	}
	return roots, err
}

// Name returns a file's first path, or else its number.
func Name(ns *namespace.Namespace, share namespace.Share, ino *namespace.Inode) string {
	var paths []string
	_ = ns.View(share.ID, func(v *namespace.View) error { // the number will do
		if now, err := v.Inode(ino.ID); err == nil {
			paths, _ = v.Paths(now)
		}
		return nil
	})
	if len(paths) == 0 {
		return fmt.Sprintf("/%s (inode %d, which has no name)", share.Name, ino.ID.Serial())
	}
	return report.Path("/" + share.Name + paths[0])
}

// folder is one that a walk has yet to finish.
type folder struct {
	id    namespace.ID
	path  string
	after uint64
	// unscanned is from before its entries were read, so that none can have come unseen.
	unscanned bool
}

// Walk calls fn once for each regular file at or below top, outside any transaction. It reads in
// short views, so it may miss a file that is renamed meanwhile.
func Walk(ctx context.Context, ns *namespace.Namespace, top File, fn func(File) error) error {
	return walk(ctx, ns, top, fn, func([]folder) error { return nil })
}

// Survey is Walk that also returns the path of an adopted folder whose files it may have missed, if there is one.
func Survey(ctx context.Context, ns *namespace.Namespace, top File, fn func(File) error) (unscanned string, err error) {
	err = walk(ctx, ns, top, fn, func(todo []folder) error {
		unscanned = cmp.Or(unscanned, todo[len(todo)-1].path)
		return nil
	})
	return unscanned, err
}

// WalkScanned is Walk that has each adopted folder scanned first.
func WalkScanned(ctx context.Context, ns *namespace.Namespace, top File, fn func(File) error) error {
	const ahead = 16
	return walk(ctx, ns, top, fn, func(todo []folder) error {
		for _, dir := range todo[max(len(todo)-ahead, 0):] {
			if dir.unscanned {
				_, _ = ns.Hasten(dir.id) // its turn comes
			}
		}
		next := todo[len(todo)-1]
		err := ns.Scanned(ctx, func() error {
			dir, err := ns.Inode(next.id)
			if err != nil {
				return err
			}
			return dir.Whole()
		})
		if err != nil && !errors.Is(err, namespace.ErrStale) {
			return fmt.Errorf("%q: %w", next.path, err)
		}
		return nil
	})
}

// walk calls unscanned when the last of the folders, which it reads next, is so.
func walk(ctx context.Context, ns *namespace.Namespace, top File, fn func(File) error, unscanned func([]folder) error) error {
	if top.Type == namespace.Regular {
		return fn(top)
	}
	linked := make(map[namespace.ID]bool)
	for todo := []folder{{id: top.ID, path: top.Path, unscanned: top.Unscanned}}; len(todo) > 0; {
		if todo[len(todo)-1].unscanned {
			if err := unscanned(todo); err != nil {
				return err
			}
		}
		var files []File
		err := ns.View(top.ID.Share(), func(v *namespace.View) (err error) {
			files, todo, err = readPage(v, todo)
			return err
		})
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		for _, f := range files {
			if linked[f.ID] {
				continue
			}
			if f.Links > 1 {
				linked[f.ID] = true
			}
			if err := fn(f); err != nil {
				return err
			}
		}
	}
	return nil
}

// readPage reads on in the last of the folders, and returns the folders that are then left.
func readPage(v *namespace.View, todo []folder) (files []File, left []folder, err error) {
	dir, left := todo[len(todo)-1], todo[:len(todo)-1]
	var below []folder
	read := 0
	for e := range v.Entries(dir.id, dir.after) {
		if read++; read > page {
			left = append(left, dir)
			break
		}
		ino, err := v.Inode(e.File)
		switch {
		case err != nil:
			return nil, nil, fmt.Errorf("%q: %w", dir.path+"/"+e.Name, err)
		case ino.Type == namespace.Dir:
			below = append(below, folder{id: ino.ID, path: dir.path + "/" + e.Name, unscanned: ino.Unscanned})
		case ino.Type == namespace.Regular:
			files = append(files, File{ino, dir.path + "/" + e.Name})
		}
		dir.after = e.Cookie
	}
	return files, append(left, below...), nil
}
