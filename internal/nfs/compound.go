package nfs

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/terracefs/terrace/internal/bypass"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/nfs/internal/state"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

// patience is how long an operation waits for something before the client is told to try later.
// Waiting here is better than there, where the pauses soon grow to 15 seconds.
const patience = 5 * time.Second

// recordMark is the part of a reply that does not count towards a session's limits.
const recordMark = 4

// compound is one COMPOUND request as it runs (RFC 8881, section 16.2).
type compound struct {
	*Server
	ctx  context.Context
	call *rpc.Request
	r    *xdr.Reader
	w    *xdr.Writer

	provedFrom netip.Addr // see peer

	minor        uint32
	count, index int     // of operations
	previous     nfs4.Op // the one before this

	request   state.Request // from SEQUENCE
	client    *state.Client
	cacheThis bool
	replay    []byte // the whole reply, if the request has already run
	uncached  bool   // it has already run, and its reply was not kept

	current, saved cursor
	opened         bool     // an OPEN has succeeded
	made           *opening // the file that the OPEN under way has created
	written        bool     // the OPEN has done the work of the next WRITE
	knowsSize      bool     // the LAYOUTCOMMIT was from the file's only writer, who wrote its last byte
	inCrowd        bool
	lastUsed       namespace.ID // the observer has heard of it
	access         shareAccess
}

// An operation decodes its arguments from c.r and encodes its results to c.w. If it returns a
// later.Error it is run again from the start, so it must not have had an effect.
type operation func(*compound) error

var operations = [...]operation{
	nfs4.OpAccess:            (*compound).accessOp,
	nfs4.OpAllocate:          (*compound).allocate,
	nfs4.OpBackchannelCtl:    (*compound).backchannelCtl,
	nfs4.OpBindConnToSession: (*compound).bindConnToSession,
	nfs4.OpClose:             (*compound).close,
	nfs4.OpCommit:            (*compound).commit,
	nfs4.OpCopy:              (*compound).copy,
	nfs4.OpCreate:            (*compound).create,
	nfs4.OpCreateSession:     (*compound).createSession,
	nfs4.OpDeallocate:        (*compound).deallocate,
	nfs4.OpDelegReturn:       (*compound).delegReturn,
	nfs4.OpDestroyClientID:   (*compound).destroyClientID,
	nfs4.OpDestroySession:    (*compound).destroySession,
	nfs4.OpExchangeID:        (*compound).exchangeID,
	nfs4.OpFreeStateID:       (*compound).freeStateID,
	nfs4.OpGetAttr:           (*compound).getAttr,
	nfs4.OpGetDeviceInfo:     (*compound).getDeviceInfo,
	nfs4.OpGetFH:             (*compound).getFH,
	nfs4.OpGetXattr:          (*compound).getXattr,
	nfs4.OpLayoutCommit:      (*compound).layoutCommit,
	nfs4.OpLayoutError:       (*compound).layoutError,
	nfs4.OpLayoutGet:         (*compound).layoutGet,
	nfs4.OpLayoutReturn:      (*compound).layoutReturn,
	nfs4.OpLayoutStats:       (*compound).layoutStats,
	nfs4.OpLink:              (*compound).link,
	nfs4.OpListXattrs:        (*compound).listXattrs,
	nfs4.OpLock:              (*compound).lock,
	nfs4.OpLockT:             (*compound).lockTest,
	nfs4.OpLockU:             (*compound).unlock,
	nfs4.OpLookup:            (*compound).lookup,
	nfs4.OpLookupP:           (*compound).lookupParent,
	nfs4.OpNVerify:           (*compound).nverify,
	nfs4.OpOpen:              (*compound).open,
	nfs4.OpOpenDowngrade:     (*compound).openDowngrade,
	nfs4.OpPutFH:             (*compound).putFH,
	nfs4.OpPutPubFH:          (*compound).putRootFH,
	nfs4.OpPutRootFH:         (*compound).putRootFH,
	nfs4.OpRead:              (*compound).read,
	nfs4.OpReadDir:           (*compound).readDir,
	nfs4.OpReadLink:          (*compound).readLink,
	nfs4.OpReclaimComplete:   (*compound).reclaimComplete,
	nfs4.OpRemove:            (*compound).remove,
	nfs4.OpRemoveXattr:       (*compound).removeXattr,
	nfs4.OpRename:            (*compound).rename,
	nfs4.OpRestoreFH:         (*compound).restoreFH,
	nfs4.OpSaveFH:            (*compound).saveFH,
	nfs4.OpSecInfo:           (*compound).secInfo,
	nfs4.OpSecInfoNoName:     (*compound).secInfoNoName,
	nfs4.OpSeek:              (*compound).seek,
	nfs4.OpSequence:          (*compound).sequence,
	nfs4.OpSetAttr:           (*compound).setAttr,
	nfs4.OpSetXattr:          (*compound).setXattr,
	nfs4.OpTestStateID:       (*compound).testStateID,
	nfs4.OpVerify:            (*compound).verify,
	nfs4.OpWrite:             (*compound).write,
}

func operationFor(op nfs4.Op) operation {
	if op == bypass.OpLocate {
		return (*compound).locate
	}
	return operations[op]
}

func (s *Server) handler(ctx context.Context) rpc.Handler {
	return func(call *rpc.Request, w *xdr.Writer) rpc.Status {
		switch {
		case call.Program != nfs4.Program: // Linux asks every server for LOCALIO
			return rpc.ProgramUnavailable
		case call.Version != nfs4.Version:
			w.Uint32(nfs4.Version)
			w.Uint32(nfs4.Version)
			return rpc.ProgramMismatch
		case call.Procedure == nfs4.ProcNull:
			return rpc.Success
		case call.Procedure != nfs4.ProcCompound:
			return rpc.ProcedureUnavailable
		}
		c := compound{Server: s, ctx: ctx, call: call, r: call.Args, w: w}
		return c.run()
	}
}

