package client

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"sync"
	"syscall"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/nfs4client"
)

// File is an open regular file. It is safe for concurrent use.
//
// Writes are gathered into large calls, and sent in the background. They are durable, and sure to be seen through
// other Files and by other clients, once Sync or Close has returned nil. A write that fails in the
// background fails every later read, write, Sync and Close.
// Read fetches ahead of its offset. Any Seek but a step forward from io.SeekCurrent discards that;
// ReadAt keeps nothing.
type File struct {
	client *Client
	file   *nfs4client.File
	name   string
	flag   int
	// reading counts the calls of ReadAt, which do not hold mu while they wait.
	reading sync.WaitGroup

	mu     sync.Mutex // guards the fields below
	closed bool
	offset int64
	ahead  readAhead
	behind writeBehind
}

// Open opens a file or a folder for reading. A regular file is a *File, and a folder an fs.ReadDirFile.
func (c *Client) Open(name string) (fs.File, error) {
	f, err := c.OpenFile(name, os.O_RDONLY, 0)
	if err == nil {
		return f, nil
	}
	if !errors.Is(err, syscall.EISDIR) {
		return nil, err
	}
	dir, err := c.openDir(name)
	if err != nil {
		return nil, err
	}
	return dir, nil
}

// Create makes or empties a file, like os.Create.
func (c *Client) Create(name string) (*File, error) {
	return c.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o666)
}

