package export

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/report"
)

// mostFailures bounds the list in the result.
const mostFailures = 1000

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func (e *Export) fail(f file, err error) {
	if e.ctx.Err() != nil {
		return
	}
	failure := report.Failure{Path: report.Path(f.path), Error: err.Error()}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.result.Failed++; e.result.Failed <= mostFailures {
		e.result.Failures = append(e.result.Failures, failure)
	}
	if e.opts.Failed != nil {
		e.opts.Failed(failure)
	}
}

func (e *Export) failToWrite(f file, err error) {
	err = fmt.Errorf("cannot write in %s: %w", e.opts.Dir, err)
	if e.fail(f, err); isAny(err, unix.ENOSPC, unix.EDQUOT, unix.EROFS, unix.EIO) {
		e.stop(err)
	}
}

// failToRead stops the export if it is the Source itself that has failed.
func (e *Export) failToRead(f file, err error) {
	if _, down := e.opts.From.Node(e.ctx, e.top.ID); down != nil && !report.IsBadInput(down) {
		e.stop(down)
	}
	e.fail(f, err)
}

func (e *Export) notKept(what string, f file, err error, needsRoot bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	i := slices.IndexFunc(e.result.NotKept, func(n report.NotKept) bool { return n.What == what && n.NeedsRoot == needsRoot })
	if i < 0 {
		i = len(e.result.NotKept)
		first := report.Failure{Path: report.Path(f.path), Error: err.Error()}
		e.result.NotKept = append(e.result.NotKept, report.NotKept{What: what, First: first, NeedsRoot: needsRoot})
	}
	e.result.NotKept[i].Files++
}
