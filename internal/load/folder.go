package load

import (
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/report"
)

// Folder is a target that is reached through the kernel: a local disk or a mount.
func Folder(dir string) (Target, error) {
	var st unix.Statfs_t
	if err := unix.Statfs(dir, &st); err != nil {
		return Target{}, report.BadInput("%q: %w", dir, err)
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return Target{}, report.BadInput("%q is not a folder", dir)
	}
	t := Target{Clients: []FS{folder(dir)}, Free: int64(st.Bavail) * st.Bsize}
	if st.Blocks == 0 {
		t.Free = -1
	}
	switch st.Type {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC:
	case unix.TMPFS_MAGIC, unix.RAMFS_MAGIC:
		t.Cache = "the folder is in memory: all reads came from there, and no write was durable"
	default:
		t.Cache = "reads may have come from the memory of a server or of the file system; only this host's page cache was dropped"
	}
	return t, nil
}

type folder string

// path does not clean the name, which would misread a link followed by "..".
func (d folder) path(name string) string { return string(d) + "/" + name }

// open keeps the file from Go's poller, whose extra system calls would count against the folder.
func (d folder) open(name string, flags int) (*os.File, error) {
	for {
		fd, err := unix.Open(d.path(name), flags|unix.O_CLOEXEC, 0o600)
		if err == nil {
			return os.NewFile(uintptr(fd), d.path(name)), nil
		} else if !errors.Is(err, unix.EINTR) {
			return nil, &os.PathError{Op: "open", Path: d.path(name), Err: err}
		}
	}
}

func (d folder) Mkdir(_ context.Context, name string) error { return os.Mkdir(d.path(name), 0o700) }

func (d folder) Remove(_ context.Context, name string) error { return os.Remove(d.path(name)) }

func (d folder) Open(_ context.Context, name string) (File, error) {
	return d.open(name, unix.O_RDONLY)
}

func (d folder) Create(_ context.Context, name string) (io.WriteCloser, error) {
	f, err := d.open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	return syncOnClose{f}, err
}

type syncOnClose struct{ *os.File }

func (f syncOnClose) Close() error { return errors.Join(f.Sync(), f.File.Close()) }

func (d folder) WriteFile(ctx context.Context, name string, data []byte) error {
	f, err := d.Create(ctx, name)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}

func (d folder) ReadFile(_ context.Context, name string, buf []byte) ([]byte, error) {
	f, err := d.open(name, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	n, err := f.ReadAt(buf, 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return buf[:n], err
}

func (d folder) Evict(name string, offset, length int64) error {
	f, err := d.open(name, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	return os.NewSyscallError("fadvise", unix.Fadvise(int(f.Fd()), offset, length, unix.FADV_DONTNEED))
}
