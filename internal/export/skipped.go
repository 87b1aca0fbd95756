package export

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tree"
)

func within(name, dir string) bool { return strings.HasPrefix(name+"/", dir+"/") }

// Skipped implements Source.
func (s *Store) Skipped(ctx context.Context, name string) ([]report.Failure, error) {
	top, err := tree.Reach(ctx, s.Namespace, name)
	if err != nil {
		return nil, err
	}
	share, _, _ := strings.Cut(top.Path[1:], "/")
	failures := []report.Failure{}
	err = s.Namespace.View(top.ID.Share(), func(v *namespace.View) error {
		for _, a := range v.Adoptions() {
			root, err := v.Inode(a.Root)
			if err != nil {
				continue // it has been deleted
			}
			paths, err := v.Paths(root)
			if err != nil {
				return err
			}
			for _, at := range paths {
				failures = append(failures, skippedBy(v, a, "/"+share+at, top.Path)...)
			}
		}
		return nil
	})
	return failures, err
}

func skippedBy(v *namespace.View, a namespace.Adoption, root, top string) (failures []report.Failure) {
	unnamed := a.Skipped
	for _, n := range v.Notes(a.Volume) {
		if n.Kind != report.NoteSkipped {
			continue
		}
		unnamed--
		if name := path.Join(root, n.Path); within(name, top) {
			failures = append(failures, report.Failure{Path: report.Path(name), Error: "the scan of its source skipped it: " + n.Text})
		}
	}
	if unnamed > 0 && (within(root, top) || within(top, root)) {
		text := fmt.Sprintf("the scan of its source skipped %d more entries, which the log of the mds names", unnamed)
		failures = append(failures, report.Failure{Path: report.Path(root), Error: text})
	}
	return failures
}
