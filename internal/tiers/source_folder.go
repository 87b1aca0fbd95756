package tiers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net/url"
	"os"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/source"
)

// folderSource is an adopted folder. It holds nothing open, and finds each file afresh from the root, one
// name at a time and through no symlink.
type folderSource struct {
	*adopted
	path, identity string
	closed         atomic.Bool
}

var _ source.Tree = (*folderSource)(nil)

func openFolderSource(spec Spec, u *url.URL, _ Marker) (Volume, error) {
	s := &folderSource{path: u.Path, identity: spec.Source}
	s.adopted = newAdopted(spec, s)
	return s, nil
}

func (s *folderSource) close() error {
	s.closed.Store(true)
	return nil
}

// spot is a name in an open folder. The root is "." in itself.
type spot struct {
	dir      int
	name     string
	device   uint64 // the root's
	identity string // the root's too
}

// uninterrupted repeats a system call that a signal has cut short, as on a network file system.
func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func openAt(dir int, name string, flags int) (fd int, err error) {
	err = uninterrupted(func() error {
		fd, err = unix.Openat(dir, name, flags|unix.O_CLOEXEC, 0)
		return err
	})
	return fd, err
}

// identifyFolder goes by the inode number and its birth, since a device's number can change with a restart.
func identifyFolder(fd int) (identity string, device uint64, err error) {
	var st unix.Statx_t
	if err := unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_INO|unix.STATX_BTIME, &st); err != nil {
		return "", 0, err
	}
	if device = unix.Mkdev(st.Dev_major, st.Dev_minor); st.Mask&unix.STATX_BTIME != 0 {
		return fmt.Sprintf("%d born %d.%09d", st.Ino, st.Btime.Sec, st.Btime.Nsec), device, nil
	}
	var system unix.Statfs_t
	err = unix.Fstatfs(fd, &system)
	return fmt.Sprintf("%d on %x", st.Ino, system.Type), device, err
}

// visit runs fn on the place of a path.
func (s *folderSource) visit(path string, fn func(spot) error) error {
	names, err := splitPath(path)
	if err != nil {
		return err
	}
	if s.closed.Load() {
		return errClosed
	}
	at := spot{name: "."}
	if at.dir, err = openAt(unix.AT_FDCWD, s.path, unix.O_PATH|unix.O_DIRECTORY); err != nil {
		return fmt.Errorf("%w: %s: %s", ErrWrongVolume, s.path, err.Error())
	}
	defer func() { _ = unix.Close(at.dir) }()
	if at.identity, at.device, err = identifyFolder(at.dir); err != nil {
		return unreachable(err)
	}
	if s.identity != source.Anything && s.identity != at.identity {
		return errOtherRoot
	}
	for ; len(names) > 1; names = names[1:] {
		next, err := openAt(at.dir, names[0], unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW)
		if err != nil {
			return folderError(err)
		}
		_ = unix.Close(at.dir)
		at.dir = next
		if (spot{dir: at.dir, device: at.device}).isMount() {
			return errMounted
		}
	}
	if len(names) == 1 {
		at.name = names[0]
	}
	return folderError(fn(at))
}

// folderError takes a symlink or a file where a folder was for the absence of what was in it.
func folderError(err error) error {
	if errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return fs.ErrNotExist
	}
	return err
}

// isMount reports whether a folder is on another file system, without asking that: it may be a dead one.
func (at spot) isMount() bool {
	var st unix.Statx_t
	const flags = unix.AT_STATX_DONT_SYNC | unix.AT_SYMLINK_NOFOLLOW | unix.AT_NO_AUTOMOUNT | unix.AT_EMPTY_PATH
	err := unix.Statx(at.dir, at.name, flags, unix.STATX_TYPE, &st)
	return err == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR && unix.Mkdev(st.Dev_major, st.Dev_minor) != at.device
}

// open leaves the atime alone if this process may. It never blocks on a FIFO.
func (at spot) open(flags int) (int, error) {
	flags |= unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY
	fd, err := openAt(at.dir, at.name, flags|unix.O_NOATIME)
	if errors.Is(err, unix.EPERM) {
		return openAt(at.dir, at.name, flags)
	}
	return fd, err
}

func (s *folderSource) root(ctx context.Context) (string, bool, error) {
	var identity string
	empty, err := await(ctx, s.adopted, func() (empty bool, err error) {
		err = s.visit("", func(at spot) error {
			identity = at.identity
			return at.inFolder(func(fd int) error {
				names, _, err := readNames(fd, 8)
				empty = !slices.ContainsFunc(names, source.IsContent)
				return err
			})
		})
		return empty, err
	})
	if errors.Is(err, fs.ErrNotExist) {
		err = unreachable(err)
	}
	if err != nil {
		return "", false, err
	}
	return identity, empty, nil
}

func (s *folderSource) stat(ctx context.Context, obj Object) (Info, error) {
	return await(ctx, s.adopted, func() (info Info, err error) {
		err = s.visit(obj.Origin.Path, func(at spot) (err error) {
			info, err = at.check(obj)
			return err
		})
		return info, err
	})
}

func (at spot) check(obj Object) (Info, error) {
	found, err := at.stat()
	if err != nil {
		return Info{}, err
	}
	return checkStamp(obj, found)
}

func (s *folderSource) get(_ context.Context, obj Object, offset, length int64) (body io.ReadCloser, err error) {
	err = s.visit(obj.Origin.Path, func(at spot) error {
		if _, err := at.check(obj); err != nil { // a device is not even opened
			return err
		}
		fd, err := at.open(0)
		if err == nil {
			file := os.NewFile(uintptr(fd), obj.Origin.Path)
			body = &stampedFile{file, io.NewSectionReader(file, offset, min(length, math.MaxInt64-offset)), obj}
		}
		return err
	})
	return body, err
}

// stampedFile checks the stamp after each read. A write moves the ctime before it changes a byte.
type stampedFile struct {
	file *os.File
	part io.Reader
	obj  Object
}

func (f *stampedFile) Close() error { return f.file.Close() }

func (f *stampedFile) Read(p []byte) (int, error) {
	n, err := f.part.Read(p)
	changed := withDescriptor(f.file, func(fd int) error {
		_, err := spot{dir: fd}.check(f.obj)
		return err
	})
	if changed != nil {
		return 0, changed
	}
	return n, err
}

// MayDelete refuses a folder that this process cannot write.
func (s *folderSource) MayDelete(context.Context) error {
	return s.wrap(s.visit("", func(at spot) error { return unix.Faccessat(at.dir, at.name, unix.W_OK, unix.AT_EACCESS) }))
}

func (s *folderSource) unlink(_ context.Context, path, stamp string) error {
	return s.visit(path, func(at spot) error {
		if _, err := at.check(Object{Origin: Origin{Stamp: stamp}}); err != nil {
			return err
		}
		if err := unix.Unlinkat(at.dir, at.name, 0); err != nil {
			return err
		}
		return spot{dir: at.dir, name: "."}.inFolder(unix.Fsync)
	})
}
