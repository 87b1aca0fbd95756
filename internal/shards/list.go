package shards

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/terracefs/terrace/internal/report"
)

// file is what the listing saw of a file.
type file struct {
	name        string // below the folder that is packed
	keyLen      int
	size, mtime int64
	offset      int64 // of its bytes in its shard, once written
	shard       int
}

func (f file) key() string { return f.name[:f.keyLen] }

func (f file) keyed() bool { return f.keyLen < len(f.name) && path.Base(f.name)[0] != '.' }

// keyLength finds the first dot of the last element. A leading one starts no extension.
func keyLength(name string) int {
	from := strings.LastIndexByte(name, '/') + 2
	if dot := strings.IndexByte(name[from:], '.'); dot >= 0 {
		return from + dot
	}
	return len(name)
}

// sample is the files that share a key.
type sample []file

// group sorts by key first, since by name alone a-1.jpg would come between a and a.jpg.
func group(files []file) []sample {
	slices.SortFunc(files, func(a, b file) int {
		return cmp.Or(strings.Compare(a.key(), b.key()), strings.Compare(a.name, b.name))
	})
	var samples []sample
	first := 0
	for i := range files {
		if i+1 == len(files) || files[i+1].key() != files[i].key() {
			samples, first = append(samples, files[first:i+1]), i+1
		}
	}
	return samples
}

type listing struct {
	dir   string
	opts  Options
	tasks *errgroup.Group

	mu      sync.Mutex // guards the fields below
	files   []file
	skipped []string
}

func list(ctx context.Context, dir string, opts Options) (*listing, error) {
	l := &listing{dir: dir, opts: opts, skipped: []string{}}
	l.tasks, ctx = errgroup.WithContext(ctx)
	l.tasks.SetLimit(opts.Parallel)
	l.tasks.Go(func() error { return l.walk(ctx, ".") })
	if err := l.tasks.Wait(); err != nil {
		return nil, err
	}
	if len(l.files) == 0 {
		return nil, report.BadInput("%q holds no files", dir)
	}
	slices.Sort(l.skipped)
	return l, nil
}

func (l *listing) walk(ctx context.Context, folder string) error {
	entries, err := os.ReadDir(path.Join(l.dir, folder))
	if err != nil {
		return quoted(err)
	}
	for _, e := range entries {
		name := path.Join(folder, e.Name())
		visit := func() error {
			if e.IsDir() {
				return l.walk(ctx, name)
			}
			return l.add(name, e.Type())
		}
		// Waiting for a free worker could deadlock, as all of them may be here.
		if err = ctx.Err(); err == nil && !l.tasks.TryGo(visit) {
			err = visit()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// leadsNowhere tells a broken link from one whose file cannot be reached, as when a server fails.
func leadsNowhere(err error) bool {
	return errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP)
}

func (l *listing) add(name string, kind fs.FileMode) error {
	info, err := os.Stat(path.Join(l.dir, name))
	var what string
	switch {
	case err != nil && (kind != fs.ModeSymlink || !leadsNowhere(err)):
		return quoted(err)
	case err != nil:
		what = "a broken link"
	case info.IsDir():
		what = "a link to a folder"
	case !info.Mode().IsRegular():
		what = "a pipe, socket or device"
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case what == "":
		l.files = append(l.files, file{name: name, keyLen: keyLength(name), size: info.Size(), mtime: info.ModTime().UnixNano()})
	case l.opts.SkipSpecial:
		l.skipped = append(l.skipped, name)
	default:
		return report.BadInput("%q is %s; --skip-special leaves such entries out", name, what)
	}
	return nil
}
