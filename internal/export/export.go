// Package export writes part of the namespace as a plain tree of local files, with their attributes.
//
// The files come from a Source, so the same code serves a running mds and a backup. Everything is
// created anew, by its name in an open folder, in a tree that stays private until the end. So nothing
// is overwritten, and no symlink is followed.
package export

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/filetree"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
)

// Options describes an export.
type Options struct {
	From Source
	// Path is in the namespace. A folder becomes Dir, which must be new or empty. Anything else goes into Dir.
	Path, Dir string
	Parallel  int
	// Failed, if set, is told of every failure as it happens, one at a time.
	Failed func(report.Failure)
}

// Export is one export.
type Export struct {
	// Done and Total may be read at any time. Total grows while the tree is being counted.
	Done, Total filetree.Counts

	opts    Options
	top     file
	target  *target
	root    bool // whether the process is
	ctx     context.Context
	stop    context.CancelCauseFunc
	workers errgroup.Group
	linked  sync.Map // of *linkedFile, by id

	mu     sync.Mutex
	result report.Export
}

// file is a Node at a path in the namespace.
type file struct {
	report.Node
	path string
}

func (f file) is(t namespace.Type) bool { return namespace.Type(f.Type) == t }

// Prepare checks the path and takes the local folder. Unless it fails, the caller calls Run.
func Prepare(ctx context.Context, opts Options) (*Export, error) {
	top, err := opts.From.Find(ctx, opts.Path)
	if err != nil {
		return nil, err
	}
	e := &Export{opts: opts, top: file{top, path.Clean(opts.Path)}, root: os.Geteuid() == 0}
	e.top.Name = []byte(path.Base(e.top.path))
	if e.target, err = takeTarget(opts.Dir, e.top); err != nil {
		return nil, err
	}
	e.result = report.Export{Failures: []report.Failure{}, NotKept: []report.NotKept{}}
	e.workers.SetLimit(opts.Parallel)
	return e, nil
}

// Run writes the tree and makes it durable. A failure stops only the file that it concerns, unless it
// would meet all the others too.
func (e *Export) Run(ctx context.Context) report.Export {
	e.ctx, e.stop = context.WithCancelCause(ctx)
	e.count()
	top := newFolder(e.target.dir, e.top)
	if e.top.is(namespace.Dir) {
		e.fill(top)
	} else {
		e.putLinked(top, e.top)
	}
	_ = e.workers.Wait() // they record their own failures
	e.reportSkipped()
	if e.ctx.Err() == nil {
		if err := e.finish(); err != nil {
			e.stop(err)
		}
	}
	if ctx.Err() != nil {
		e.result.Stopped = "interrupted"
	} else if cause := context.Cause(e.ctx); cause != nil {
		e.result.Stopped = cause.Error()
	}
	e.stop(nil)
	e.target.close()
	slices.SortFunc(e.result.Failures, func(a, b report.Failure) int { return cmp.Compare(a.Path, b.Path) })
	e.result.Files, e.result.Folders, e.result.Bytes = e.Done.Files.Load(), e.Done.Folders.Load(), e.Done.Bytes.Load()
	return e.result
}

// reportSkipped comes after the walk, which may itself have had folders scanned.
func (e *Export) reportSkipped() {
	skipped, err := e.opts.From.Skipped(e.ctx, e.top.path)
	if err != nil {
		e.failToRead(e.top, err)
	}
	for _, s := range skipped {
		e.fail(file{path: report.RawPath(s.Path)}, errors.New(s.Error))
	}
}

// finish takes away the sign of an unfinished export only once all the rest is durable.
func (e *Export) finish() error {
	if err := e.target.syncAll(); err != nil {
		return err
	}
	if err := e.target.removeWorkshop(); err != nil {
		return err
	}
	if e.top.is(namespace.Dir) {
		e.setAttrs(opened(e.target.dir), e.top)
		e.Done.Folders.Add(1)
	}
	return e.target.syncAll()
}

// count walks the tree once before the copying, for the sake of the progress bar.
func (e *Export) count() {
	Walk(e.ctx, e.opts.From, e.top.Node, e.top.path, func(_ string, n report.Node, err error) {
		switch {
		case err != nil:
		case namespace.Type(n.Type) == namespace.Dir:
			e.Total.Folders.Add(1)
		default:
			e.Total.Files.Add(1)
			e.Total.Bytes.Add(n.Size / int64(max(n.Links, 1)))
		}
	})
}

// folder is a local folder that is being filled.
type folder struct {
	fd int
	file
	// busy counts those who may yet add to it. The last one gives it its attributes.
	busy atomic.Int64
}

func newFolder(fd int, f file) *folder {
	dir := &folder{fd: fd, file: f}
	dir.busy.Store(1)
	return dir
}

func (e *Export) release(dir *folder) {
	if dir.busy.Add(-1) > 0 {
		return
	}
	if e.ctx.Err() == nil {
		e.setAttrs(opened(dir.fd), dir.file)
		e.Done.Folders.Add(1)
	}
	_ = unix.Close(dir.fd) // it was only read
}

// fill goes depth first, so that few folders are open at a time.
func (e *Export) fill(dir *folder) {
	err := list(e.ctx, e.opts.From, dir.file, func(f file) {
		switch name := string(f.Name); {
		case name == "" || name == "." || name == ".." || bytes.ContainsAny(f.Name, "/\x00"):
			e.fail(f, namespace.ErrBadName)
		case f.is(namespace.Dir):
			e.putFolder(dir, f)
		default:
			dir.busy.Add(1)
			e.workers.Go(func() error {
				defer e.release(dir)
				e.put(dir, f)
				return nil
			})
		}
	})
	if err != nil {
		e.failToRead(dir.file, fmt.Errorf("not all of it could be listed: %w", err))
	}
}

func (e *Export) putFolder(parent *folder, f file) {
	fd, err := makeFolder(parent.fd, string(f.Name))
	if err != nil {
		e.failToWrite(f, err)
		return
	}
	dir := newFolder(fd, f)
	defer e.release(dir)
	e.fill(dir)
}

func (e *Export) put(dir *folder, f file) {
	if f.Links > 1 {
		e.putLinked(dir, f)
	} else if e.create(dir.fd, string(f.Name), f) {
		e.Done.Files.Add(1)
	}
}
