package tiers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/source"
)

const namesPerPage = 1000

var fileTypes = map[uint32]source.Type{
	unix.S_IFREG: source.Regular, unix.S_IFDIR: source.Dir, unix.S_IFBLK: source.BlockDevice, unix.S_IFCHR: source.CharDevice,
	unix.S_IFLNK: source.Symlink, unix.S_IFSOCK: source.Socket, unix.S_IFIFO: source.FIFO,
}

// ListFolder implements source.Tree.
func (s *folderSource) ListFolder(ctx context.Context, dir source.Entry, cursor string) (source.Page, error) {
	from, err := strconv.ParseInt(cmp.Or(cursor, "0"), 10, 64)
	if err != nil {
		return source.Page{}, fmt.Errorf("cursor %q: %w", cursor, err)
	}
	page, err := await(ctx, s.adopted, func() (page source.Page, err error) {
		err = s.visit(dir.Path, func(at spot) error {
			if at.isMount() {
				return errMounted
			}
			return at.inFolder(func(fd int) (err error) {
				page, err = readPage(spot{dir: fd, device: at.device}, dir.Path, from)
				return err
			})
		})
		return page, err
	})
	return s.listed(ctx, dir.Path == "" && cursor == "" && page.Next == "", page, err)
}

func (at spot) inFolder(fn func(fd int) error) error {
	fd, err := at.open(unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return fn(fd)
}

func readPage(at spot, path string, from int64) (page source.Page, err error) {
	if _, err := unix.Seek(at.dir, from, io.SeekStart); err != nil {
		return page, err
	}
	names, more, err := readNames(at.dir, namesPerPage)
	if more {
		from, err = unix.Seek(at.dir, 0, io.SeekCurrent)
		page.Next = strconv.FormatInt(from, 10)
	}
	for _, at.name = range names {
		entry, err := at.describe()
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			entry = source.Entry{Err: err}
		}
		entry.Name, entry.Path = at.name, childPath(path, at.name)
		page.Entries = append(page.Entries, entry)
	}
	return page, err
}

// readNames reads on until it has enough names. It keeps none back, so the descriptor's offset is where they end.
func readNames(fd, enough int) (names []string, more bool, err error) {
	buf := make([]byte, 16<<10)
	for len(names) < enough {
		var n int
		err := uninterrupted(func() (err error) {
			n, err = unix.ReadDirent(fd, buf)
			return err
		})
		if err != nil || n == 0 {
			return names, false, err
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
	return names, true, nil
}

// stat describes the descriptor itself if there is no name.
func (at spot) stat() (source.Entry, error) {
	var st unix.Stat_t
	err := uninterrupted(func() error {
		return unix.Fstatat(at.dir, at.name, &st, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH|unix.AT_NO_AUTOMOUNT)
	})
	e := source.Entry{
		Type: fileTypes[st.Mode&unix.S_IFMT], Mode: st.Mode & 0o7777, UID: st.Uid, GID: st.Gid, Size: st.Size,
		Atime: time.Unix(st.Atim.Unix()), Mtime: time.Unix(st.Mtim.Unix()), Ctime: time.Unix(st.Ctim.Unix()),
		Links: uint32(st.Nlink), FileID: st.Ino, Device: uint64(unix.Major(st.Rdev))<<32 | uint64(unix.Minor(st.Rdev)),
	}
	e.Stamp = treeStamp(&e)
	return e, err
}

func (at spot) describe() (source.Entry, error) {
	if at.isMount() {
		return source.Entry{Type: source.Dir, Mounted: true}, nil
	}
	e, err := at.stat()
	switch {
	case err != nil:
	case e.Type == source.Symlink:
		target := make([]byte, unix.PathMax)
		var n int
		n, err = unix.Readlinkat(at.dir, at.name, target)
		e.Target = string(target[:max(n, 0)])
	default:
		if e.ACL = at.acl("system.posix_acl_access"); e.ACL == source.NoACL && e.Type == source.Dir {
			e.ACL = at.acl("system.posix_acl_default")
		}
	}
	return e, err
}

// acl takes a failure to look for an ACL. Linux stores none that says only what the mode does.
func (at spot) acl(attribute string) source.ACL {
	switch _, err := unix.Lgetxattr("/proc/self/fd/"+strconv.Itoa(at.dir)+"/"+at.name, attribute, nil); {
	case errors.Is(err, unix.ENODATA):
		return source.NoACL
	case errors.Is(err, unix.EOPNOTSUPP):
		return source.UnknownACL
	}
	return source.HasACL
}

func (s *folderSource) lookup(ctx context.Context, path string) (source.Entry, error) {
	return await(ctx, s.adopted, func() (entry source.Entry, err error) {
		err = s.visit(path, func(at spot) (err error) {
			if entry, err = at.describe(); path != "" {
				entry.Path, entry.Name = path, at.name
			}
			return err
		})
		return entry, err
	})
}
