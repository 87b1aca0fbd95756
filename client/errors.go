package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"syscall"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/rpc"
)

// errnos are what Linux makes of the statuses. Any other is EIO.
var errnos = map[nfs4.Status]syscall.Errno{
	nfs4.ErrPerm: syscall.EPERM, nfs4.ErrNoEnt: syscall.ENOENT, nfs4.ErrIO: syscall.EIO, nfs4.ErrNXIO: syscall.ENXIO,
	nfs4.ErrAccess: syscall.EACCES, nfs4.ErrExist: syscall.EEXIST, nfs4.ErrXDev: syscall.EXDEV,
	nfs4.ErrNotDir: syscall.ENOTDIR, nfs4.ErrIsDir: syscall.EISDIR, nfs4.ErrInval: syscall.EINVAL,
	nfs4.ErrFBig: syscall.EFBIG, nfs4.ErrNoSpc: syscall.ENOSPC, nfs4.ErrROFS: syscall.EROFS,
	nfs4.ErrMLink: syscall.EMLINK, nfs4.ErrNameTooLong: syscall.ENAMETOOLONG, nfs4.ErrNotEmpty: syscall.ENOTEMPTY,
	nfs4.ErrDQuot: syscall.EDQUOT, nfs4.ErrStale: syscall.ESTALE, nfs4.ErrBadHandle: syscall.ESTALE,
	nfs4.ErrNotSupp: syscall.ENOTSUP, nfs4.ErrAttrNotSupp: syscall.ENOTSUP, nfs4.ErrSymlink: syscall.ELOOP,
	nfs4.ErrShareDenied: syscall.EACCES, nfs4.ErrLocked: syscall.EAGAIN, nfs4.ErrOpenMode: syscall.EBADF,
	nfs4.ErrBadName: syscall.EINVAL, nfs4.ErrBadOwner: syscall.EINVAL, nfs4.ErrWrongType: syscall.EINVAL,
	nfs4.ErrMinorVersMismatch: syscall.EPROTONOSUPPORT, nfs4.ErrMoved: syscall.EREMOTE,
}

// pathError describes a failure. It passes nil and io.EOF through.
func pathError(op, name string, err error) error {
	if err == nil || err == io.EOF { //nolint:errorlint // a wrapped EOF is a connection's, not a file's
		return err
	}
	return &fs.PathError{Op: op, Path: name, Err: asErrno(err)}
}

// asErrno returns a bare errno where that says it all, since os.IsNotExist looks no deeper.
func asErrno(err error) error {
	status, _ := errors.AsType[nfs4.Status](err)
	if errno, ok := errnos[status]; ok {
		return errno
	}
	if errno, ok := err.(syscall.Errno); ok { //nolint:errorlint // a wrapped one is a socket's
		return errno
	}
	switch {
	case errors.Is(err, nfs4client.ErrUnmounted), errors.Is(err, fs.ErrClosed):
		return fs.ErrClosed
	case errors.Is(err, fs.ErrInvalid), errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w (%s)", syscall.ETIMEDOUT, err.Error())
	}
	return fmt.Errorf("%w (%s)", syscall.EIO, err.Error())
}

// explainRefusal names the setting that is likely to be in the way of a mount.
func explainRefusal(err error, unprivileged bool) error {
	if _, unreachable := errors.AsType[*net.OpError](err); unreachable {
		return err
	}
	refusal, _ := errors.AsType[*rpc.RefusedError](err)
	switch {
	case unprivileged && (errors.Is(err, nfs4.ErrPerm) || refusal != nil && refusal.Denied):
		return fmt.Errorf("%w: the share is `secure`, so from another machine it takes only reserved ports; "+
			"run as root or with CAP_NET_BIND_SERVICE, or give the share `secure: false`", syscall.EPERM)
	case errors.Is(err, nfs4.ErrAccess):
		return fmt.Errorf("%w (is this machine among the share's `clients`?)", syscall.EACCES)
	}
	return asErrno(err)
}
