package tiers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// folder is a volume in this machine's file system.
type folder struct {
	name, path string
	marker     Marker
	verifier   atomic.Uint64

	mu     sync.Mutex                 // orders changes of root, and guards closed
	root   atomic.Pointer[folderRoot] // nil until the marker has been seen
	closed bool
}

func openFolder(spec Spec, u *url.URL, marker Marker) (Volume, error) {
	return newFolder(spec.Name, u.Path, marker), nil
}

func newFolder(name, path string, marker Marker) *folder {
	f := &folder{name: name, path: filepath.Clean(path), marker: marker}
	f.verifier.Store(rand.Uint64())
	return f
}

// wrap names the volume in an error, and says which of the package's errors it is.
func (f *folder) wrap(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
		err = fmt.Errorf("%w: %w", ErrFull, err)
	case errors.Is(err, fs.ErrClosed): // a probe took the root away
		err = fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return fmt.Errorf("volume %s: %w", f.name, err)
}

func (f *folder) Claim(ctx context.Context) (Space, error) {
	if space, err := f.Probe(ctx); !errors.Is(err, errNoMarker) {
		return space, err
	}
	if err := f.writeMarker(); err != nil {
		return Space{}, f.wrap(err)
	}
	return f.Probe(ctx)
}

func (f *folder) writeMarker() error {
	if err := makeDurableDir(f.path); err != nil {
		return err
	}
	root, err := os.OpenRoot(f.path)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	if _, err := root.Lstat(objectsDir); err == nil {
		return errNotEmpty
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}

	temp := tempMarkerName()
	err = root.WriteFile(temp, f.marker.encode(), markerMode)
	if err == nil {
		err = syncOpened(root.Open(temp))
	}
	if err == nil {
		err = root.Link(temp, markerName) // unlike a rename, it replaces nothing
	}
	_ = root.Remove(temp)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncOpened(root.Open("."))
}

// makeDurableDir creates a folder and its missing parents.
func makeDurableDir(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if err := makeDurableDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, dirMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncOpened(os.Open(parent))
}

// syncOpened syncs and closes the result of an open.
func syncOpened(file *os.File, err error) error {
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func (f *folder) Probe(ctx context.Context) (Space, error) {
	if ctx.Err() != nil {
		return Space{}, f.wrap(context.Cause(ctx))
	}
	root, err := f.attach()
	if err != nil {
		return Space{}, f.wrap(err)
	}
	dir, err := root.Open(".")
	if err != nil {
		return Space{}, f.wrap(err)
	}
	defer func() { _ = dir.Close() }()
	var st unix.Statfs_t
	if err := unix.Fstatfs(int(dir.Fd()), &st); err != nil {
		return Space{}, f.wrap(err)
	}
	return Space{Total: int64(st.Blocks) * st.Frsize, Free: int64(st.Bavail) * st.Frsize}, nil
}

// attach goes by the path again, to notice a folder that was unmounted or swapped.
func (f *folder) attach() (*folderRoot, error) {
	found, err := f.openMarked()
	f.mu.Lock()
	defer f.mu.Unlock()
	held := f.root.Load()
	switch {
	case err != nil:
	case f.closed:
		_ = found.Close()
		return nil, errClosed
	case held != nil && os.SameFile(held.identity, found.identity):
		_ = found.Close()
		return held, nil
	}
	f.root.Store(found)
	if held != nil {
		f.verifier.Add(1)
		_ = held.Close()
	}
	return found, err
}

func (f *folder) openMarked() (*folderRoot, error) {
	root, err := openFolderRoot(f.path)
	if err == nil {
		if err = f.checkMarker(root.Root); err == nil {
			return root, nil
		}
		_ = root.Close()
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = errNoMarker
	case !errors.Is(err, ErrWrongVolume):
		err = fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return nil, fmt.Errorf("%s: %w", f.path, err)
}

func (f *folder) checkMarker(root *os.Root) error {
	file, err := root.OpenFile(markerName, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, maxMarkerSize))
	if err != nil {
		return err
	}
	return f.marker.check(text)
}

// enter begins every operation on objects.
func (f *folder) enter(ctx context.Context) (*folderRoot, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if root := f.root.Load(); root != nil {
		return root, nil
	}
	return f.attach()
}

func (f *folder) Remove(ctx context.Context, id uint64) error {
	root, err := f.enter(ctx)
	if err != nil {
		return f.wrap(err)
	}
	defer root.packs.drop(id)
	if err = root.Remove(objectPath(id)); err == nil || errors.Is(err, fs.ErrNotExist) {
		err = syncOpened(root.Open(shardPath(id))) // an earlier try may have stopped short of this
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return f.wrap(err)
}

func (f *folder) List(ctx context.Context) iter.Seq2[uint64, error] {
	return listShards(f.wrap, func(dir string) ([]string, error) {
		root, err := f.enter(ctx)
		if err != nil {
			return nil, err
		}
		file, err := root.Open(dir)
		if errors.Is(err, fs.ErrNotExist) && dir == objectsDir {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		return file.Readdirnames(0)
	})
}

func (f *folder) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	if root := f.root.Swap(nil); root != nil {
		return root.Close()
	}
	return nil
}
