package policies

import (
	"context"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tree"
)

// state sums up a file or a folder as a whole.
type state struct {
	// incomplete is what the folder's set lacks.
	incomplete         string
	files              int64
	open, lost, unsafe bool
}

// beginState looks at the set that a folder is or is in, or that a file is. That must come before the look at its
// files, or a marker could vouch for a file that was written after they were listed.
func (o *observer) beginState(ctx context.Context, top tree.File) (*state, error) {
	if top.Type != namespace.Dir && o.e.SetOf(top.Path) != top.Path {
		return &state{}, nil
	}
	set, err := o.e.surveys.One(ctx, o.set, top.Path)
	if set == nil || err != nil {
		return &state{}, err
	}
	return &state{incomplete: set.Lacks()}, nil
}

func (s *state) add(e *Engine, f tree.File, safe bool) {
	s.files++
	s.open, s.lost, s.unsafe = s.open || f.Intent != nil, s.lost || e.isLostFile(f.Inode), s.unsafe || !safe
}

const notScanned = "it has yet to be scanned; see `mds adopt`"

// lacks takes note of an unscanned folder, unless its path is empty.
func (s *state) lacks(unscanned string) {
	if unscanned != "" {
		s.incomplete = report.Path(unscanned) + ": " + notScanned
	}
}

func (s *state) word() string {
	switch {
	case s.lost:
		return report.Lost
	case s.files == 0 || s.open || s.incomplete != "":
		return report.Writing
	case s.unsafe:
		return report.Complete
	}
	return report.Safe
}

// FolderStatus returns "writing", "complete", "safe" or "lost". It reads every file's record below the folder.
func (e *Engine) FolderStatus(ctx context.Context, id namespace.ID) (string, error) {
	var top tree.File
	err := e.ns.View(id.Share(), func(v *namespace.View) (err error) {
		if top.Inode, err = v.Inode(id); err != nil {
			return err
		}
		paths, err := v.Paths(top.Inode)
		for _, path := range paths {
			top.Path = e.roots[id.Share()] + path
		}
		return err
	})
	if err != nil {
		return "", err
	}
	whole, err := e.observe(ctx, e.objectives.Load()).beginState(ctx, top)
	if report.IsBadInput(err) {
		return report.Writing, nil // it is being renamed
	} else if err != nil {
		return "", err
	}
	unscanned, err := tree.Survey(ctx, e.ns, top, func(f tree.File) error {
		whole.add(e, f, e.isSafe(f.Inode))
		return nil
	})
	whole.lacks(unscanned)
	return whole.word(), err
}
