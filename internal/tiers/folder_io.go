package tiers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

var (
	_ Writable = (*folder)(nil)
	_ Sparse   = (*folder)(nil)
)

// streamingWrite is the size from which a write is taken for part of a stream, which nobody will write again.
const streamingWrite = 256 << 10

func (f *folder) open(ctx context.Context, obj Object, flag int) (*os.File, error) {
	root, err := f.enter(ctx)
	if err != nil {
		return nil, err
	}
	return f.openIn(root, obj, flag)
}

func (f *folder) openIn(root *folderRoot, obj Object, flag int) (*os.File, error) {
	file, err := root.openObject(obj.ID, flag, 0)
	if errors.Is(err, fs.ErrNotExist) {
		// The whole volume may be what has gone, which must not pass for the loss of one object.
		if _, err := f.attach(); err != nil {
			return nil, err
		}
		return nil, fmt.Errorf("%s: %w", objectName(obj.ID), ErrNotFound)
	}
	return file, err
}

// with runs fn on an open object.
func (f *folder) with(ctx context.Context, obj Object, flag int, fn func(*os.File) error) error {
	file, err := f.open(ctx, obj, flag)
	if err != nil {
		return f.wrap(err)
	}
	return f.wrap(errors.Join(fn(file), file.Close()))
}

// change runs fn on an open object, and syncs it.
func (f *folder) change(ctx context.Context, obj Object, fn func(*os.File) error) error {
	root, err := f.enter(ctx)
	if err != nil {
		return f.wrap(err)
	}
	file, err := f.openIn(root, obj, os.O_WRONLY)
	if err != nil {
		return f.wrap(err)
	}
	if err = fn(file); err == nil {
		err = root.syncs.sync(func() error { return f.sync(file) })
	}
	return f.wrap(errors.Join(err, file.Close()))
}

// sync changes the verifier on failure: Linux drops the pages that it could not write, and the
// next fsync succeeds.
func (f *folder) sync(file *os.File) error {
	err := file.Sync()
	if err != nil {
		f.verifier.Add(1)
	}
	return err
}

// create makes a new object durably, or removes what it made.
func (f *folder) create(ctx context.Context, id uint64, mode fs.FileMode, write func(*os.File) error) error {
	root, err := f.enter(ctx)
	if err != nil {
		return f.wrap(err)
	}
	file, err := root.createObject(id, mode)
	if err != nil {
		return f.wrap(err)
	}
	if err = write(file); err == nil {
		err = root.syncs.sync(func() error {
			if err := f.sync(file); err != nil {
				return err
			}
			return syncOpened(root.Open(shardPath(id)))
		})
	}
	if err = errors.Join(err, file.Close()); err != nil {
		_ = root.Remove(objectPath(id)) // the caller's Remove makes sure
	}
	return f.wrap(err)
}

func (f *folder) Create(ctx context.Context, id uint64, _ uint32) (Object, error) {
	return Object{ID: id}, f.create(ctx, id, backingMode, stamp)
}

func stamp(file *os.File) error {
	sentinel := unix.NsecToTimeval(Sentinel * int64(time.Second))
	return os.NewSyscallError("futimes", unix.Futimes(int(file.Fd()), []unix.Timeval{sentinel, sentinel}))
}

func (f *folder) Get(ctx context.Context, obj Object, offset, length int64) (io.ReadCloser, error) {
	if err := checkRange(offset, length); err != nil {
		return nil, f.wrap(err)
	}
	file, err := f.open(ctx, obj, os.O_RDONLY)
	if err != nil {
		return nil, f.wrap(err)
	}
	_ = unix.Fadvise(int(file.Fd()), offset, 0, unix.FADV_SEQUENTIAL)
	section := io.NewSectionReader(file, offset, min(length, math.MaxInt64-offset))
	return &stream{ctx: ctx, Reader: section, Closer: file, wrap: f.wrap}, nil
}

