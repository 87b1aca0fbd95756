package policies

import (
	"context"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tree"
)

// listedCopies keeps a page small when its files are on every host.
const listedCopies = 4

// List describes a path, and up to limit of the entries in it that follow an earlier page's Next, or zero.
// It costs the same in a folder of any size.
func (e *Engine) List(ctx context.Context, name string, after uint64, limit int) (report.Listing, error) {
	top, err := tree.Reach(ctx, e.ns, name)
	if err != nil {
		return report.Listing{}, err
	}
	page := report.Listing{Entry: e.entry(top), Entries: []report.Entry{}}
	if top.Type != namespace.Dir {
		return page, nil
	}
	files, next, err := tree.Page(ctx, e.ns, top, after, limit)
	for _, f := range files {
		page.Entries = append(page.Entries, e.entry(f))
	}
	page.Next = next
	return page, err
}

func (e *Engine) entry(f tree.File) report.Entry {
	entry := report.Entry{
		Path: report.Path(f.Path), Type: "special", Mtime: report.Date(f.Mtime),
	}
	switch f.Type {
	case namespace.Dir:
		entry.Type = "folder"
	case namespace.Symlink:
		entry.Type = "symlink"
	case namespace.Regular:
		var s state
		s.add(e, f, e.isSafe(f.Inode))
		copies := e.listCopies(f.Inode)
		entry.Type, entry.Size, entry.State = "file", f.Size, s.word()
		entry.Copies, entry.CopyCount = copies[:min(len(copies), listedCopies)], len(copies)
	}
	return entry
}