// OpenFile opens a regular file, like os.OpenFile. NFS has no atomic append, so Files with O_APPEND
// must take turns, and end each with Sync or Close: only the first Write of a turn looks for the end.
// Besides package os's flags it heeds syscall.O_NOFOLLOW, and ignores any other. A folder gives EISDIR.
func (c *Client) OpenFile(name string, flag int, perm fs.FileMode) (*File, error) {
	f := &File{client: c, name: name, flag: flag}
	err := c.at("open", name, flag&syscall.O_NOFOLLOW == 0, func(mount *nfs4client.Client, name string) (err error) {
		if name == "" {
			return syscall.EISDIR
		}
		f.file, err = mount.Open(c.ctx, name, flag, unixMode(perm&^c.umask))
		return err
	})
	if err != nil {
		return nil, err
	}
	f.ahead.file, f.behind.file = f, f
	if f.behind.end = f.file.Opened.Size; flag&os.O_TRUNC != 0 {
		f.behind.end = 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.files == nil {
		return nil, pathError("open", name, fs.ErrClosed)
	}
	c.files[f] = struct{}{}
	return f, nil
}

// Name returns the name with which the file was opened.
func (f *File) Name() string { return f.name }

// do runs fn under the lock, if the file is open with the given access.
func (f *File) do(op string, access nfs4.Share, fn func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch mode := f.flag & syscall.O_ACCMODE; {
	case f.closed:
		return pathError(op, f.name, fs.ErrClosed)
	case access == nfs4.ShareRead && mode == os.O_WRONLY, access == nfs4.ShareWrite && mode == os.O_RDONLY:
		return pathError(op, f.name, syscall.EBADF)
	}
	return pathError(op, f.name, fn())
}

// Read reads from the file's offset, and advances it. At the end of the file it gives io.EOF.
func (f *File) Read(p []byte) (n int, err error) {
	err = f.do("read", nfs4.ShareRead, func() (err error) {
		if err := f.behind.drain(); err != nil || len(p) == 0 {
			return err
		}
		n, err = f.ahead.read(p, f.offset)
		f.offset += int64(n)
		return err
	})
	return n, err
}

// ReadAt fills p from an offset, with several calls in flight if p is large. It gives io.EOF if the
// file ends first. Calls to it run in parallel.
func (f *File) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, pathError("read", f.name, syscall.EINVAL)
	}
	err := f.do("read", nfs4.ShareRead, func() error {
		err := f.behind.drain()
		if err == nil {
			f.reading.Add(1)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	defer f.reading.Done()
	n, err := f.file.ReadAt(f.client.ctx, p, offset)
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, pathError("read", f.name, err)
}

// Write writes at the file's offset, and advances it.
func (f *File) Write(p []byte) (n int, err error) {
	err = f.do("write", nfs4.ShareWrite, func() error {
		if f.flag&os.O_APPEND != 0 {
			if err := f.seekToEnd(); err != nil {
				return err
			}
		}
		if err := f.write(p, f.offset); err != nil {
			return err
		}
		n, f.offset = len(p), f.offset+int64(len(p))
		return nil
	})
	return n, err
}

// seekToEnd asks where the file ends, unless this File has writes that are not yet durable.
func (f *File) seekToEnd() error {
	if !f.behind.pending() {
		attrs, err := f.file.Stat(f.client.ctx)
		if err != nil {
			return err
		}
		f.behind.end = attrs.Size
	}
	f.offset = f.behind.end
	return nil
}

// WriteAt writes at an offset. It fails on a file that was opened with O_APPEND.
func (f *File) WriteAt(p []byte, offset int64) (int, error) {
	err := f.do("write", nfs4.ShareWrite, func() error {
		if offset < 0 || f.flag&os.O_APPEND != 0 {
			return syscall.EINVAL
		}
		return f.write(p, offset)
	})
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

func (f *File) write(p []byte, offset int64) error {
	if int64(len(p)) > math.MaxInt64-offset {
		return syscall.EFBIG
	}
	f.ahead.drop()
	if err := f.behind.write(p, offset); err != nil || f.flag&os.O_SYNC == 0 {
		return err
	}
	return f.behind.sync()
}

// Seek sets the offset of the next Read or Write. With io.SeekEnd it first makes the writes durable.
func (f *File) Seek(offset int64, whence int) (int64, error) {
	err := f.do("seek", 0, func() error {
		switch whence {
		case io.SeekStart:
		case io.SeekCurrent:
			offset += f.offset
		case io.SeekEnd:
			attrs, err := f.attrs()
			if err != nil {
				return err
			}
			offset += attrs.Size
		default:
			return syscall.EINVAL
		}
		if offset < 0 {
			return syscall.EINVAL
		}
		if whence != io.SeekCurrent || offset < f.offset { // a stream that skips ahead is still a stream
			f.ahead.drop()
		}
		f.offset = offset
		return nil
	})
	if err != nil {
		return 0, err
	}
	return offset, nil
}

func (f *File) attrs() (nfs4client.Attrs, error) {
	if err := f.behind.sync(); err != nil {
		return nfs4client.Attrs{}, err
	}
	return f.file.Stat(f.client.ctx)
}

// Stat describes the file, after making its writes durable.
func (f *File) Stat() (found fs.FileInfo, err error) {
	err = f.do("stat", 0, func() error {
		attrs, err := f.attrs()
		if err == nil {
			found = info{f.name, &attrs}
		}
		return err
	})
	return found, err
}

// Sync makes the file's writes durable.
func (f *File) Sync() error { return f.do("sync", 0, f.behind.sync) }

// Truncate makes the file's writes durable and sets its size. It leaves its offset alone.
func (f *File) Truncate(size int64) error {
	return f.do("truncate", nfs4.ShareWrite, func() error {
		if size < 0 {
			return syscall.EINVAL
		}
		f.ahead.drop()
		if err := f.behind.sync(); err != nil {
			return err
		}
		err := f.file.Truncate(f.client.ctx, size)
		if err == nil {
			f.behind.end = size
		}
		return err
	})
}

// Close waits for the calls in flight, makes the file's writes durable, and ends the open even if that fails.
func (f *File) Close() error {
	return f.do("close", 0, func() error {
		f.closed = true
		f.ahead.drop()
		f.reading.Wait()
		err := cmp.Or(f.behind.sync(), f.file.Close(f.client.ctx))
		// Only now, or the Client could disconnect under the last writes.
		f.client.mu.Lock()
		defer f.client.mu.Unlock()
		delete(f.client.files, f)
		return err
	})
}
