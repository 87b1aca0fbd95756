package filetree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"sync"
	"sync/atomic"
	"syscall"
)

// Work is one run of copies or removals. A failure stops only the file that it concerns, unless it
// would meet all the others too.
type Work struct {
	// Done and Total may be read at any time. Total grows while a tree is being listed.
	Done, Total Counts

	ctx      context.Context
	stop     context.CancelCauseFunc
	parallel int
	large    chan struct{} // one token for each large file being copied

	mu       sync.Mutex
	failures []Failure
}

// Counts measure work. Symlinks count as files.
type Counts struct{ Files, Folders, Bytes atomic.Int64 }

// Failure is what went wrong with one file.
type Failure struct {
	Path string
	Err  error
}

// largeAtOnce bounds the memory that large files' buffers take. Each has calls in flight by itself.
const largeAtOnce = 4

// NewWork returns a run that handles so many files at once, and stops when ctx ends.
func NewWork(ctx context.Context, parallel int) *Work {
	w := &Work{parallel: parallel, large: make(chan struct{}, largeAtOnce)}
	w.ctx, w.stop = context.WithCancelCause(ctx)
	return w
}

// Finish returns what has failed, and why the work was cut short, if it was.
func (w *Work) Finish() (failures []Failure, stopped error) {
	defer w.stop(nil)
	return w.failures, context.Cause(w.ctx)
}

// ok records an error, if there is one.
func (w *Work) ok(p Place, err error) bool {
	if err == nil || w.ctx.Err() != nil {
		return err == nil
	}
	if errors.Is(err, syscall.ETIMEDOUT) || errors.Is(err, syscall.EROFS) {
		w.stop(err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failures = append(w.failures, Failure{p.shown, Cause(err)})
	return false
}

// Cause strips an error of its path, which is relative to something that the user does not know of.
func Cause(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

// item is a file or a folder, named from the top of its tree.
type item struct {
	name string
	info fs.FileInfo
}

// tree is a listing. A folder comes before those within it.
type tree struct{ folders, files []item }

func (w *Work) list(top Place, info fs.FileInfo) (t tree) {
	add := func(it item) {
		if it.info.IsDir() {
			t.folders = append(t.folders, it)
			w.Total.Folders.Add(1)
			return
		}
		t.files = append(t.files, it)
		if w.Total.Files.Add(1); it.info.Mode().IsRegular() {
			w.Total.Bytes.Add(it.info.Size())
		}
	}
	add(item{".", info})
	for i := 0; i < len(t.folders) && w.ctx.Err() == nil; i++ {
		dir := top.Join(t.folders[i].name)
		entries, err := dir.files.ReadDir(dir.name)
		w.ok(dir, err)
		for _, e := range entries {
			if info, err := e.Info(); err == nil {
				add(item{path.Join(t.folders[i].name, e.Name()), info})
			} else {
				w.ok(dir.Join(e.Name()), fmt.Errorf("listed, and then: %w", err))
			}
		}
	}
	return t
}

// each calls do for every item, several at a time.
func (w *Work) each(items []item, do func(item)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(w.parallel, len(items)) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(items)) && w.ctx.Err() == nil; i = next.Add(1) - 1 {
				do(items[i])
			}
		})
	}
	workers.Wait()
}

// levels splits a tree's folders by depth, the top first.
func (t tree) levels() (levels [][]item) {
	depths := map[string]int{}
	for _, dir := range t.folders {
		if dir.name != "." {
			depths[dir.name] = depths[path.Dir(dir.name)] + 1
		}
		if depths[dir.name] == len(levels) {
			levels = append(levels, nil)
		}
		levels[depths[dir.name]] = append(levels[depths[dir.name]], dir)
	}
	return levels
}
