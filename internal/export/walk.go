package export

import (
	"context"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
)

// Walk calls fn for top and all below it, and once more, with the error, for a folder that cannot be listed.
func Walk(ctx context.Context, from Source, top report.Node, name string, fn func(path string, n report.Node, err error)) {
	if fn(name, top, nil); namespace.Type(top.Type) != namespace.Dir {
		return
	}
	err := list(ctx, from, file{top, name}, func(f file) { Walk(ctx, from, f.Node, f.path, fn) })
	if err != nil && ctx.Err() == nil {
		fn(name, top, err)
	}
}

func list(ctx context.Context, from Source, dir file, fn func(file)) error {
	for after := uint64(0); ; {
		nodes, err := from.Entries(ctx, dir.ID, after)
		if err != nil || len(nodes) == 0 {
			return err
		}
		for _, n := range nodes {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			fn(file{n, dir.path + "/" + string(n.Name)})
			after = n.Cookie
		}
		if nodes[len(nodes)-1].Last {
			return nil
		}
	}
}
