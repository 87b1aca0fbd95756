package tiers

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// folderRoot is the open folder in which the marker was seen. Objects are reached only through
// it, so nothing lands on whatever else comes to be at the path.
type folderRoot struct {
	*os.Root
	dir      *os.File // the same folder
	identity fs.FileInfo
	durable  [shardCount]atomic.Bool // shards that are known to survive a power cut
	syncs    syncSharer
	packs    keptPacks
}

func openFolderRoot(path string) (_ *folderRoot, err error) {
	r := new(folderRoot)
	if r.Root, err = os.OpenRoot(path); err != nil {
		return nil, err
	}
	if r.dir, err = r.Open("."); err == nil {
		r.identity, err = r.dir.Stat()
	}
	if err != nil {
		_ = r.Close()
		return nil, err
	}
	r.syncs.syncAll, r.syncs.patience = wholeSync(r.dir), sharePatience
	return r, nil
}

func (r *folderRoot) Close() error {
	r.packs.close()
	return errors.Join(r.dir.Close(), r.Root.Close())
}

// withDescriptor keeps a file from being closed under a system call.
func withDescriptor(file *os.File, call func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil || raw.Control(func(fd uintptr) { err = call(int(fd)) }) != nil {
		return fs.ErrClosed
	}
	return err
}

// openDescriptor takes one system call where os.Root takes two for each folder on the way.
func (r *folderRoot) openDescriptor(path string, flag int, mode fs.FileMode) (fd int, err error) {
	err = withDescriptor(r.dir, func(dir int) (err error) {
		how := unix.OpenHow{Flags: uint64(flag | unix.O_CLOEXEC), Mode: uint64(mode), Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_XDEV}
		fd, err = unix.Openat2(dir, path, &how)
		return err
	})
	return fd, err
}

func (r *folderRoot) openObject(id uint64, flag int, mode fs.FileMode) (*os.File, error) {
	path := objectPath(id)
	switch fd, err := r.openDescriptor(path, flag, mode); {
	case err == nil:
		return os.NewFile(uintptr(fd), path), nil
	case errors.Is(err, unix.EXDEV), errors.Is(err, unix.ENOSYS), errors.Is(err, unix.EPERM):
		r.syncs.locked(func() { r.syncs.off = true }) // the object may be on another file system
		return r.OpenFile(path, flag, mode)
	case errors.Is(err, unix.EINTR), errors.Is(err, unix.EAGAIN):
		return r.openObject(id, flag, mode)
	default:
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
}

// quickRead fills p with the fewest system calls, or reports that it did not.
func (r *folderRoot) quickRead(id uint64, p []byte, offset int64) bool {
	fd, err := r.openDescriptor(objectPath(id), os.O_RDONLY, 0)
	if err != nil {
		return false
	}
	n, err := unix.Pread(fd, p, offset)
	return unix.Close(fd) == nil && err == nil && n == len(p)
}

// quickStat describes an object with one system call, or reports that it did not.
func (r *folderRoot) quickStat(id uint64) (Info, bool) {
	var st unix.Stat_t
	err := withDescriptor(r.dir, func(dir int) error { return unix.Fstatat(dir, objectPath(id), &st, unix.AT_SYMLINK_NOFOLLOW) })
	return Info{Object: Object{ID: id}, Size: st.Size, Mtime: time.Unix(st.Mtim.Unix())}, err == nil && st.Mode&unix.S_IFMT == unix.S_IFREG
}

// makeShard makes sure of an object's folder. One that exists is synced too: whoever made it
// may not have got that far.
func (r *folderRoot) makeShard(id uint64) error {
	for _, dir := range []string{objectsDir, shardPath(id)} {
		if err := r.Mkdir(dir, dirMode); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		if err := syncOpened(r.Open(filepath.Dir(dir))); err != nil {
			return err
		}
	}
	r.durable[shardOf(id)].Store(true)
	return nil
}

func (r *folderRoot) createObject(id uint64, mode fs.FileMode) (*os.File, error) {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	if r.durable[shardOf(id)].Load() {
		if file, err := r.openObject(id, flags, mode); !errors.Is(err, fs.ErrNotExist) {
			return file, err
		}
	}
	if err := r.makeShard(id); err != nil {
		return nil, err
	}
	return r.openObject(id, flags, mode)
}
