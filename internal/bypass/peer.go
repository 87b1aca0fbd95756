package bypass

import (
	"cmp"
	"net"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Peer returns the identity that the other end had when it connected, or listened.
func Peer(conn *net.UnixConn) (who Caller, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return who, err
	}
	closed := raw.Control(func(fd uintptr) {
		var cred *unix.Ucred
		if cred, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			who.UID, who.GID = cred.Uid, cred.Gid
			who.Groups, err = peerGroups(fd)
		}
	})
	return who, cmp.Or(closed, err)
}

// peerGroups needs Linux 4.13. Package unix has no call for it.
func peerGroups(fd uintptr) ([]uint32, error) {
	for groups := make([]uint32, 32); ; {
		size := uint32(4 * len(groups))
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_PEERGROUPS,
			uintptr(unsafe.Pointer(&groups[0])), uintptr(unsafe.Pointer(&size)), 0)
		switch errno {
		case 0:
			return groups[:size/4], nil
		case unix.ERANGE:
			groups = make([]uint32, size/4)
		default:
			return nil, errno
		}
	}
}
