package nfs

import (
	"errors"
	"syscall"

	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/data"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/xdr"
)

// detailedError is a status that comes with results.
type detailedError struct {
	nfs4.Status
	write func(*xdr.Writer)
}

func (e *detailedError) Unwrap() error { return e.Status }

var statuses = []struct {
	err    error
	status nfs4.Status
}{
	{namespace.ErrNotFound, nfs4.ErrNoEnt},
	{namespace.ErrStale, nfs4.ErrStale},
	{namespace.ErrExists, nfs4.ErrExist},
	{namespace.ErrNotDir, nfs4.ErrNotDir},
	{namespace.ErrIsDir, nfs4.ErrIsDir},
	{namespace.ErrNotEmpty, nfs4.ErrNotEmpty},
	{namespace.ErrAccess, nfs4.ErrAccess},
	{namespace.ErrNotOwner, nfs4.ErrPerm},
	{namespace.ErrInvalid, nfs4.ErrInval},
	{namespace.ErrBadName, nfs4.ErrBadName},
	{namespace.ErrNameTooLong, nfs4.ErrNameTooLong},
	{namespace.ErrCrossShare, nfs4.ErrXDev},
	{namespace.ErrTooManyLinks, nfs4.ErrMLink},
	{namespace.ErrNoXattr, nfs4.ErrNoXattr},
	{namespace.ErrXattrTooBig, nfs4.ErrXattr2Big},
	{data.ErrQuota, nfs4.ErrDQuot},
	{kv.ErrFull, nfs4.ErrNoSpc},
	{kv.ErrClosed, nfs4.ErrDelay},
	{tiers.ErrFull, nfs4.ErrNoSpc},
	{syscall.EFBIG, nfs4.ErrFBig},
	{errors.ErrUnsupported, nfs4.ErrNotSupp},
	{data.ErrLost, nfs4.ErrIO},
	// Linux stops asking for this file for two minutes after the first, and asks again at once
	// after the second. Either way its I/O comes through the mds.
	{data.ErrNoLayout, nfs4.ErrLayoutUnavailable},
	{data.ErrNoLayoutNow, nfs4.ErrBadLayout},
}

// status is the one place where errors become NFS statuses.
func (c *compound) status(op nfs4.Op, err error) nfs4.Status {
	if status, ok := errors.AsType[nfs4.Status](err); ok {
		return status
	}
	if later.Is(err) || c.ctx.Err() != nil {
		if c.state.InGrace() && op != nfs4.OpCreateSession && op != nfs4.OpGetAttr {
			return nfs4.ErrGrace
		}
		return nfs4.ErrDelay
	}
	for _, known := range statuses {
		if errors.Is(err, known.err) {
			return known.status
		}
	}
	c.opts.Log.Error("an operation failed", "op", op, "file", c.current.id, "client", c.peer(), "error", err)
	return nfs4.ErrIO
}