func (c *compound) run() rpc.Status {
	tag := c.r.Opaque(nfs4.MaxOpaque)
	c.minor, c.count = c.r.Uint32(), c.r.Count(rpc.MaxRecord)
	if c.r.Err() != nil {
		return rpc.GarbageArguments
	}
	start := c.w.Placeholder()
	c.w.Opaque(tag)
	results := c.w.Placeholder()
	if c.minor != 1 && c.minor != 2 {
		c.w.Patch(start, uint32(nfs4.ErrMinorVersMismatch))
		return rpc.Success
	}
	var keep []byte
	defer func() {
		if c.leaveCrowd(); c.client != nil {
			c.request.End(keep)
		}
	}()
	status := nfs4.OK
	for ; c.index < c.count && status == nfs4.OK; c.index++ {
		if status = c.timedStep(); c.replay != nil {
			c.w.Truncate(start)
			c.w.Fixed(c.replay)
			return rpc.Success
		}
	}
	c.w.Patch(start, uint32(status))
	c.w.Patch(results, uint32(c.index))
	if c.cacheThis || c.count == 1 {
		keep = c.w.Bytes()[start:]
	}
	return rpc.Success
}

// timedStep is step, told to Options.Timed.
func (c *compound) timedStep() nfs4.Status {
	if c.opts.Timed == nil {
		return c.step()
	}
	ahead, start := *c.r, time.Now()
	status := c.step()
	c.opts.Timed(ahead.Uint32(), uint32(status), time.Since(start))
	return status
}

// step runs the next operation and appends its result.
func (c *compound) step() nfs4.Status {
	op := nfs4.Op(c.r.Uint32())
	if !op.DefinedIn(c.minor) && op != bypass.OpLocate {
		op = nfs4.OpIllegal
	}
	c.w.Uint32(uint32(op))
	at := c.w.Placeholder()
	err := c.admit(op)
	if err == nil {
		err = c.patiently(op)
		c.made, c.previous = nil, op
	}
	if err == nil {
		err = c.fits(0)
	}
	if err == nil {
		return nfs4.OK
	}
	status := c.status(op, err)
	c.w.Truncate(at + 4)
	c.w.Patch(at, uint32(status))
	if detailed, ok := errors.AsType[*detailedError](err); ok {
		detailed.write(c.w)
	} else if op == nfs4.OpSetAttr {
		nfs4.Bitmap{}.Write(c.w) // the attributes that were set
	}
	return status
}

// admit applies the rules on which operation may stand where (section 2.10.6 and 15.1.3).
func (c *compound) admit(op nfs4.Op) error {
	alone := op == nfs4.OpExchangeID || op == nfs4.OpCreateSession || op == nfs4.OpDestroySession ||
		op == nfs4.OpDestroyClientID || op == nfs4.OpBindConnToSession
	first := c.index == 0
	switch {
	case c.r.Err() != nil:
		return nfs4.ErrBadXDR
	case op == nfs4.OpIllegal:
		return nfs4.ErrOpIllegal
	case c.uncached:
		return nfs4.ErrRetryUncachedRep
	case op == nfs4.OpSequence && !first:
		return nfs4.ErrSequencePos
	case first && alone && c.count > 1, !first && op == nfs4.OpBindConnToSession:
		return nfs4.ErrNotOnlyOp
	case first && !alone && op != nfs4.OpSequence:
		return nfs4.ErrOpNotInSession
	case operationFor(op) == nil:
		return nfs4.ErrNotSupp
	}
	return nil
}

// patiently runs an operation, and again while what it waits for may soon pass.
func (c *compound) patiently(op nfs4.Op) error {
	args, results := *c.r, c.w.Len()
	run := operationFor(op)
	if c.current.word != 0 && statusOperations[op] != nil {
		run = statusOperations[op]
	}
	err := c.scanFirst(run(c))
	if !later.Is(err) {
		return err
	}
	if c.client != nil {
		done, ok := c.request.Session.MayWait()
		defer done()
		// A client that is reclaiming must not be held up by its own requests.
		if !ok || c.state.InGrace() && !c.state.Reclaimed(c.client) {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(c.ctx, min(patience, c.opts.Lease/2))
	defer cancel()
	for later.Wait(ctx, err) {
		*c.r = args
		c.w.Truncate(results)
		err = c.scanFirst(run(c))
	}
	return err
}

// room returns how many more bytes the reply may take, and the error for taking more.
func (c *compound) room() (int, error) {
	used := c.w.Len() - recordMark
	if c.client == nil {
		return rpc.MaxRecord - used, nfs4.ErrRepTooBig
	}
	limits := c.request.Session.Fore
	if c.cacheThis && limits.MaxCachedReply < limits.MaxReply {
		return int(limits.MaxCachedReply) - used, nfs4.ErrRepTooBigToCache
	}
	return int(limits.MaxReply) - used, nfs4.ErrRepTooBig
}

// fits reports whether the reply can grow by n bytes.
func (c *compound) fits(n int) error {
	if room, err := c.room(); n > room {
		return err
	}
	return nil
}

// decoded reports whether the operation's arguments were well formed.
func (c *compound) decoded() error {
	if c.r.Err() != nil {
		return nfs4.ErrBadXDR
	}
	return nil
}
