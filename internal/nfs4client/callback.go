package nfs4client

import (
	"time"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

const callbackProgram = 0x40000000

// Callbacks answer the server's calls, concurrently. A nil one answers NFS4ERR_NOTSUPP. A call that
// the server sends twice is run twice.
type Callbacks struct {
	Recall       func(file Handle, delegation nfs4.StateID) nfs4.Status
	LayoutRecall func(file Handle, layout nfs4.StateID, mode nfs4.IOMode) nfs4.Status
	GetAttr      func(file Handle) (change uint64, size int64, status nfs4.Status)
	NotifyLock   func(file Handle, owner string) nfs4.Status
	// Times, unless nil, adds delegated times to GetAttr's answer.
	Times func(file Handle) (atime, mtime time.Time)
}

func (cb Callbacks) serve(call *rpc.Request, w *xdr.Writer) rpc.Status {
	switch {
	case call.Program != callbackProgram || call.Version != nfs4.CallbackVersion:
		return rpc.ProgramUnavailable
	case call.Procedure == nfs4.ProcNull:
		return rpc.Success
	case call.Procedure != nfs4.ProcCompound:
		return rpc.ProcedureUnavailable
	}
	r, overall := call.Args, w.Placeholder()
	w.Opaque(r.Opaque(nfs4.MaxOpaque))
	r.Fixed(8) // the minor version and callback_ident
	count, results, status := r.Count(int(defaultBack.MaxOps)), w.Placeholder(), nfs4.OK
	for i := 0; i < count && status == nfs4.OK; i++ {
		op := r.Uint32()
		w.Uint32(op)
		at := w.Placeholder()
		status = cb.run(nfs4.Op(op), r, w)
		w.Patch(at, uint32(status))
		w.Patch(results, uint32(i+1))
	}
	if w.Patch(overall, uint32(status)); r.Err() != nil {
		return rpc.GarbageArguments
	}
	return rpc.Success
}

func (cb Callbacks) run(op nfs4.Op, r *xdr.Reader, w *xdr.Writer) nfs4.Status {
	switch {
	case op == nfs4.CBSequence:
		return answerSequence(r, w)
	case op == nfs4.CBRecall && cb.Recall != nil:
		if sid, _, file := nfs4.ReadStateID(r), r.Bool(), readHandle(r); r.Err() == nil {
			return cb.Recall(file, sid)
		}
	case op == nfs4.CBLayoutRecall && cb.LayoutRecall != nil:
		kind, mode, _, scope := r.Uint32(), nfs4.IOMode(r.Uint32()), r.Bool(), r.Uint32()
		if kind != nfs4.LayoutFlexFiles || scope != nfs4.LayoutsOfFile {
			return nfs4.ErrNotSupp
		}
		if file, _, sid := readHandle(r), r.Fixed(16), nfs4.ReadStateID(r); r.Err() == nil {
			return cb.LayoutRecall(file, sid, mode)
		}
	case op == nfs4.CBGetAttr && cb.GetAttr != nil:
		if file, want := readHandle(r), nfs4.ReadBitmap(r); r.Err() == nil {
			return cb.answerGetAttr(file, want, w)
		}
	case op == nfs4.CBNotifyLock && cb.NotifyLock != nil:
		if file, _, owner := readHandle(r), r.Uint64(), readString(r); r.Err() == nil {
			return cb.NotifyLock(file, owner)
		}
	default:
		return nfs4.ErrNotSupp
	}
	return nfs4.ErrBadXDR
}

func answerSequence(r *xdr.Reader, w *xdr.Writer) nfs4.Status {
	id, sequence, slot := nfs4.ReadSessionID(r), r.Uint32(), r.Uint32()
	r.Fixed(8)                         // the highest slot, and whether to keep the reply
	for range r.Count(rpc.MaxRecord) { // referring calls
		nfs4.ReadSessionID(r)
		r.Fixed(8 * r.Count(rpc.MaxRecord))
	}
	if slot >= defaultBack.Slots {
		return nfs4.ErrBadSlot
	}
	w.Fixed(id[:])
	words(w, sequence, slot, defaultBack.Slots-1, defaultBack.Slots-1)
	return nfs4.OK
}

func (cb Callbacks) answerGetAttr(file Handle, want nfs4.Bitmap, w *xdr.Writer) nfs4.Status {
	change, size, status := cb.GetAttr(file)
	if status != nfs4.OK {
		return status
	}
	sent, times := nfs4.NewBitmap(nfs4.AttrChange, nfs4.AttrSize), want.Has(nfs4.AttrTimeDelegModify) && cb.Times != nil
	if times {
		sent = sent.Or(nfs4.NewBitmap(nfs4.AttrTimeDelegAccess, nfs4.AttrTimeDelegModify))
	}
	sent.Write(w)
	w.Nested(func() {
		w.Uint64(change)
		if w.Uint64(uint64(size)); times {
			atime, mtime := cb.Times(file)
			nfs4.WriteTime(w, atime)
			nfs4.WriteTime(w, mtime)
		}
	})
	return nfs4.OK
}
