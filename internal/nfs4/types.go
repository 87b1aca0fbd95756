package nfs4

import (
	"math"
	"time"

	"github.com/terracefs/terrace/internal/xdr"
)

// Bounds on opaque values.
const (
	MaxHandle = 128
	MaxOpaque = 1024
)

// ToEnd is the length of a range that has no end.
const ToEnd = math.MaxUint64

// StateID names an open, a lock owner's locks, a delegation or a layout. Boot and Serial make up
// the twelve bytes that only the server interprets.
type StateID struct {
	Seq    uint32 `json:"seq"`
	Boot   uint32 `json:"boot"`
	Serial uint64 `json:"serial"`
}

// The special stateids (RFC 8881, section 8.2.3).
var (
	AnonymousStateID = StateID{}
	BypassStateID    = StateID{math.MaxUint32, math.MaxUint32, math.MaxUint64}
	CurrentStateID   = StateID{Seq: 1}
	InvalidStateID   = StateID{Seq: math.MaxUint32}
)

// ReadStateID decodes a stateid4.
func ReadStateID(r *xdr.Reader) StateID { return StateID{r.Uint32(), r.Uint32(), r.Uint64()} }

// Write encodes the stateid.
func (s StateID) Write(w *xdr.Writer) {
	w.Uint32(s.Seq)
	w.Uint32(s.Boot)
	w.Uint64(s.Serial)
}

// SessionID names a session.
type SessionID [16]byte

// ReadSessionID decodes a sessionid4.
func ReadSessionID(r *xdr.Reader) (id SessionID) {
	copy(id[:], r.Fixed(len(id)))
	return id
}

// ChannelAttrs are the limits of one direction of a session.
type ChannelAttrs struct {
	MaxRequest, MaxReply, MaxCachedReply, MaxOps, Slots uint32
}

// ReadChannelAttrs decodes a channel_attrs4.
func ReadChannelAttrs(r *xdr.Reader) ChannelAttrs {
	r.Uint32() // header padding
	a := ChannelAttrs{r.Uint32(), r.Uint32(), r.Uint32(), r.Uint32(), r.Uint32()}
	r.Fixed(4 * r.Count(1)) // RDMA read depth
	return a
}

// Write encodes the limits.
func (a ChannelAttrs) Write(w *xdr.Writer) {
	for _, v := range [...]uint32{0, a.MaxRequest, a.MaxReply, a.MaxCachedReply, a.MaxOps, a.Slots, 0} {
		w.Uint32(v)
	}
}

// ReadTime decodes an nfstime4, and reports whether it is valid.
func ReadTime(r *xdr.Reader) (time.Time, bool) {
	seconds, nanos := int64(r.Uint64()), r.Uint32()
	return time.Unix(seconds, int64(nanos)), nanos < 1e9
}

// WriteTime encodes an nfstime4.
func WriteTime(w *xdr.Writer, t time.Time) {
	w.Uint64(uint64(t.Unix()))
	w.Uint32(uint32(t.Nanosecond()))
}

// Share is the access that an open has, or denies to others.
type Share uint32

// The bits of a Share.
const (
	ShareRead  Share = 1
	ShareWrite Share = 2
	ShareBoth  Share = 3
)

// What a client says of delegations, in the second byte of an OPEN's share_access.
const (
	WantMask   = 0xff00
	WantRead   = 0x0100
	WantWrite  = 0x0200
	WantAny    = 0x0300
	WantNone   = 0x0400
	WantCancel = 0x0500
)

// Further wishes in share_access (RFC 9754).
const (
	WantTimes             = 1 << 20
	WantOpenXorDelegation = 1 << 21
)

// OpenNoStateID is the flag of an OPEN that has given a delegation in place of an open.
const OpenNoStateID = 0x10

// How an OPEN creates.
const (
	CreateUnchecked = iota
	CreateGuarded
	CreateExclusive
	CreateExclusive41
)

// How an OPEN names its file.
const (
	ClaimNull = iota
	ClaimPrevious
	ClaimDelegateCur
	ClaimDelegatePrev
	ClaimFH
	ClaimDelegCurFH
	ClaimDelegPrevFH
)

// Delegation is a kind of delegation.
type Delegation uint32

// The kinds of delegation.
const (
	DelegateNone Delegation = iota
	DelegateRead
	DelegateWrite
	DelegateNoneExt
	// The holder of these also keeps the file's atime, or its atime and mtime (RFC 9754, section 5).
	DelegateReadTimes
	DelegateWriteTimes
)

// The kinds of lock. The last two say that the caller would wait.
const (
	LockRead = iota + 1
	LockWrite
	LockReadWait
	LockWriteWait
)

// How durable a WRITE is.
const (
	Unstable = iota
	DataSync
	FileSync
)

// LayoutFlexFiles is the one layout type that Terrace serves.
const LayoutFlexFiles = 4

// IOMode says what a layout is for.
type IOMode uint32

// The modes. They also work as a bit mask.
const (
	IORead IOMode = iota + 1
	IOReadWrite
	IOAny
)

// What a layout recall or return covers.
const (
	LayoutsOfFile = iota + 1
	LayoutsOfFSID
	LayoutsAll
)

// Port is where a server is, unless something says otherwise.
const Port = 2049

// Flags of EXCHANGE_ID.
const (
	ExchangeReferrals  = 0x00000001
	ExchangeUsePNFSMDS = 0x00020000
	ExchangeUpdate     = 0x40000000
	ExchangeConfirmed  = 0x80000000
)

// SessionBackChannel is the CREATE_SESSION flag that binds the connection for callbacks.
const SessionBackChannel = 2

// Flags in the reply to SEQUENCE.
const (
	SeqCallbackPathDown  = 0x001
	SeqRecallableRevoked = 0x040
	SeqBackchannelFault  = 0x400
)
