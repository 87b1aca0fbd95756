package export

import (
	"cmp"
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/namespace"
)

// local is a file that the export has made: fd itself, or if it cannot be opened, a name in the folder fd.
type local struct {
	fd   int
	name string
}

func opened(fd int) local { return local{fd: fd} }

func (l local) chown(uid, gid int) error {
	return unix.Fchownat(l.fd, l.name, uid, gid, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH)
}

func (l local) chmod(mode uint32) error {
	if l.name == "" {
		return unix.Fchmod(l.fd, mode)
	}
	return unix.Fchmodat(l.fd, l.name, mode, 0)
}

func (l local) setTimes(times [2]unix.Timespec) error {
	if l.name != "" {
		return unix.UtimesNanoAt(l.fd, l.name, times[:], unix.AT_SYMLINK_NOFOLLOW)
	}
	// This is futimens(3), which package unix has only in microseconds.
	if _, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(l.fd), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// setAttrs goes in this order because xattrs need write permission, and chown clears setuid.
func (e *Export) setAttrs(l local, f file) {
	var failed error
	for _, x := range f.Xattrs {
		if err := unix.Fsetxattr(l.fd, "user."+string(x.Name), x.Value, 0); err != nil {
			failed = fmt.Errorf("%q: %w", x.Name, err)
		}
	}
	e.kept("extended attributes", f, failed)
	mode := e.setOwner(l, f)
	if !f.is(namespace.Symlink) {
		e.kept("mode", f, l.chmod(mode))
	}
	e.kept("times", f, l.setTimes([2]unix.Timespec{
		{Sec: f.Atime.Seconds, Nsec: int64(f.Atime.Nanos)}, {Sec: f.Mtime.Seconds, Nsec: int64(f.Mtime.Nanos)},
	}))
}

func (e *Export) kept(what string, f file, err error) {
	if err != nil {
		e.notKept(what, f, err, false)
	}
}

// setOwner returns the file's mode, less what would go to an owner or a group that it was not meant for.
func (e *Export) setOwner(l local, f file) (mode uint32) {
	mode = f.Mode
	if l.chown(int(f.UID), int(f.GID)) == nil {
		return mode
	}
	refused := func(what string, err error) { e.notKept(what, f, err, !e.root && errors.Is(err, unix.EPERM)) }
	errUser, errGroup := l.chown(int(f.UID), -1), l.chown(-1, int(f.GID))
	if errUser != nil {
		refused("owner", errUser)
		mode &^= unix.S_ISUID
	}
	if errGroup != nil {
		refused("group", errGroup)
		mode &^= unix.S_ISGID | (unix.S_IRWXO&^mode)<<3
	}
	if mode != f.Mode {
		refused("setuid, setgid or group access", cmp.Or(errUser, errGroup))
	}
	return mode
}
