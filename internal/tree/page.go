package tree

import (
	"context"
	"errors"
	"fmt"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
)

// Page returns up to limit of a folder's entries, of any type, that follow a cookie. If there are more, next is the
// cookie that they follow. An adopted folder is scanned first.
func Page(ctx context.Context, ns *namespace.Namespace, dir File, after uint64, limit int) (files []File, next uint64, err error) {
	read := func(v *namespace.View) error {
		now, err := v.Inode(dir.ID)
		if err == nil {
			err = now.Whole()
		}
		if err != nil {
			return err
		}
		for e := range v.Entries(dir.ID, after) {
			if len(files) == limit {
				next = after
				break
			}
			ino, err := v.Inode(e.File)
			if err != nil {
				return fmt.Errorf("%q: %w", dir.Path+"/"+e.Name, err)
			}
			files, after = append(files, File{ino, dir.Path + "/" + e.Name}), e.Cookie
		}
		return nil
	}
	err = ns.Scanned(ctx, func() error { return ns.View(dir.ID.Share(), read) })
	if errors.Is(err, namespace.ErrStale) && files == nil {
		err = report.BadInput("%q: %w", dir.Path, namespace.ErrNotFound)
	}
	return files, next, err
}
