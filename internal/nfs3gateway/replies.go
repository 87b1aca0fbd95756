package nfs3gateway

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

// keptReplies is the size of each of the two generations. A reply is under 300 bytes.
const keptReplies = 8192

// replies lets a client that sends a call again, as after a broken connection, have the first answer.
// A second REMOVE, say, could otherwise take a file that has been made since.
type replies struct {
	mu           sync.Mutex
	newer, older map[callKey]*reply
}

type callKey struct {
	from                netip.AddrPort // Linux reconnects from the same port
	xid, procedure, uid uint32
	args                uint64
}

type reply struct {
	mu      sync.Mutex // held while the call runs
	results []byte
}

func newReplies() *replies { return &replies{newer: make(map[callKey]*reply)} }

func (r *replies) find(key callKey) *reply {
	r.mu.Lock()
	defer r.mu.Unlock()
	if found := cmp.Or(r.newer[key], r.older[key]); found != nil {
		return found
	}
	if len(r.newer) == keptReplies {
		r.older, r.newer = r.newer, make(map[callKey]*reply)
	}
	r.newer[key] = new(reply)
	return r.newer[key]
}

// once runs a call unless it has run, and appends its results to w.
func (r *replies) once(req *rpc.Request, w *xdr.Writer, run func() rpc.Status) rpc.Status {
	args := *req.Args
	found := r.find(callKey{req.Conn.Remote(), req.XID, req.Procedure, req.Cred.UID, xxh3.Hash(args.Fixed(args.Len()))})
	found.mu.Lock()
	defer found.mu.Unlock()
	if found.results != nil {
		w.Fixed(found.results)
		return rpc.Success
	}
	start := w.Len()
	status := run()
	if results := w.Bytes()[start:]; status == rpc.Success && binary.BigEndian.Uint32(results) != uint32(nfs4.ErrDelay) {
		found.results = slices.Clone(results)
	}
	return status
}