func (f *folder) ReadAt(ctx context.Context, obj Object, p []byte, offset int64) (n int, err error) {
	if root, err := f.enter(ctx); err == nil && root.quickRead(obj.ID, p, offset) {
		return len(p), nil
	}
	err = f.with(ctx, obj, os.O_RDONLY, func(file *os.File) (err error) {
		if n, err = file.ReadAt(p, offset); errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
	return n, err
}

func describe(obj Object, file *os.File) (Info, error) {
	st, err := file.Stat()
	if err != nil {
		return Info{}, err
	}
	return Info{Object: Object{ID: obj.ID}, Size: st.Size(), Mtime: st.ModTime()}, nil
}

func (f *folder) Stat(ctx context.Context, obj Object) (info Info, err error) {
	if root, err := f.enter(ctx); err == nil {
		if info, ok := root.quickStat(obj.ID); ok {
			return info, nil
		}
	}
	err = f.with(ctx, obj, os.O_RDONLY, func(file *os.File) (err error) {
		info, err = describe(obj, file)
		return err
	})
	return info, err
}

func (f *folder) SetOwner(ctx context.Context, obj Object, _ uint32) (Info, error) {
	return f.Stat(ctx, obj)
}

func (f *folder) WriteAt(ctx context.Context, obj Object, p []byte, offset int64, sync bool) (Verifier, error) {
	// Taken first, so that a loss during the write shows at the next Sync.
	verifier := Verifier(f.verifier.Load())
	write := func(file *os.File) error {
		_, err := file.WriteAt(p, offset)
		if err == nil && !sync && len(p) >= streamingWrite {
			// The disk then works while the rest arrives. Any failure shows at the next Sync.
			_ = unix.SyncFileRange(int(file.Fd()), offset, int64(len(p)), unix.SYNC_FILE_RANGE_WRITE)
		}
		return err
	}
	if sync {
		return verifier, f.change(ctx, obj, write)
	}
	if len(p) >= streamingWrite && isAligned(p, offset) {
		// Filling the page cache costs more than the disk does. A file system that cannot do without says EINVAL.
		if err := f.with(ctx, obj, os.O_WRONLY|unix.O_DIRECT, write); !errors.Is(err, unix.EINVAL) {
			return verifier, err
		}
	}
	return verifier, f.with(ctx, obj, os.O_WRONLY, write)
}

// isAligned reports whether a write can go straight to the disk, as those of an S3 upload can.
func isAligned(p []byte, offset int64) bool {
	const block = 4096
	return (int64(uintptr(unsafe.Pointer(unsafe.SliceData(p))))|int64(len(p))|offset)%block == 0
}

func (f *folder) Sync(ctx context.Context, obj Object) (info Info, _ Verifier, err error) {
	err = f.change(ctx, obj, func(file *os.File) (err error) {
		info, err = describe(obj, file) // before the sync, so that all it describes is durable
		return err
	})
	return info, Verifier(f.verifier.Load()), err
}

func (f *folder) Truncate(ctx context.Context, obj Object, size int64) error {
	return f.change(ctx, obj, func(file *os.File) error { return file.Truncate(size) })
}

func (f *folder) Stamp(ctx context.Context, obj Object) error { return f.change(ctx, obj, stamp) }

func (f *folder) Seek(ctx context.Context, obj Object, offset int64, hole bool) (at int64, err error) {
	if err := checkRange(offset, 0); err != nil {
		return 0, f.wrap(err)
	}
	whence := unix.SEEK_DATA
	if hole {
		whence = unix.SEEK_HOLE
	}
	err = f.with(ctx, obj, os.O_RDONLY, func(file *os.File) (err error) {
		at, err = file.Seek(offset, whence)
		return err
	})
	if errors.Is(err, unix.ENXIO) {
		return 0, io.EOF
	}
	return at, err
}

func (f *folder) Allocate(ctx context.Context, obj Object, offset, length int64) error {
	return f.fallocate(ctx, obj, 0, offset, length)
}

func (f *folder) Punch(ctx context.Context, obj Object, offset, length int64) error {
	return f.fallocate(ctx, obj, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length)
}

func (f *folder) fallocate(ctx context.Context, obj Object, mode uint32, offset, length int64) error {
	return f.change(ctx, obj, func(file *os.File) error {
		for length != 0 {
			if err := unix.Fallocate(int(file.Fd()), mode, offset, length); !errors.Is(err, unix.EINTR) {
				return os.NewSyscallError("fallocate", err)
			}
		}
		return nil
	})
}

// OpenObject opens an object for reading or for writing, to be passed to another process. It first
// goes by the folder's path again, in case another disk is there now.
func (f *folder) OpenObject(ctx context.Context, id uint64, write bool) (*os.File, error) {
	held := f.root.Load()
	if now, err := os.Stat(f.path); err != nil || held == nil || !os.SameFile(held.identity, now) {
		if _, err := f.attach(); err != nil {
			return nil, f.wrap(err)
		}
	}
	flag := os.O_RDONLY
	if write {
		flag = os.O_WRONLY
	}
	file, err := f.open(ctx, Object{ID: id}, flag)
	return file, f.wrap(err)
}
